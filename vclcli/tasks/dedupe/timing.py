"""Finds how the time of one video runs in that of another, once their pictures are laid over each other."""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from vclcli.inference.search.knn import Vectors
from vclcli.media.gaps import Span
from vclcli.tasks.dedupe.bars import Box
from vclcli.tasks.dedupe.geometry import COMPARED_SIZE, Geometry, resample
from vclcli.tasks.dedupe.signature import Signature, Times

_Time = TypeVar("_Time", float, Times)

# Time is counted in steps, so that a slide show is compared over longer stretches than a film.
GAP_STEPS = 4  # Motion is the difference between frames that are this far apart.
WINDOW_STEPS = 100
_MIN_STEP_SECONDS = 0.04
_NOISE = 0.5  # Re-encoding alone can cause a difference of this many grey levels.
MIN_MOTION_ENERGY = 0.5

_SPEED_FACTORS = 1.025 ** np.arange(-8, 9)
_SHIFTS = np.arange(-60, 61, dtype=np.int32)
_MIN_WINDOW_SHARE = 0.4
_OVERLAP_BONUS = 0.03  # Among lines that score about equally, this favours the longest overlap.
_MIN_RUNNER_UP_STEPS = 12
_TINY = 1e-6


class Line(NamedTuple):
    """The map `second = offset + slope * first` between the times of two videos, in seconds."""

    slope: float
    offset: float

    def to_second(self, time: _Time) -> _Time:
        """Returns the time at which the second video shows what the first shows at this one."""
        return self.offset + self.slope * time

    def to_first(self, time: float) -> float:
        """Does the reverse of `to_second`."""
        return (time - self.offset) / self.slope


class Videos(NamedTuple):
    """The signatures of two videos that are being compared."""

    first: Signature
    second: Signature

    @property
    def interval(self) -> float:
        """The time between the frames of the video that has fewer each second."""
        return max(self.first.interval, self.second.interval)

    @property
    def step(self) -> float:
        """The length of a step, in seconds."""
        return max(_MIN_STEP_SECONDS, self.interval / GAP_STEPS)

    def find_overlap(self, line: Line) -> Span:
        """Returns the time of the first video that the line maps into the second."""
        return max(0.0, line.to_first(0.0)), min(self.first.seconds, line.to_first(self.second.seconds))

    def place_window(self, time: float, within: Span) -> Span:
        """Returns the window around a time, shifted or shortened to lie within a span."""
        length = WINDOW_STEPS * self.step
        start = max(within[0], min(time - length / 2, within[1] - length))
        return start, min(start + length, within[1])


class FramePairs(NamedTuple):
    """Frames of two videos that show the same instants: their times (T,) and shared pictures (T, H, W)."""

    first_times: Times
    second_times: Times
    first: Vectors
    second: Vectors


def compute_motion(earlier: Vectors, later: Vectors, noise: float = _NOISE) -> Vectors:
    """Returns the flattened differences (T, H * W) between frames (T, H, W).

    Each is scaled to a norm near 1, so that one cut cannot outweigh all other motion. Differences below
    `noise` grey levels stay near 0.
    """
    _, height, width = earlier.shape
    differences = (later - earlier).reshape(-1, height * width)
    differences /= np.sqrt(multiply_rows(differences, differences) + noise**2 * height * width)[:, None]
    return differences


def multiply_rows(first: Vectors, second: Vectors) -> Vectors:
    """Returns the dot product (T,) of each two rows (T, D)."""
    products: Vectors = np.vecdot(first, second)
    return products


def search_line(videos: Videos, geometry: Geometry, guess: Line, time: float) -> tuple[Line, float, float]:
    """Tries the shifts and speeds near a guess, on the motion around a time of the first video.

    Returns:
        The best line, the correlation of the motion along it, and the best correlation at a distant shift.
    """
    step, (first_box, second_box) = videos.step, geometry.boxes
    start, end = videos.place_window(time, (0.0, videos.first.seconds))
    reach = float(_SHIFTS[-1]) * step
    second_start = max(0.0, guess.to_second(start) - reach)
    second_end = min(videos.second.seconds, guess.to_second(end) + reach)
    gap = GAP_STEPS * step
    times = np.arange(start, end - gap, step)
    second_times = np.arange(second_start, second_end - gap * guess.slope, step)
    shorter = min(len(times), len(second_times))
    if shorter == 0:
        return guess, 0.0, 0.0
    first = _read_motion(videos.first, first_box, times, gap)
    # A row of zeros at each end stands for the time outside the second video.
    second = np.pad(
        _read_motion(videos.second, second_box, second_times, gap * guess.slope), ((1, 1), (0, 0))
    )

    slopes = guess.slope * _SPEED_FACTORS
    unshifted = (guess.to_second(time) + np.outer(slopes, times - time) - second_start) / step + 1
    partners = (unshifted.round().astype(np.int32)[:, None] + _SHIFTS[:, None]).clip(0, len(second) - 1)
    is_inside = (partners > 0) & (partners < len(second) - 1)
    products = (first @ second.T).take(partners + np.arange(len(first)) * len(second)).sum(axis=-1)
    energies = (is_inside @ multiply_rows(first, first)) * multiply_rows(second, second)[partners].sum(
        axis=-1
    )
    scores = products / np.sqrt(energies).clip(MIN_MOTION_ENERGY)

    overlaps = is_inside.sum(axis=-1)
    eligible = np.where(overlaps >= _MIN_WINDOW_SHARE * shorter, scores, -1)
    slope, shift = np.unravel_index(np.argmax(eligible + _OVERLAP_BONUS * overlaps / shorter), scores.shape)
    is_distant = np.abs(_SHIFTS - _SHIFTS[shift]) > 2 * GAP_STEPS
    runner_up = scores[is_distant & (overlaps >= _MIN_RUNNER_UP_STEPS)].max(initial=0)
    offset = guess.to_second(time) + _SHIFTS[shift] * step - slopes[slope] * time
    return Line(float(slopes[slope]), float(offset)), float(eligible[slope, shift]), float(runner_up)


