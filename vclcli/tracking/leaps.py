"""Finds the velocity of a new track whose object is too fast for its boxes to overlap.

A track starts at rest, so such an object starts a new track in every frame. Two of its detections give a
velocity, as in a radar's two-point initiation, and the third shows whether that velocity is real. The same
test keeps an older track whose object speeds up or turns faster than its Kalman filter expects.
"""

import numpy as np

from vclcli.tracking.boxes import SPACE_2D, BoolArray, FloatArray, IntArray
from vclcli.tracking.matching import match_matrix

_MAX_SIZE_RATIO = 1.5
_MIN_LANDING_IOU = 0.3
_MIN_FAST_STEP = 0.3  # The Kalman filter follows a smaller step by itself. The unit is the box's size.


def is_fast(states: FloatArray, steps: FloatArray) -> BoolArray:
    """Returns which of the 2D states (N, 4) took a long step (N, 4). A step of NaN is not long."""
    return np.asarray((np.abs(steps[:, :2]) >= _MIN_FAST_STEP * states[:, 2:]).any(axis=1))


def match_leaps(before: FloatArray, after: FloatArray, max_leap: float) -> tuple[IntArray, IntArray]:
    """Pairs boxes of about one size in successive frames, so that the distances between them are least.

    Args:
        before: The 2D states (N, 4) that no detection continued.
        after: The 2D states (M, 4) that continued no track.
        max_leap: The largest distance within a pair, in units of the earlier box's longer side.

    Returns:
        The indices (K,) of the pairs in `before` and in `after`.
    """
    distances = -SPACE_2D.overlap(before, after, "centre") / before[:, 2:].max(axis=1, keepdims=True)
    is_possible = (distances <= max_leap) & _have_similar_sizes(before, after)
    # Squared distances make objects that move side by side keep their order.
    return match_matrix(np.where(is_possible, 2 * max_leap**2 - distances**2, 0.0))


def match_landings(predicted: FloatArray, detected: FloatArray) -> tuple[IntArray, IntArray]:
    """Returns the indices (K,) of the predicted states (N, 4) and the detected ones (M, 4) that agree."""
    overlaps = SPACE_2D.overlap(predicted, detected, "iou")
    agree = (overlaps >= _MIN_LANDING_IOU) & _have_similar_sizes(predicted, detected)
    return match_matrix(np.where(agree, overlaps, 0.0))


def _have_similar_sizes(first: FloatArray, second: FloatArray) -> BoolArray:
    ratios = first[:, None, 2:] / second[:, 2:]
    return np.asarray((np.maximum(ratios, 1 / ratios) <= _MAX_SIZE_RATIO).all(axis=2))
