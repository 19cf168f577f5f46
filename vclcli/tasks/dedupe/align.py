"""Decides whether two videos show the same footage, by aligning their signatures in space and in time.

Appearance is not enough, because a fixed camera gives the same background all day. The same things must also
move at the same times.
"""

from typing import NamedTuple

import numpy as np

from vclcli.inference.search.knn import Vectors, l2_normalize
from vclcli.media.gaps import Span
from vclcli.tasks.dedupe.coincidence import rules_out_coincidence
from vclcli.tasks.dedupe.extent import Extent, follow_match
from vclcli.tasks.dedupe.geometry import (
    Geometry,
    keep_edges,
    refine_geometry,
    search_geometry,
)
from vclcli.tasks.dedupe.stills import compare_stills
from vclcli.tasks.dedupe.timing import (
    GAP_STEPS,
    WINDOW_STEPS,
    FramePairs,
    Line,
    Videos,
    compute_motion,
    pair_frames,
    search_line,
)

# Most candidates are wrong, and the cheap early steps drop those that score below these.
_MIN_PICTURE_CORRELATION = 0.35
_MIN_LINE_CORRELATION = 0.5

_NUM_FRAMES = 13
_SEARCH_STEPS = 20  # Geometry is searched within this many steps of a candidate, whose speed is rough.
_REFINEMENT_STEPS = 40
_EDGE_WEIGHT = 1.5
_SLACK_SECONDS = 0.025

# The shared footage must cover this fraction of the shorter video, or else this many seconds.
_MIN_SHARED_FRACTION = 0.5
_SUFFICIENT_SECONDS = 10.0
_WHOLE_FRACTION = 0.95
_MIN_HEADROOM = 0.01


class Alignment(NamedTuple):
    """Footage that two videos share.

    Attributes:
        geometry: The map between their pictures.
        line: The map between their times.
        span: The footage's start and end in the first video.
        score: The correlation of their motion, which is 1 if it is the same. It is 0 if the likeness proved
            to be a coincidence.
        time: A time of the first video, around which they match.
    """

    geometry: Geometry
    line: Line
    span: Span
    score: float
    time: float

    @property
    def second_span(self) -> Span:
        """The footage's start and end in the second video."""
        return max(0.0, self.line.to_second(self.span[0])), self.line.to_second(self.span[1])

    @property
    def seconds(self) -> float:
        """The footage's length in the first video."""
        return self.span[1] - self.span[0]


def align(videos: Videos, guess: Line, time: float) -> Alignment | None:
    """Checks a guess at how two videos line up, around a time of the first. It returns None for no match."""
    first, second = videos
    if (first.is_still and second.is_still) or min(len(first.times), len(second.times)) <= GAP_STEPS:
        geometry, similarity = compare_stills(videos)
        line = Line(1.0, 0.0)
        return Alignment(geometry, line, videos.find_overlap(line), similarity, 0.0) if similarity else None

    frames = _read_frames(videos, guess, time, _SEARCH_STEPS)
    geometry, correlation = search_geometry(*map(_draw_motion_and_edges, frames))
    if correlation < _MIN_PICTURE_CORRELATION:
        return None
    geometry = refine_geometry(geometry, *frames, _draw_motion_and_edges)
    line, correlation, runner_up = search_line(videos, geometry, guess, time)
    if correlation < _MIN_LINE_CORRELATION:
        return None
    time = float(np.clip(time, *videos.find_overlap(line)))
    geometry = _refine_around(videos, geometry, line, time)

    extent = follow_match(videos, geometry, line, time)
    # The guess may have come from a stretch in which too little happens to tell a copy from a coincidence.
    if abs(extent.liveliest - time) > WINDOW_STEPS * videos.step:
        time = extent.liveliest
        geometry = _refine_around(videos, geometry, extent.line, time)
        _, correlation, runner_up = search_line(videos, geometry, extent.line, time)
    fraction = _measure_shared_fraction(videos, extent)
    is_copy = fraction > 0 and rules_out_coincidence(
        pair_matching_frames(videos, geometry, extent.line, extent.span, time),
        videos.interval,
        uniqueness=(correlation - runner_up) / max(1 - runner_up, _MIN_HEADROOM),
        is_partial=fraction < _WHOLE_FRACTION,
    )
    score = min(1.0, extent.score) if is_copy else 0.0
    return Alignment(geometry, extent.line, extent.span, score, float(np.clip(time, *extent.span)))


def pair_matching_frames(
    videos: Videos, geometry: Geometry, line: Line, span: Span, time: float
) -> FramePairs:
    """Returns the frames that show the same instants, in a window around a time of a shared span."""
    return pair_frames(videos, geometry, line, videos.place_window(time, span), _SLACK_SECONDS)


def _refine_around(videos: Videos, geometry: Geometry, line: Line, time: float) -> Geometry:
    frames = _read_frames(videos, line, time, _REFINEMENT_STEPS)
    return refine_geometry(geometry, *frames, _draw_motion_and_edges)


def _read_frames(videos: Videos, line: Line, time: float, steps: int) -> tuple[Vectors, Vectors]:
    """Returns corresponding frames (T, SIZE, SIZE) of each video, within some steps of a time."""
    reach = steps * videos.step
    start, end = np.clip([time - reach, time + reach], *videos.find_overlap(line)).tolist()
    times = np.linspace(start, end, _NUM_FRAMES)
    return videos.first.read(times), videos.second.read(line.to_second(times))


def _draw_motion_and_edges(frames: Vectors) -> Vectors:
    """Returns the pictures by which two videos are laid over each other, given frames (T, N, N) of one."""
    edges = _EDGE_WEIGHT * l2_normalize(keep_edges(frames[::GAP_STEPS]).reshape(-1, frames[0].size))
    return np.concatenate([compute_motion(frames[:-1], frames[1:]), edges]).reshape(-1, *frames.shape[1:])


def _measure_shared_fraction(videos: Videos, extent: Extent) -> float:
    """Returns the fraction of the shorter video that is shared, or 0 if too little is."""
    seconds = extent.span[1] - extent.span[0]
    second_seconds = seconds * extent.line.slope
    fraction = max(seconds / videos.first.seconds, second_seconds / videos.second.seconds)
    is_long = max(seconds, second_seconds) >= _SUFFICIENT_SECONDS - videos.interval
    return fraction if is_long or fraction >= _MIN_SHARED_FRACTION else 0.0
