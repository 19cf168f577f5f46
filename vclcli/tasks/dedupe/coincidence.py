"""Tells a copy from a repetition, such as the next push-up, whose motion correlates just as well.

The weights come from a logistic regression on edited copies of training videos of UCF101 and GRID, and on
the pairs of those videos that only look alike.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from vclcli.inference.search.knn import Vectors
from vclcli.tasks.dedupe.timing import GAP_STEPS, FramePairs

_MIN_EVIDENCE = 0.715
_UNIQUENESS_WEIGHT = 0.22
_CONCENTRATION_WEIGHT = 0.035
_MAX_CONCENTRATION = 4.0
_STRENGTH_WEIGHT = 0.057
_MIN_STRENGTH = 0.5  # These two are in grey levels.
_MAX_STRENGTH = 20.0
_WANDER_WEIGHT = 0.065
_WANDER_UNIT = 0.1  # This is a fraction of the time between frames.
_WANDER_BLUR_FRAMES = 3
_PARTIAL_PENALTY = 0.04

_MIN_FRAMES = 3
_PATTERN_NOISE = 5.0  # A pattern of motion is noise below this variance, summed over a window's frames.
_PIXEL_NOISE = 0.05  # Rounding alone gives a pixel this much squared error.
_TINY = 1e-6


def rules_out_coincidence(pairs: FramePairs, interval: float, *, uniqueness: float, is_partial: bool) -> bool:
    """Returns whether two videos agree in more detail than two performances of one action would.

    Args:
        pairs: A window of corresponding frames.
        interval: The seconds between the frames of the video that has fewer.
        uniqueness: How far the match stands out from those at other shifts in time, from 0 to 1.
        is_partial: Whether both videos go on beyond the match, which gives chance more places to try.
    """
    if len(pairs.first) < _MIN_FRAMES:
        return False
    first, second = (each.reshape(len(each), -1) for each in (pairs.first, pairs.second))
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    gain = np.sqrt((np.linalg.norm(first) + _TINY) / (np.linalg.norm(second) + _TINY))
    first, second = first / gain, second * gain
    evidence = (
        _correlate_details(first, second)
        + _UNIQUENESS_WEIGHT * min(max(uniqueness, 0), 1)
        - _CONCENTRATION_WEIGHT * _measure_concentration(first, second)
        - _STRENGTH_WEIGHT * _measure_strength(first)
        - _WANDER_WEIGHT * np.log1p(_measure_wander(pairs, first, second) / (_WANDER_UNIT * interval))
        - _PARTIAL_PENALTY * is_partial
    )
    return bool(evidence >= _MIN_EVIDENCE)


def _correlate_details(first: Vectors, second: Vectors) -> float:
    """Returns the correlation of two centred videos (T, P) after whitening them in time.

    A few principal components hold most of any motion, and two repetitions of it share those. Whitening gives
    every component above the noise the same weight, and only a copy shares the many small ones.
    """
    num_pixels = first.shape[1]
    variances, components = np.linalg.eigh((first @ first.T + second @ second.T) / (2 * num_pixels))
    variances = variances.clip(0)
    covariances = np.vecdot(components.T @ first, components.T @ second) / num_pixels
    weights = variances / (variances + _PATTERN_NOISE) ** 2
    return float(weights @ covariances / (weights @ variances + _TINY))


def _measure_concentration(first: Vectors, second: Vectors) -> float:
    """Returns the log of how much more two centred videos (T, P) differ where things move than elsewhere.

    The noise of an encoder is spread over the picture. Two performances differ in the performer alone.
    """
    motion = (np.square(first) + np.square(second)).mean(axis=0)
    errors = np.square(first - second).mean(axis=0)
    ratio = np.average(errors, weights=(motion > motion.mean()) + _TINY) / (np.median(errors) + _PIXEL_NOISE)
    return min(float(np.log(max(ratio, 1))), _MAX_CONCENTRATION)


def _measure_strength(video: Vectors) -> float:
    """Returns the log of the usual motion in a video (T, P). Noise can excuse only a faint one's errors."""
    gap = min(GAP_STEPS, len(video) - 1)
    changes = np.sqrt(np.square(video[gap:] - video[:-gap]).mean(axis=1))
    return float(np.log(min(np.median(changes) + _MIN_STRENGTH, _MAX_STRENGTH)))


def _measure_wander(pairs: FramePairs, first: Vectors, second: Vectors) -> float:
    """Returns the seconds by which the pairs stray from a steady speed, given both videos (T, P).

    A performer speeds up and slows down. A copy only jitters, by the frames that it drops or repeats.
    """
    weights = np.append(np.vecdot(np.diff(first, axis=0), np.diff(second, axis=0)).clip(0), 0) + _TINY
    line = np.polynomial.Polynomial.fit(pairs.first_times, pairs.second_times, 1, w=np.sqrt(weights))
    misses = pairs.second_times - line(pairs.first_times)
    totals, norms = gaussian_filter1d([misses * weights, weights], _WANDER_BLUR_FRAMES)
    return float(np.sqrt(np.average(np.square(totals / norms), weights=weights)))
