"""Detects objects in an image with a pretrained detector from Hugging Face."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torchvision.ops import batched_nms

from vclcli.core.backbones import IMAGENET_NORMALIZATION
from vclcli.core.backbones.hf_families import import_transformers
from vclcli.core.int8 import Int8Linear, has_int8_kernels
from vclcli.core.int8_resnet import Int8ResNet, is_plain_resnet
from vclcli.media.packets import UInt8Array
from vclcli.support.reporting import log
from vclcli.tracking.box_table import BoxTable, make_2d_table
from vclcli.tracking.detector_files import DetectorFiles, translate_load_errors
from vclcli.training.device import choose_device, tune_for_throughput

_MIN_UNSCALED_SIDE = 320
_MIN_SCORE = 0.3
_MIN_CORRECTED_SCORE = 0.1
_COPY_IOU = 0.6
# Their loss weighs "no object" by `eos_coefficient`, usually 0.1, which divides the odds of an object by it.
_OVERCONFIDENT_MODEL_TYPES = ("detr", "yolos")


class Detector:
    """An object detector from the `transformers` library.

    Args:
        files: The model's files. No code is run from them.
        device: The name of the device to run on.
        allow_int8: Whether a DETR on a ResNet may compute in 8-bit integers, on a CPU where that is quicker.
    """

    def __init__(self, files: DetectorFiles, device: str, *, allow_int8: bool = True) -> None:
        self._device = choose_device(device)
        tune_for_throughput(self._device)
        log.info("Detector: %s", files.name)
        library = import_transformers()
        options = {
            "pretrained_model_name_or_path": files.source,
            "revision": files.revision,
            "trust_remote_code": False,
        }
        with translate_load_errors(files.name):
            self._processor = library.AutoImageProcessor.from_pretrained(**options)
            self._model = library.AutoModelForObjectDetection.from_pretrained(**options, dtype=torch.float32)
        self._model.to(self._device).eval()
        if allow_int8 and self._device.type == "cpu" and has_int8_kernels() and self._suits_int8():
            _convert_to_int8(self._model)

    def detect(self, image: UInt8Array) -> BoxTable:
        """Returns the detections in an RGB image (H, W, 3), in its pixels, as those of frame 0."""
        return self.refine(self.propose(image))

    @torch.inference_mode()
    def propose(self, image: UInt8Array) -> BoxTable:
        """Returns the model's own boxes and scores for an RGB image (H, W, 3)."""
        # A model that takes any size is spared an enlarged image, unless the image is tiny.
        takes_any_size = bool(self._processor.size.get("shortest_edge"))
        options = (
            {"do_resize": False} if takes_any_size and min(image.shape[:2]) >= _MIN_UNSCALED_SIDE else {}
        )
        inputs = self._processor(
            images=image, return_tensors="pt", input_data_format="channels_last", **options
        )
        (output,) = self._processor.post_process_object_detection(
            self._model(**inputs.to(self._device)), threshold=_MIN_SCORE, target_sizes=[image.shape[:2]]
        )
        boxes = output["boxes"].cpu().double().numpy()
        class_names = self._model.config.id2label
        return make_2d_table(
            frames=np.zeros(len(boxes), np.int64),
            ids=np.full(len(boxes), -1),
            labels=np.array([class_names[index] for index in output["labels"].tolist()], object),
            scores=output["scores"].cpu().double().numpy(),
            box2d=boxes,
        )

    def refine(self, proposals: BoxTable) -> BoxTable:
        """Corrects the scores of one image's proposals, and drops the weak ones and the copies in a class."""
        scores = proposals.scores
        if self._model.config.model_type in _OVERCONFIDENT_MODEL_TYPES:
            weight = self._model.config.eos_coefficient or 1
            scores = weight * scores / (weight * scores + 1 - scores)
        _, classes = np.unique(proposals.labels, return_inverse=True)
        rows = batched_nms(*map(torch.tensor, (proposals.box2d, scores, classes)), _COPY_IOU).numpy()
        return replace(proposals, scores=scores)[rows[scores[rows] >= _MIN_CORRECTED_SCORE]]

    def _suits_int8(self) -> bool:
        processor = self._processor
        return (
            self._model.config.model_type == "detr"
            and is_plain_resnet(self._model.model.backbone.model)
            and bool(processor.do_normalize)
            and (tuple(processor.image_mean), tuple(processor.image_std)) == IMAGENET_NORMALIZATION
        )


def _convert_to_int8(detr: Any) -> None:
    """Replaces the ResNet and the transformer's MLPs. The other layers are too narrow to gain by it."""
    detr.model.backbone.model = Int8ResNet(detr.model.backbone.model)
    for name, module in list(detr.named_modules()):
        if isinstance(module, nn.Linear) and "mlp" in name.split("."):
            detr.set_submodule(name, Int8Linear(module))