def pair_frames(videos: Videos, geometry: Geometry, line: Line, span: Span, slack: float) -> FramePairs:
    """Pairs the frames that are each other's best match, near a line through a span of the first video.

    A change of speed or of rate drops and repeats frames, so a frame may lie beside the line by one interval,
    and by `slack` seconds more.
    """
    tolerance = videos.interval + slack
    first_box, second_box = geometry.boxes
    first_times, first = _read_span(videos.first, first_box, span)
    second_span = (line.to_second(span[0]) - tolerance, line.to_second(span[1]) + tolerance)
    second_times, second = _read_span(videos.second, second_box, second_span)

    misses = np.abs(line.to_second(first_times)[:, None] - second_times)
    on_line = misses.argmin(axis=1)
    # Without their means and their contrast, the frames have no logo and no change of brightness.
    ours = (first - first.mean(axis=0)).reshape(len(first), -1)
    theirs = (second - second[on_line].mean(axis=0)).reshape(len(second), -1)
    ours /= np.linalg.norm(ours) + _TINY
    theirs /= np.linalg.norm(theirs[on_line]) + _TINY
    distances = multiply_rows(ours, ours)[:, None] + multiply_rows(theirs, theirs) - 2 * ours @ theirs.T
    costs = np.where(misses <= tolerance, distances + _TINY * misses, np.inf)
    best = costs.argmin(axis=1)
    kept = (costs.argmin(axis=0)[best] == np.arange(len(first))) & np.isfinite(costs.min(axis=1))
    return FramePairs(first_times[kept], second_times[best[kept]], first[kept], second[best[kept]])


class LineFit:
    """A weighted least-squares line through ever more pairs of times.

    Attributes:
        line: The fit so far.
    """

    _GUESS_WEIGHT = 0.05
    _MAX_UNSEEN_DRIFT = 0.3  # A speed counts as unchanged while it moves frames by less of an interval.

    def __init__(self, guess: Line, interval: float) -> None:
        self.line = self._guess = guess
        self._interval = interval
        self._moments = np.zeros((3, 3))

    def add(self, first_times: Times, second_times: Times, weights: NDArray[np.floating]) -> None:
        """Adds pairs of times (T,), and updates the line."""
        points = np.stack([np.ones(len(weights)), first_times, second_times])
        self._moments += (points * weights) @ points.T
        total = self._moments[0, 0]
        if total < _TINY:
            return
        means = self._moments[0, 1:] / total
        spread, product = self._moments[1, 1:] - total * means[0] * means
        slope = (product + self._GUESS_WEIGHT * self._guess.slope) / (spread + self._GUESS_WEIGHT)
        if (slope - 1) ** 2 * spread / total < (self._MAX_UNSEEN_DRIFT * self._interval) ** 2:
            slope = 1.0
        self.line = Line(float(slope), float(means[1] - slope * means[0]))


def _read_motion(signature: Signature, box: Box, times: Times, gap: float) -> Vectors:
    earlier, later = signature.find_frames(times), signature.find_frames(times + gap)
    frames = resample(signature.frames[earlier[0] : later[-1] + 1].astype(np.float32), box, COMPARED_SIZE)
    return compute_motion(frames[earlier - earlier[0]], frames[later - earlier[0]])


def _read_span(signature: Signature, box: Box, span: Span) -> tuple[Times, Vectors]:
    first, last = signature.find_frames(np.array(span))
    frames = signature.frames[first : last + 1].astype(np.float32)
    return signature.times[first : last + 1], resample(frames, box, COMPARED_SIZE)
