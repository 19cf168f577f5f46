"""Follows a match forwards and backwards through two videos, for as long as they show the same footage."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from vclcli.inference.search.knn import Vectors
from vclcli.media.gaps import Span
from vclcli.tasks.dedupe.geometry import COMPARED_SIZE, Geometry, keep_edges
from vclcli.tasks.dedupe.timing import (
    GAP_STEPS,
    MIN_MOTION_ENERGY,
    WINDOW_STEPS,
    FramePairs,
    Line,
    LineFit,
    Videos,
    compute_motion,
    multiply_rows,
    pair_frames,
)

Comparisons = NDArray[np.void]

_SLACK_SECONDS = 0.08
_NOISE = 1.5  # Differences below this many grey levels count for little.
_MIN_MOTION_ERROR = 0.5  # Two motions, each of a norm up to 1, disagree only beyond this squared distance.
_MIN_EDGE_ERROR = 0.05 * COMPARED_SIZE**2
_STILL_EVIDENCE = (
    0.1  # A second in which nothing moves or disagrees counts as this much of a second that agrees.
)
_MAX_LOSS_STEPS = 75  # The match has ended once disagreement outweighs agreement by this much.
_MAX_END_LOSS_STEPS = 10  # Up to this much disagreement where a video ends, as in a fade, is overlooked.

# A comparison is of the motion from one pair of frames to a later one.
_COMPARISON = np.dtype(
    [
        *[(name, np.float64) for name in ("start", "end", "evidence")],
        *[(name, np.float32) for name in ("product", "first_energy", "second_energy")],
    ]
)


class Extent(NamedTuple):
    """How far a match reaches.

    Attributes:
        line: The map between the videos' times.
        span: The shared footage in the first video.
        score: The correlation of the motion in it.
        liveliest: The middle of the window in it that has the most motion.
    """

    line: Line
    span: Span
    score: float
    liveliest: float


def follow_match(videos: Videos, geometry: Geometry, line: Line, time: float) -> Extent:
    """Follows a match from a time of the first video. The cost is in line with the length of the match."""
    fit = LineFit(line, videos.interval)
    window = videos.place_window(time, videos.find_overlap(line))
    middle = _compare_window(videos, geometry, fit, window)
    if len(middle) == 0:
        return Extent(line, window, 0.0, time)
    later = [middle[middle["start"] >= time], *_walk(videos, geometry, fit, window[1], 1)]
    earlier = [middle[middle["start"] < time][::-1], *_walk(videos, geometry, fit, window[0], -1)]
    after, reaches_end = _drop_disagreeing_tail(np.concatenate(later), videos.step)
    before, reaches_start = _drop_disagreeing_tail(np.concatenate(earlier), videos.step)
    shared = np.concatenate([before[::-1], after])
    if len(shared) == 0:
        return Extent(line, window, 0.0, time)

    start, end = videos.find_overlap(fit.line)
    if not reaches_start:
        start = max(start, float(shared["start"].min()))
    if not reaches_end:
        end = min(end, float(shared["end"].max()) + videos.first.interval)
    norm = np.sqrt(shared["first_energy"].sum() * shared["second_energy"].sum())
    score = float(shared["product"].sum() / max(norm, MIN_MOTION_ENERGY))
    motion = uniform_filter1d(np.minimum(shared["first_energy"], shared["second_energy"]), WINDOW_STEPS)
    return Extent(fit.line, (start, end), score, float(shared["start"][motion.argmax()]))


def _walk(videos: Videos, geometry: Geometry, fit: LineFit, time: float, direction: int) -> list[Comparisons]:
    """Compares window after window from a time on, until a video or the match ends."""
    windows = []
    loss = 0.0
    gap = GAP_STEPS * videos.step
    while loss < _MAX_LOSS_STEPS * videos.step:
        start, end = videos.find_overlap(fit.line)
        if not start + videos.step < time < end - videos.step:
            break
        # The windows overlap, so that no motion between them is lost.
        near, time = time - direction * gap, time + direction * WINDOW_STEPS * videos.step
        span = (max(start, min(near, time)), min(end, max(near, time)))
        windows.append(_compare_window(videos, geometry, fit, span)[::direction])
        totals = np.cumsum(np.append(-loss, windows[-1]["evidence"]))
        loss = max(0.0, totals.max()) - totals[-1]
    return windows


def _drop_disagreeing_tail(comparisons: Comparisons, step: float) -> tuple[Comparisons, bool]:
    """Returns the comparisons up to the peak of their total evidence, and whether that is all of them."""
    totals = np.cumsum(np.append(0.0, comparisons["evidence"]))
    if totals.max() - totals[-1] <= _MAX_END_LOSS_STEPS * step:
        return comparisons, True
    return comparisons[: totals.argmax()], False


def _compare_window(videos: Videos, geometry: Geometry, fit: LineFit, span: Span) -> Comparisons:
    """Compares the motion in a span of the first video, and improves the line where it agrees."""
    pairs = pair_frames(videos, geometry, fit.line, span, _SLACK_SECONDS)
    times = pairs.first_times
    later = np.searchsorted(times, times + (GAP_STEPS - 0.5) * videos.step)
    later = later[later < len(times)]
    count = len(later)
    first, second = (
        compute_motion(each[:count], each[later], _NOISE) for each in (pairs.first, pairs.second)
    )
    comparisons = np.empty(count, _COMPARISON)
    comparisons["start"], comparisons["end"] = times[:count], times[later]
    comparisons["product"] = products = multiply_rows(first, second)
    comparisons["first_energy"] = multiply_rows(first, first)
    comparisons["second_energy"] = multiply_rows(second, second)

    looks_different = _look_different(pairs)
    disagrees = _disagree(first, second, _MIN_MOTION_ERROR) | looks_different[:count] | looks_different[later]
    agreement = np.where(disagrees, 0, products.clip(0))
    comparisons["evidence"] = np.where(disagrees, -1, agreement + _STILL_EVIDENCE) * np.diff(times)[:count]
    fit.add(times[:count], pairs.second_times[:count], agreement**2)
    return comparisons


def _look_different(pairs: FramePairs) -> NDArray[np.bool_]:
    first, second = (keep_edges(each).reshape(-1, COMPARED_SIZE**2) for each in (pairs.first, pairs.second))
    return _disagree(first, second, _MIN_EDGE_ERROR)


def _disagree(first: Vectors, second: Vectors, min_error: float) -> NDArray[np.bool_]:
    """Returns whether each two rows (T, D) correlate by less than a half, and differ by more than noise."""
    energies = multiply_rows(first, first) + multiply_rows(second, second)
    return energies - 2 * multiply_rows(first, second) > np.maximum(energies / 2, min_error)
