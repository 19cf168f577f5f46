"""Computes sAMOTA (Weng et al. 2020), which is MOTA on 3D boxes, scaled and averaged over 40 recall levels.

Paper: <https://arxiv.org/abs/1907.03961>
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import SPACE_3D, BoolArray, FloatArray, IntArray
from vclcli.tracking.io.ground_truth import GroundTruth
from vclcli.tracking.logits import scores_to_logits
from vclcli.tracking.matching import match_matrix
from vclcli.tracking.metrics.benchmark_rules import (
    KITTI_MAX_OCCLUSION,
    is_ignored_in_kitti,
    select_kitti_truth,
)

_NUM_RECALL_LEVELS = 40
_SITTING_PERSON = "Person"
_MIN_IOU = 0.25
_MATCH_BONUS = 1000  # With this, the matching has as many pairs as possible, and only then the best IoUs.


class _Frame(NamedTuple):
    """The N true boxes and M tracked boxes of one frame. The tracked boxes are sorted by falling score.

    Attributes:
        gains: The gain of each match (N, M), or 0 where the IoU is too low.
        track_ids: The ids of the tracked boxes (M,).
        track_scores: The mean logit of each one's whole track (M,).
        is_track_ignored: Which tracked boxes are no error if they match nothing (M,).
        gt_ids: The ids of the true boxes (N,).
        is_gt_ignored: Which true boxes need not be found (N,).
    """

    gains: FloatArray
    track_ids: IntArray
    track_scores: FloatArray
    is_track_ignored: BoolArray
    gt_ids: IntArray
    is_gt_ignored: BoolArray


def compute_samota(pairs: Iterable[tuple[BoxTable, GroundTruth]], label: str) -> float:
    """Returns the sAMOTA of one class in per cent, from the tracks and the ground truth of each sequence."""
    sequences = [_build_frames(tracks[tracks.labels == label], truth, label) for tracks, truth in pairs]
    frames = [frame for sequence in sequences for frame in sequence]
    num_gt_boxes = sum(int((~frame.is_gt_ignored).sum()) for frame in frames)
    recalls, thresholds = _find_score_thresholds(frames, num_gt_boxes)

    errors = np.zeros(len(thresholds))
    for sequence in sequences:
        errors += _count_errors(sequence, thresholds)
    unavoidable_misses = (1 - recalls) * num_gt_boxes
    scaled_motas = 1 - (errors - unavoidable_misses) / (recalls * max(1, num_gt_boxes))
    return round(100 * float(scaled_motas.clip(0, 1).sum()) / _NUM_RECALL_LEVELS, 2)


def _build_frames(tracks: BoxTable, truth: GroundTruth, label: str) -> list[_Frame]:
    _, track_numbers = np.unique(tracks.ids, return_inverse=True)
    mean_logits = np.bincount(track_numbers, scores_to_logits(tracks.scores)) / np.bincount(track_numbers)
    scores = mean_logits[track_numbers]

    # AB3DMOT's script looks for sitting people under a name that KITTI's tracking labels do not use, so a
    # track on one is an error. Published scores were made that way.
    selected, regions = select_kitti_truth(truth.select(truth.boxes.labels != _SITTING_PERSON), label)
    objects, attributes = selected.boxes, selected.attributes
    truncation, occlusion = attributes.T
    is_ignored = (objects.labels != label) | (truncation > 0) | (occlusion > KITTI_MAX_OCCLUSION)

    frames = []
    for number in np.union1d(tracks.frames, objects.frames).tolist():
        gt_rows = objects.frame_slice(number)
        unsorted_rows = tracks.frame_slice(number)
        track_rows = unsorted_rows.start + np.argsort(-scores[unsorted_rows], kind="stable")
        ious = SPACE_3D.overlap(objects.box3d[gt_rows], tracks.box3d[track_rows], "iou")
        region_boxes = regions.box2d[regions.frame_slice(number)]
        frame = _Frame(
            gains=np.where(ious >= _MIN_IOU, _MATCH_BONUS + ious, 0.0),
            track_ids=tracks.ids[track_rows],
            track_scores=scores[track_rows],
            is_track_ignored=is_ignored_in_kitti(tracks.box2d[track_rows], region_boxes),
            gt_ids=objects.ids[gt_rows],
            is_gt_ignored=is_ignored[gt_rows],
        )
        frames.append(frame)
    return frames


def _find_score_thresholds(frames: list[_Frame], num_gt_boxes: int) -> tuple[FloatArray, FloatArray]:
    """Returns the recall levels that are scored, and the threshold on track scores that gives each."""
    matched_scores: list[float] = []
    num_findable = num_gt_boxes
    for frame in frames:
        rows, columns = match_matrix(frame.gains)
        matched_scores += frame.track_scores[columns].tolist()
        # As in KITTI's own script, an ignored box that is found counts towards recall.
        num_findable += int(frame.is_gt_ignored[rows].sum())
    scores = np.sort(matched_scores)[::-1]

    recalls = np.arange(1, _NUM_RECALL_LEVELS + 1) / _NUM_RECALL_LEVELS
    matches_needed = np.maximum(1, (recalls * num_findable).round().astype(int))
    num_levels = int((matches_needed <= len(scores)).sum())
    # The published script also scores the first level that is out of reach, with all tracks.
    if len(scores) > 0 and len(scores) not in matches_needed:
        num_levels += 1
    ranks = matches_needed[:num_levels].clip(max=len(scores))
    return recalls[:num_levels], scores[ranks - 1]


def _count_errors(frames: list[_Frame], thresholds: FloatArray) -> FloatArray:
    """Returns the sum of misses, false positives and identity switches at each score threshold."""
    errors = np.zeros(len(thresholds))
    unmatched = np.full(len(thresholds), -1)
    previous_matches: dict[int, IntArray] = {}
    for frame in frames:
        # Thresholds that keep the same number of tracks have the same matching.
        nums_kept = (frame.track_scores >= thresholds[:, None]).sum(axis=1)
        matched_track_ids = np.full((len(frame.gt_ids), len(thresholds)), -1)
        for num_kept in np.unique(nums_kept):
            levels = nums_kept == num_kept
            rows, columns = match_matrix(frame.gains[:, :num_kept])
            matched_track_ids[np.ix_(rows, levels)] = frame.track_ids[columns, None]
            is_scored = ~frame.is_track_ignored[:num_kept]
            errors[levels] += is_scored.sum() - is_scored[columns].sum()

        must_be_found = ~frame.is_gt_ignored
        matches = dict(
            zip(frame.gt_ids[must_be_found].tolist(), matched_track_ids[must_be_found], strict=True)
        )
        for gt_id, track_ids in matches.items():
            previous_ids = previous_matches.get(gt_id, unmatched)
            is_miss = track_ids < 0
            is_switch = (previous_ids >= 0) & (previous_ids != track_ids)
            errors += is_miss | is_switch
        previous_matches = matches
    return errors
