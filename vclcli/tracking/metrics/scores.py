"""Turns the metrics' counts into scores, for each class and each sequence."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import FloatArray
from vclcli.tracking.io.ground_truth import GroundTruth
from vclcli.tracking.metrics.benchmark_rules import (
    KITTI_DISTRACTOR_CLASSES,
    iter_kitti_eval_frames,
    iter_mot_eval_frames,
)
from vclcli.tracking.metrics.eval_frame import EvalFrame, IdPairs
from vclcli.tracking.metrics.hota import count_hota_matches
from vclcli.tracking.metrics.idf1 import count_identity_matches
from vclcli.tracking.metrics.mota import count_matches_and_switches
from vclcli.tracking.metrics.samota import compute_samota

ALL_CLASSES = "all"  # 2D boxes are scored together, under this name.


@dataclass(frozen=True)
class TrackingScores:
    """How well tracks agree with the ground truth. Higher is better, except for `switches`.

    Attributes:
        hota: [Higher Order Tracking Accuracy](https://arxiv.org/abs/2009.07736), in per cent. It is the
            geometric mean of detection accuracy and association accuracy, averaged over IoU thresholds.
        mota: [Multiple Object Tracking Accuracy](https://doi.org/10.1155/2008/246309), in per cent. It is
            100 minus the misses, false positives and identity switches per 100 true boxes, so it can be
            negative.
        idf1: [The identity F1 score](https://arxiv.org/abs/1609.01775), in per cent. It is the F1 score
            of the boxes when each object is assigned one track for the whole sequence.
        switches: The number of times that an object was matched to another track than before.
        samota: [Scaled average MOTA](https://arxiv.org/abs/1907.03961), in per cent. It is MOTA on 3D boxes
            at an IoU of 0.25, scaled and averaged over 40 recall levels. It is None for 2D boxes, and in
            the scores of a single sequence.
    """

    hota: float
    mota: float
    idf1: float
    switches: int
    samota: float | None = None


@dataclass(frozen=True)
class ScoreBreakdown:
    """The scores of several sequences. Class names are in lower case.

    Attributes:
        by_class: The scores of each class, over all sequences.
        by_sequence: The scores of each class in each sequence, as `by_sequence[sequence][class]`.
    """

    by_class: dict[str, TrackingScores]
    by_sequence: dict[str, dict[str, TrackingScores]]


@dataclass(frozen=True)
class _Counts:
    """The counts of one sequence. Those of several sequences are summed before they become scores."""

    gt_boxes: int
    track_boxes: int
    mota_matches: int
    switches: int
    identity_matches: int
    hota_matches: FloatArray
    hota_association: FloatArray


def evaluate_tracks(pairs: Mapping[str, tuple[BoxTable, GroundTruth]], labels: set[str]) -> ScoreBreakdown:
    """Scores the tracks of at least one sequence.

    Args:
        pairs: The tracks and the ground truth of each sequence, by its name.
        labels: The classes that were detected. Of 3D boxes, those that KITTI scores are scored separately.
            If it is empty, all of KITTI's are.
    """
    first_tracks, first_truth = next(iter(pairs.values()))
    is_3d = first_truth.boxes.is_3d
    classes = [ALL_CLASSES]
    if is_3d:
        classes = [label for label in KITTI_DISTRACTOR_CLASSES if not labels or label in labels]

    breakdown = ScoreBreakdown(by_class={}, by_sequence={name: {} for name in pairs})
    for label in classes:
        sequence_counts = []
        for name, (tracks, truth) in pairs.items():
            if is_3d:
                counts = _count(iter_kitti_eval_frames(label, tracks, truth))
            else:
                counts = _count(iter_mot_eval_frames(name, tracks, truth))
            sequence_counts.append(counts)
            breakdown.by_sequence[name][label.lower()] = _to_scores([counts])
        samota = compute_samota(pairs.values(), label) if is_3d and first_tracks.is_3d else None
        breakdown.by_class[label.lower()] = _to_scores(sequence_counts, samota)
    return breakdown


def _count(eval_frames: Iterable[EvalFrame]) -> _Counts:
    frames = list(eval_frames)
    id_pairs = IdPairs.collect(frames)
    mota_matches, switches = count_matches_and_switches(frames)
    hota_matches, hota_association = count_hota_matches(frames, id_pairs)
    return _Counts(
        gt_boxes=sum(len(frame.gt_ids) for frame in frames),
        track_boxes=sum(len(frame.track_ids) for frame in frames),
        mota_matches=mota_matches,
        switches=switches,
        identity_matches=count_identity_matches(frames, id_pairs),
        hota_matches=hota_matches,
        hota_association=hota_association,
    )


def _to_scores(sequences: Sequence[_Counts], samota: float | None = None) -> TrackingScores:
    gt_boxes = sum(counts.gt_boxes for counts in sequences)
    track_boxes = sum(counts.track_boxes for counts in sequences)
    all_boxes = gt_boxes + track_boxes

    # Detection accuracy is matches / union, and association accuracy is association / matches.
    hota_matches = np.sum([counts.hota_matches for counts in sequences], axis=0)
    hota_association = np.sum([counts.hota_association for counts in sequences], axis=0)
    hota = float(np.sqrt(hota_association / (all_boxes - hota_matches).clip(1)).mean())

    matches = sum(counts.mota_matches for counts in sequences)
    switches = sum(counts.switches for counts in sequences)
    false_positives = track_boxes - matches
    mota = (matches - false_positives - switches) / gt_boxes if gt_boxes else 0.0

    idf1 = 2 * sum(counts.identity_matches for counts in sequences) / max(1, all_boxes)
    return TrackingScores(
        hota=round(100 * hota, 2),
        mota=round(100 * mota, 2),
        idf1=round(100 * idf1, 2),
        switches=switches,
        samota=samota,
    )
