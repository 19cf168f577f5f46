"""Finds the score that a detector usually gives to real objects, so that thresholds can follow it.

One detector gives nearly every person 0.99, and another seldom more than 0.7. Scores are divided by the usual
one before they meet a threshold, so a `birth_score` of 0.5 stands for half of it.
"""

import numpy as np

from vclcli.tracking.boxes import FloatArray

MIN_CONFIDENT_HITS = 6  # A track with this many detections shows what a real object scores.
_NUM_BINS = 200
_QUANTILE = 0.4
_PRIOR_COUNT = 30.0  # The highest score so far stands in for this many scores of confident tracks.
_MAX_COUNT = 20_000.0  # Beyond this many scores, the older ones fade.
_SETTLED_DETECTIONS = 500  # From this many on, only one frame in `_SETTLED_STRIDE` is looked at.
_SETTLED_STRIDE = 5
_MIN_DETECTIONS = 20  # Fewer say nothing about the detector.
_MIN_USUAL_SCORE = 0.3
_MAX_RAISED_SCORE = 0.99  # A raised score is never so certain that one detection confirms a track.


def raise_scores(scores: FloatArray, usual_score: float) -> FloatArray:
    """Returns scores (N,) relative to the usual one. None becomes lower."""
    return np.maximum(scores, np.minimum(scores / usual_score, _MAX_RAISED_SCORE))


class ScoreScale:
    """Keeps a running estimate of the usual score, which uses no later frame.

    Attributes:
        usual_score: The score that 60% of the confident tracks' detections reach.
    """

    def __init__(self) -> None:
        self.usual_score = 1.0
        self._counts = np.zeros(_NUM_BINS + 1)
        self._top_score = 0.0
        self._num_detections = 0

    def is_due(self, frame: int) -> bool:
        """Returns whether a frame is worth an update. Once the estimate has settled, few are."""
        return frame % _SETTLED_STRIDE == 0 or self._num_detections < _SETTLED_DETECTIONS

    def update(self, scores: FloatArray, confident_scores: FloatArray) -> None:
        """Takes in the scores of a frame's detections, and of those that continued a confident track."""
        self._num_detections += len(scores)
        self._top_score = float(scores.max(initial=self._top_score))
        self._counts += np.bincount(
            np.ceil(confident_scores * _NUM_BINS).astype(int), minlength=_NUM_BINS + 1
        )
        if self._num_detections < _MIN_DETECTIONS:
            return
        totals = self._counts.cumsum()
        quantile = int(totals.searchsorted(_QUANTILE * (totals[-1] + _PRIOR_COUNT))) / _NUM_BINS
        self.usual_score = max(min(quantile, self._top_score), _MIN_USUAL_SCORE)
        if totals[-1] > _MAX_COUNT:
            self._counts /= 2
