"""Consensus IoU (Senocak et al. 2018), and the baselines that hear nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vclcli.tasks.localization.truth import SIDE

RULE = (
    f"the area is the pixels above the median of the map at {SIDE}x{SIDE}; cIoU is the share of videos whose "
    "overlap is at least 0.5; AUC is its mean over thresholds from 0 to 1"
)


@dataclass(frozen=True)
class Figures:
    """In per cent."""

    ciou: float
    auc: float


def area_of(heat: np.ndarray) -> np.ndarray:
    return np.asarray(heat > np.median(heat))


def centre_area() -> np.ndarray:
    lines = np.arange(SIDE) - (SIDE - 1) / 2
    return area_of(-np.hypot(lines[:, None], lines))


def overlap(area: np.ndarray, truth: np.ndarray) -> float:
    """Of a boolean `area` with a `truth` from 0 to 1."""
    union = truth.sum() + (area & (truth == 0)).sum()
    return float((area * truth).sum() / union) if union else 0.0


def figures(overlaps: Sequence[float]) -> Figures:
    thresholds = np.arange(21) / 20
    shares = 100 * (np.array(overlaps)[:, None] >= thresholds).mean(axis=0)
    return Figures(round(float(shares[10]), 2), round(float(np.trapezoid(shares, thresholds)), 2))
