"""Counts the matches and the association scores of HOTA (Luiten et al. 2021).

Paper: <https://arxiv.org/abs/2009.07736>
"""

from collections.abc import Sequence

import numpy as np

from vclcli.tracking.boxes import FloatArray
from vclcli.tracking.matching import match_hungarian
from vclcli.tracking.metrics.eval_frame import IOU_EPSILON, EvalFrame, IdPairs

_IOU_THRESHOLDS = np.arange(1, 20) / 20


def count_hota_matches(frames: Sequence[EvalFrame], id_pairs: IdPairs) -> tuple[FloatArray, FloatArray]:
    """Matches the boxes of one sequence at each of HOTA's 19 IoU thresholds.

    Returns:
        The number of matches (19,), and the sum of their association scores (19,). A match's association
        score is the IoU over time of its two ids.
    """
    lengths = id_pairs.total_lengths
    # The matching prefers pairs of ids that overlap most over the whole sequence.
    soft_counts = np.bincount(id_pairs.indices, np.concatenate([_share_ious(frame) for frame in frames]))
    alignments = soft_counts / (lengths - soft_counts)

    matched_indices, matched_ious = [], []
    frame_ends = np.cumsum([len(frame.ious) for frame in frames])
    for frame, indices in zip(frames, np.split(id_pairs.indices, frame_ends[:-1]), strict=True):
        matches = match_hungarian(frame.pairs, frame.ious * alignments[indices])
        matched_indices.append(indices[matches])
        matched_ious.append(frame.ious[matches])
    indices, ious = np.concatenate(matched_indices), np.concatenate(matched_ious)

    num_matches, association = np.zeros((2, len(_IOU_THRESHOLDS)))
    for level, threshold in enumerate(_IOU_THRESHOLDS):
        counts = np.bincount(indices[ious >= threshold - IOU_EPSILON], minlength=len(lengths))
        num_matches[level] = counts.sum()
        association[level] = (counts**2 / (lengths - counts)).sum()
    return num_matches, association


def _share_ious(frame: EvalFrame) -> FloatArray:
    """Returns each pair's IoU (K,) as a fraction of all the IoU that its two boxes have."""
    rows, columns, _ = frame.pairs
    totals = np.bincount(rows, frame.ious)[rows] + np.bincount(columns, frame.ious)[columns] - frame.ious
    return np.asarray(frame.ious / totals)
