"""Sequences with ground truth for the tracker's benchmark, and copies that imitate other footage."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit, logit

from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import SPACE_2D
from vclcli.tracking.io.detections import read_detections
from vclcli.tracking.io.ground_truth import GroundTruth, read_ground_truth
from vclcli.tracking.io.layout import read_seqinfo

# MOT15's folders do not state their frame rates.
MOT15_FRAME_RATES = {"PETS09-S2L1": 7, "TUD-Campus": 25, "TUD-Stadtmitte": 25}
KITTI_FRAME_RATE = 10
KITTI_TRAINING = [f"{number:04}" for number in (0, 2, 3, 4, 5)]
KITTI_VALIDATION = [f"{number:04}" for number in (1, 6, 8, 10, 12, 13, 14, 15, 16, 18, 19)]


@dataclass(frozen=True)
class LabelledSequence:
    """The 2D detections of one class in a sequence, and its ground truth. `label` is KITTI's class."""

    name: str
    detections: BoxTable
    truth: GroundTruth
    frame_rate: float
    label: str = ""

    def list_frames(self) -> list[BoxTable]:
        """Returns the detections of each frame."""
        boxes = self.detections
        return [boxes[boxes.frame_slice(frame)] for frame in range(boxes.num_frames)]


def read_mot_sequences(data: Path) -> list[LabelledSequence]:
    """Reads the sequences of MOT15 and MOT17."""
    return [
        LabelledSequence(
            folder.name,
            read_detections(folder / "det/det.txt", "auto", is_3d=False).boxes,
            read_ground_truth(folder / "gt/gt.txt", is_3d=False),
            MOT15_FRAME_RATES.get(folder.name) or read_seqinfo(folder)["framerate"],
        )
        for folder in sorted(data.glob("mot1[57]/*"))
    ]


def read_kitti_sequences(data: Path, names: list[str], label: str) -> list[LabelledSequence]:
    """Reads KITTI's detections of one class as boxes in the image alone, which a driving camera took."""
    sequences = []
    for name in names:
        boxes = read_detections(data / f"kitti/det_pointrcnn/{label}/{name}.txt", "auto", is_3d=True).boxes
        flat = replace(boxes, box3d=boxes.box3d[:, :0])[SPACE_2D.is_valid(boxes.box2d)]
        truth = read_ground_truth(data / f"kitti/label_02/{name}.txt", is_3d=True)
        sequences.append(LabelledSequence(name, flat, truth, KITTI_FRAME_RATE, label))
    return sequences


def halve_frame_rate(sequence: LabelledSequence, rng: np.random.Generator) -> LabelledSequence:
    """Returns a copy with every second frame."""
    detections = sequence.detections[sequence.detections.frames % 2 == 0]
    truth = sequence.truth.select(sequence.truth.boxes.frames % 2 == 0)
    for boxes in (detections, truth.boxes):  # Selecting by a mask has made copies.
        np.floor_divide(boxes.frames, 2, out=boxes.frames)
    return LabelledSequence(sequence.name, detections, truth, sequence.frame_rate / 2)


def sway_camera(sequence: LabelledSequence, rng: np.random.Generator) -> LabelledSequence:
    """Returns a copy from a hand-held camera that looks about, zooms, rolls and shakes.

    A box is dropped while its centre is out of the picture.
    """
    num_frames = max(sequence.detections.num_frames, sequence.truth.boxes.num_frames)
    rate = max(sequence.frame_rate, 20)  # Faster motion would alias at the lowest frame rates.

    def wander(deviation: float, seconds: float) -> np.ndarray:
        width = seconds * rate
        noise = gaussian_filter1d(rng.normal(size=num_frames), width, mode="wrap")
        return deviation * noise * np.sqrt(2 * np.sqrt(np.pi) * width)

    size = sequence.detections.box2d[:, 2:].max(axis=0)
    pan = wander(0.08, 0.6) + wander(0.006, 0.08)
    tilt = wander(0.01, 0.6) + wander(0.004, 0.06)
    shifts = size[0] * (pan + 1j * tilt)
    turns = np.exp(wander(0.06, 1) + 1j * wander(0.015, 0.2))
    middle = complex(*size) / 2

    def move(boxes: BoxTable) -> tuple[BoxTable, np.ndarray]:
        corners = boxes.box2d[:, 0::2] + 1j * boxes.box2d[:, 1::2]
        centres = (corners.mean(axis=1) - middle) * turns[boxes.frames] + middle + shifts[boxes.frames]
        halves = np.diff(corners)[:, 0] / 2 * np.abs(turns[boxes.frames])
        box2d = np.column_stack([centres - halves, centres + halves]).view(float)
        is_inside = (np.abs((centres - middle)[:, None].view(float)) < size / 2).all(axis=1)
        return replace(boxes, box2d=box2d), is_inside

    detections, is_detected = move(sequence.detections)
    true_boxes, is_visible = move(sequence.truth.boxes)
    truth = GroundTruth(true_boxes, sequence.truth.attributes).select(is_visible)
    return replace(sequence, detections=detections[is_detected], truth=truth)


def change_scores(sequence: LabelledSequence, rng: np.random.Generator) -> LabelledSequence:
    """Returns a copy with the scores of a one-stage detector: noisier, and seldom above 0.75."""
    logits = logit(sequence.detections.scores.clip(1e-3, 1 - 1e-3))
    scores = expit(logits / 3.5 - 1.2 + rng.normal(0, 0.15, len(logits)))
    return replace(sequence, detections=replace(sequence.detections, scores=scores))


COPIES: dict[str, Callable[[LabelledSequence, np.random.Generator], LabelledSequence]] = {
    "as published": lambda sequence, rng: sequence,
    "half the frame rate": halve_frame_rate,
    "swaying camera": sway_camera,
    "other scores": change_scores,
}
