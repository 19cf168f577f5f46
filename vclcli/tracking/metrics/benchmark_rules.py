"""Decides which boxes count towards a score, by the rules of MOTChallenge and of KITTI."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import BoolArray, FloatArray, box_area, intersection_area, paired_intersection_area
from vclcli.tracking.io.box_file import DONT_CARE, is_dont_care
from vclcli.tracking.io.ground_truth import GroundTruth
from vclcli.tracking.metrics.eval_frame import IOU_EPSILON, EvalFrame
from vclcli.tracking.pairs import find_touching_pairs

_MOT_CLASSES = np.arange(1, 14)
_MOT_PEDESTRIAN = 1
_MOT_PREFIXES = ("MOT16", "MOT17", "MOT20")
# These are a person on a vehicle, a static person, a distractor and a reflection.
_MOT17_DISTRACTORS = (2, 7, 8, 12)
_MOT20_DISTRACTORS = (*_MOT17_DISTRACTORS, 6)  # MOT20 adds vehicles without a motor.

# The keys are the classes that KITTI scores. A track on an object of the similar class is no error.
KITTI_DISTRACTOR_CLASSES = {"Car": "Van", "Pedestrian": "Person"}
KITTI_MAX_OCCLUSION = 2
_KITTI_MIN_HEIGHT_PIXELS = 25


class _FrameRows(NamedTuple):
    number: int
    gt_rows: slice
    track_rows: slice
    frame: EvalFrame


def iter_mot_eval_frames(sequence_name: str, tracks: BoxTable, truth: GroundTruth) -> Iterator[EvalFrame]:
    """Yields the boxes that count in each frame, by MOTChallenge's rules.

    In MOT17's kind of ground truth, only pedestrians count, and a track on a distractor is no error. The
    sequence's name tells whether the distractors are those of MOT20. Nor is a track an error if it matches
    nothing and lies in a region that was not annotated, such as a crowd in COCO.
    """
    is_region = is_dont_care(truth.boxes)
    regions, truth = truth.boxes[is_region], truth.select(~is_region)
    is_scored = truth.boxes.scores != 0
    is_distractor = np.zeros(len(truth.boxes), bool)
    if _is_of_mot17_kind(sequence_name, truth):
        classes = truth.attributes[:, 0]
        is_scored &= classes == _MOT_PEDESTRIAN
        is_mot20 = sequence_name.upper().startswith("MOT20")
        is_distractor = np.isin(classes, _MOT20_DISTRACTORS if is_mot20 else _MOT17_DISTRACTORS)
    for number, gt_rows, track_rows, frame in _iter_frames(tracks, truth.boxes):
        rows, columns, _ = frame.match()
        is_kept = ~_lie_in_regions(tracks.box2d[track_rows], regions.box2d[regions.frame_slice(number)])
        is_kept[columns] = ~is_distractor[gt_rows][rows]
        yield frame.select(is_scored[gt_rows], is_kept)


def _is_of_mot17_kind(sequence_name: str, truth: GroundTruth) -> bool:
    """Returns whether the classes are those of MOT16 and later, where every object to find is of class 1.

    CVAT and others write their own classes in the same column, and mark them all as scored.
    """
    classes = truth.attributes[:, 0]
    if not np.isin(classes, _MOT_CLASSES).all():
        return False
    scored = set(classes[truth.boxes.scores != 0].tolist())
    has_mot_name = sequence_name.upper().startswith(_MOT_PREFIXES)
    return scored <= {_MOT_PEDESTRIAN} or (has_mot_name and _MOT_PEDESTRIAN in scored)


def iter_kitti_eval_frames(label: str, tracks: BoxTable, truth: GroundTruth) -> Iterator[EvalFrame]:
    """Yields the boxes of one class that count in each frame, by KITTI's rules.

    A truncated or occluded object need not be found, and a track on it is no error. Nor is a track that
    matches nothing, if it is small or lies in a region that was not annotated.
    """
    objects, regions = select_kitti_truth(truth, label)
    truncation, occlusion = objects.attributes.astype(int).T
    is_scored = (objects.boxes.labels == label) & (truncation <= 0) & (occlusion <= KITTI_MAX_OCCLUSION)
    tracks = tracks[tracks.labels == label]
    for number, gt_rows, track_rows, frame in _iter_frames(tracks, objects.boxes):
        rows, columns, _ = frame.match()
        is_kept = ~is_ignored_in_kitti(tracks.box2d[track_rows], regions.box2d[regions.frame_slice(number)])
        is_kept[columns] = is_scored[gt_rows][rows]
        yield frame.select(is_scored[gt_rows], is_kept)


def select_kitti_truth(truth: GroundTruth, label: str) -> tuple[GroundTruth, BoxTable]:
    """Returns the objects of a class with its distractors, and the regions that were not annotated."""
    labels = truth.boxes.labels
    objects = truth.select(np.isin(labels, [label, KITTI_DISTRACTOR_CLASSES[label]]))
    return objects, truth.boxes[labels == DONT_CARE]


def is_ignored_in_kitti(boxes: FloatArray, regions: FloatArray) -> BoolArray:
    """Returns which boxes (N, 4) are too small, or lie mostly in one of the unannotated regions (M, 4)."""
    is_small = boxes[:, 3] - boxes[:, 1] <= _KITTI_MIN_HEIGHT_PIXELS
    return np.asarray(is_small | _lie_in_regions(boxes, regions))


def _lie_in_regions(boxes: FloatArray, regions: FloatArray) -> BoolArray:
    covered_areas = intersection_area(boxes, regions).max(axis=1, initial=0)
    return np.asarray(covered_areas > box_area(boxes) / 2)


def _iter_frames(tracks: BoxTable, truth: BoxTable) -> Iterator[_FrameRows]:
    """Yields each frame that has any box, with all its boxes, or else one empty frame."""
    for number in np.union1d(tracks.frames, truth.frames).tolist() or [0]:
        gt_rows = truth.frame_slice(number)
        track_rows = tracks.frame_slice(number)
        gt_boxes, track_boxes = truth.box2d[gt_rows], tracks.box2d[track_rows]
        pairs = find_touching_pairs(gt_boxes, track_boxes)
        gt_boxes, track_boxes = gt_boxes[pairs.rows], track_boxes[pairs.columns]
        intersections = paired_intersection_area(gt_boxes, track_boxes)
        unions = box_area(gt_boxes) + box_area(track_boxes) - intersections
        ious = intersections / unions.clip(IOU_EPSILON)
        frame = EvalFrame(truth.ids[gt_rows], tracks.ids[track_rows], pairs.select(ious > 0), ious[ious > 0])
        yield _FrameRows(number, gt_rows, track_rows, frame)
