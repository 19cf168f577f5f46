"""Detectors for tests: a tiny random DETR, and one that finds coloured patches."""

import json
from pathlib import Path

import numpy as np

from vclcli.tracking.box_table import make_2d_table

# A patch of a primary colour is an object of this class.
PATCH_CLASSES = ("car", "truck", "person")


def save_tiny_detr(folder):
    """Its random weights give every query the class `car`."""
    import torch
    import transformers

    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    sizes = {"d_model": 32, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "num_queries": 2}
    config = transformers.DetrConfig(
        backbone_config=backbone, encoder_layers=1, decoder_layers=1, id2label={0: "car", 1: "dog"}, **sizes
    )
    model = transformers.DetrForObjectDetection(config)
    model.class_labels_classifier.bias.data[0] = 8
    model.save_pretrained(folder)
    transformers.DetrImageProcessor(size={"shortest_edge": 48, "longest_edge": 64}).save_pretrained(folder)
    return folder


def use_patch_detector(monkeypatch):
    """Makes `--detector patches` find patches. Returns the list of the images that it will have seen."""
    from vclcli.tracking.detector import Detector

    seen = []

    def detect(_, image):
        seen.append(image)
        boxes, labels = [], []
        for channel, label in enumerate(PATCH_CLASSES):
            rows, columns = np.nonzero(image[..., channel].astype(int) - np.median(image, axis=2) > 60)
            if len(rows):
                boxes.append([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
                labels.append(label)
        count = len(boxes)
        return make_2d_table(
            frames=np.zeros(count, int),
            ids=np.full(count, -1),
            labels=np.array(labels, object),
            scores=np.full(count, 0.99),
            box2d=np.array(boxes, float).reshape(-1, 4),
        )

    monkeypatch.setattr(Detector, "__init__", lambda *_: None)
    monkeypatch.setattr(Detector, "detect", detect)
    Path("patches").mkdir()
    Path("patches/config.json").write_text(json.dumps({"id2label": dict(enumerate(PATCH_CLASSES))}))
    return seen


def make_patch_frames(lefts, channel=0):
    """A textured patch of 32x32 pixels at a top of 30, and at each left in turn, on a grey wall."""
    texture = np.random.default_rng(0).integers(0, 110, (8, 8, 1), np.uint8).repeat(4, 0).repeat(4, 1)
    patch = texture + 140 * np.eye(3, dtype=np.uint8)[channel]
    for left in lefts:
        image = np.full((96, 256, 3), 200, np.uint8)
        image[30:62, left : left + 32] = patch
        yield image
