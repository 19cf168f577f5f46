"""Computes consensus IoU (cIoU), the score of sound localization, and the masks that it compares.

The score is that of Senocak et al. 2018, https://arxiv.org/abs/1803.03849.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vclcli.inference.evaluation.sound_source_boxes import EVAL_SIZE

_PASS_THRESHOLD = 0.5
_AUC_THRESHOLDS = np.arange(21) / 20

SCORING_RULE = (
    f"the predicted area is the pixels above the median of the heatmap at {EVAL_SIZE}x{EVAL_SIZE}; cIoU is "
    f"the per cent of videos in which its IoU with the boxes is at least {_PASS_THRESHOLD}; AUC is the mean "
    "of that figure over IoU thresholds from 0 to 1"
)


@dataclass(frozen=True)
class CiouScores:
    """The localization scores of a baseline.

    Attributes:
        ciou: The videos whose consensus IoU with the annotated boxes is at least 0.5, in per cent.
        auc: The mean of that figure over IoU thresholds from 0 to 1, in per cent.
    """

    ciou: float
    auc: float


def threshold_at_median(heatmap: np.ndarray) -> np.ndarray:
    """Returns the boolean mask of the pixels that lie above the heatmap's median."""
    return np.asarray(heatmap > np.median(heatmap))


def build_centre_prior_mask() -> np.ndarray:
    """Builds the centre baseline's mask (EVAL_SIZE, EVAL_SIZE): the half of the frame nearest its middle."""
    offsets = np.arange(EVAL_SIZE) - (EVAL_SIZE - 1) / 2
    distances = np.hypot(offsets[:, None], offsets)
    # Ties would leave the mask just short of a half, which would fail on a box round the whole frame.
    ranks = distances.argsort(axis=None, kind="stable").argsort()
    return threshold_at_median(-ranks.reshape(distances.shape))


def compute_ciou(mask: np.ndarray, consensus: np.ndarray) -> float:
    """Returns the consensus IoU, from 0 to 1, of a boolean mask (H, W) with a consensus map (H, W)."""
    intersection = (mask * consensus).sum()
    false_positives = (mask & (consensus == 0)).sum()
    union = consensus.sum() + false_positives
    if not union:
        return 0.0
    return float(intersection / union)


def summarize_ciou(ious: Sequence[float]) -> CiouScores:
    """Returns cIoU and AUC from the consensus IoU of each video."""
    values = np.asarray(ious)
    passed = 100 * (values >= _PASS_THRESHOLD).mean()
    passed_by_threshold = 100 * (values[:, None] >= _AUC_THRESHOLDS).mean(axis=0)
    auc = np.trapezoid(passed_by_threshold, _AUC_THRESHOLDS)
    return CiouScores(ciou=round(float(passed), 2), auc=round(float(auc), 2))
