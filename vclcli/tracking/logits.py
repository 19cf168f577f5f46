"""Turns detection scores into the logits that the tracker's thresholds and track scores work on."""

import numpy as np
from scipy.special import logit

from vclcli.tracking.boxes import SPACE_3D, FloatArray
from vclcli.tracking.settings import TrackerConfig

_SCORE_MARGIN = 1e-9
_FAR_BONUS_METRES = 50


def scores_to_logits(scores: FloatArray) -> FloatArray:
    """Returns the logits of probabilities. They are finite even for 0 and 1."""
    return np.asarray(logit(np.minimum(np.maximum(scores, _SCORE_MARGIN), 1 - _SCORE_MARGIN)))


def compute_distance_bonus(config: TrackerConfig, boxes: FloatArray) -> FloatArray | float:
    """Returns what `far_bonus` adds to the logit of each 3D box (N,), or 0 for 2D boxes."""
    if boxes.shape[1] != SPACE_3D.num_components:
        return 0.0
    return config.far_bonus * np.hypot(boxes[:, 3], boxes[:, 5]) / _FAR_BONUS_METRES
