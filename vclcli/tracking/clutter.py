"""Finds the score below which a class's detections are mostly clutter, so that tracks need more.

A false box seldom continues a track, and the box of a real object nearly always does. One detector gives
hardly any false box a score over 0.5, and another gives many of them 0.9.
"""

import numpy as np

from vclcli.tracking.boxes import FloatArray, IntArray
from vclcli.tracking.score_scale import MIN_CONFIDENT_HITS

_LOGITS = np.arange(0, 8.01, 0.25)  # These are the levels to choose from.
_MIN_REAL_COUNT = 10
_REAL_MARGIN = 2.0  # The level stays this far below the median logit of real objects.
_MAX_COUNT = 20_000.0  # Beyond this many detections, the older ones fade.


class ClutterLevel:
    """Keeps a running estimate of the level, which uses no later frame.

    Attributes:
        logit: The logit that best parts the two kinds of detection, or 0 if that is higher.
    """

    def __init__(self) -> None:
        self.logit = 0.0
        # Each counts the detections whose logits lie between a level and the one before it.
        self._clutter, self._real = np.zeros((2, len(_LOGITS) + 1))

    def update(self, logits: FloatArray, hits: IntArray) -> None:
        """Takes in a frame's logits (M,), and the hits (M,) of the tracks that they continue, or else 0."""
        bins = _LOGITS.searchsorted(logits)
        self._clutter += np.bincount(bins, hits == 0, len(self._clutter))
        self._real += np.bincount(bins, hits >= MIN_CONFIDENT_HITS, len(self._real))
        real_below = self._real.cumsum()
        if real_below[-1] < _MIN_REAL_COUNT:
            return
        best = (self._clutter.cumsum() - real_below)[:-1].argmax()
        median = real_below[:-2].searchsorted(real_below[-1] / 2)
        self.logit = float(max(min(_LOGITS[best], _LOGITS[median] - _REAL_MARGIN), 0))
        if real_below[-1] > _MAX_COUNT:
            self._clutter /= 2
            self._real /= 2
