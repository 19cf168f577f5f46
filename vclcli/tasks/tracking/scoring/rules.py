"""Which boxes count towards a score: the rules of MOTChallenge and of KITTI."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vclcli.tasks.tracking.association.matching import hungarian
from vclcli.tasks.tracking.association.spaces import Integers, Reals, shared_area
from vclcli.tasks.tracking.scoring.truth import Truth
from vclcli.tasks.tracking.table import Boxes

MATCHING_IOU = 0.5
ROUNDING = float(np.finfo(float).eps)  # an IoU that is exactly at a threshold must pass it

_MOT_PEDESTRIAN = 1
_MOT17_DISTRACTORS = (2, 7, 8, 12)  # a person on a vehicle, a static person, a distractor, a reflection
_MOT20_DISTRACTORS = (*_MOT17_DISTRACTORS, 6)  # and a vehicle without a motor

KITTI_NEIGHBOURS = {
    "Car": "Van",
    "Pedestrian": "Person",
}  # the scored classes, and what they may be taken for
KITTI_MOST_OCCLUSION, KITTI_LEAST_HEIGHT = 2, 25

Mask = NDArray[np.bool_]


class ScoredFrame(NamedTuple):
    true_ids: Integers  # (N,)
    track_ids: Integers  # (M,)
    ious: Reals  # (N, M)

    def only(self, true: Mask, tracked: Mask) -> "ScoredFrame":
        return ScoredFrame(self.true_ids[true], self.track_ids[tracked], self.ious[true][:, tracked])


def mot_frames(sequence: str, tracks: Boxes, truth: Truth) -> Iterator[ScoredFrame]:
    """Where the truth has classes, only pedestrians count, and a track on a distractor is no error."""
    counted, distracting = truth.boxes.scores != 0, np.zeros(len(truth.boxes), bool)
    if truth.has_classes:
        classes = truth.extra[:, 0]
        counted &= classes == _MOT_PEDESTRIAN
        is_mot20 = sequence.upper().startswith("MOT20")
        distracting = np.isin(classes, _MOT20_DISTRACTORS if is_mot20 else _MOT17_DISTRACTORS)
    for _, true, _, frame in _frames(tracks, truth.boxes):
        rows, columns = _matches(frame)
        kept = np.ones(len(frame.track_ids), bool)
        kept[columns[distracting[true][rows]]] = False
        yield frame.only(counted[true], kept)


def kitti_frames(label: str, tracks: Boxes, truth: Truth) -> Iterator[ScoredFrame]:
    """Truncated and hidden objects need not be found, and are no error if they are.

    Nor is a track that matches nothing, if it is small or lies in a region that was not labelled.
    """
    own = np.isin(truth.boxes.labels, [label, KITTI_NEIGHBOURS[label]])
    real, (truncation, occlusion) = truth.boxes[own], truth.extra[own].astype(int).T
    counted = (real.labels == label) & (truncation <= 0) & (occlusion <= KITTI_MOST_OCCLUSION)
    tracks, regions = tracks[tracks.labels == label], truth.boxes[truth.boxes.labels == "Dontcare"]
    for number, true, tracked, frame in _frames(tracks, real):
        rows, columns = _matches(frame)
        kept = ~excused_in_kitti(tracks.flat[tracked], regions.flat[regions.rows_of(number)])
        kept[columns] = counted[true][rows]
        yield frame.only(counted[true], kept)


def excused_in_kitti(boxes: Reals, unlabelled: Reals) -> Mask:
    """Which of the boxes (N, 4) are too low, or lie mostly in one of the regions (M, 4)."""
    covered = shared_area(boxes, unlabelled).max(axis=1, initial=0)
    return np.asarray((boxes[:, 3] - boxes[:, 1] <= KITTI_LEAST_HEIGHT) | (covered > _areas(boxes) / 2))


def _frames(tracks: Boxes, real: Boxes) -> Iterator[tuple[int, slice, slice, ScoredFrame]]:
    """Each frame that has any box: its number, its rows of `real` and of `tracks`, and their overlaps."""
    for number in np.union1d(tracks.frames, real.frames).tolist():
        true, tracked = real.rows_of(number), tracks.rows_of(number)
        first, second = real.flat[true], tracks.flat[tracked]
        shared = shared_area(first, second)
        ious = shared / (_areas(first)[:, None] + _areas(second) - shared).clip(ROUNDING)
        yield number, true, tracked, ScoredFrame(real.ids[true], tracks.ids[tracked], ious)


def _areas(boxes: Reals) -> Reals:
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))


def _matches(frame: ScoredFrame) -> tuple[Integers, Integers]:
    return hungarian(frame.ious * (frame.ious >= MATCHING_IOU - ROUNDING))
