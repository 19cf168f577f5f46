"""Decides whether two videos show the same footage, by aligning their signatures in space and in time.

Appearance is not enough, because a fixed camera gives the same background all day. The same things must also
move at the same times. Nor is that enough, because one push-up is much like the next: the small accidents of
the motion must agree as well.
"""

from typing import NamedTuple

import numpy as np

from vclcli.inference.search.knn import Vectors, l2_normalize
from vclcli.media.gaps import Span
from vclcli.tasks.dedupe.extent import Extent, follow_match
from vclcli.tasks.dedupe.geometry import (
    COMPARED_SIZE,
    INNER,
    SAME_PICTURE,
    Geometry,
    keep_edges,
    refine_geometry,
    search_geometry,
)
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

# The details must correlate this well. A coincidence is likelier if the motion repeats, so that another shift
# scores about as well, and if only a part of each video is shared. Either raises the bar by a step.
_MIN_DETAIL = 0.76
_DETAIL_STEP = 0.08
_MIN_RELATIVE_MARGIN = 0.5
_MIN_SECONDS_TO_SEE_REPEATS = 3.0
_DETAIL_NOISE = 5.0  # A pattern of motion is noise below this variance, summed over a window's frames.

_MIN_STILL_SIMILARITY = 0.998  # Videos without motion are compared by appearance alone, and strictly.
_MIN_CROPPED_STILL_SIMILARITY = 0.995  # Pictures of different scales never agree quite as well.
_MIN_CROPPED_AREA = 0.2
_BLANK_CONTRAST = 2.0  # A frame with less contrast than this many grey levels counts as blank.
_TINY = 1e-6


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
        return _align_stills(videos)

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
    repeats = correlation - runner_up < _MIN_RELATIVE_MARGIN * (1 - runner_up)
    score = min(1.0, extent.score) if _is_copy(videos, geometry, extent, time, repeats=repeats) else 0.0
    return Alignment(geometry, extent.line, extent.span, score, float(np.clip(time, *extent.span)))


def pair_matching_frames(
    videos: Videos, geometry: Geometry, line: Line, span: Span, time: float
) -> FramePairs:
    """Returns the frames that show the same instants, in a window around a time of a shared span."""
    return pair_frames(videos, geometry, line, videos.place_window(time, span), _SLACK_SECONDS)


def _refine_around(videos: Videos, geometry: Geometry, line: Line, time: float) -> Geometry:
    return refine_geometry(
        geometry, *_read_frames(videos, line, time, _REFINEMENT_STEPS), _draw_motion_and_edges
    )


def _read_frames(videos: Videos, line: Line, time: float, steps: int) -> tuple[Vectors, Vectors]:
    """Returns corresponding frames (T, SIZE, SIZE) of each video, within some steps of a time."""
    reach = steps * videos.step
    times = np.linspace(*np.clip([time - reach, time + reach], *videos.find_overlap(line)), _NUM_FRAMES)
    return videos.first.read(times), videos.second.read(line.to_second(times))


def _draw_motion_and_edges(frames: Vectors) -> Vectors:
    """Returns the pictures by which two videos are laid over each other, given frames (T, N, N) of one."""
    edges = _EDGE_WEIGHT * l2_normalize(keep_edges(frames[::GAP_STEPS]).reshape(-1, frames[0].size))
    return np.concatenate([compute_motion(frames[:-1], frames[1:]), edges]).reshape(-1, *frames.shape[1:])


def _is_copy(videos: Videos, geometry: Geometry, extent: Extent, time: float, *, repeats: bool) -> bool:
    seconds = extent.span[1] - extent.span[0]
    second_seconds = seconds * extent.line.slope
    fraction = max(seconds / videos.first.seconds, second_seconds / videos.second.seconds)
    if (
        fraction < _MIN_SHARED_FRACTION
        and max(seconds, second_seconds) < _SUFFICIENT_SECONDS - videos.interval
    ):
        return False
    detail = _correlate_details(pair_matching_frames(videos, geometry, extent.line, extent.span, time))
    is_partial = fraction < _WHOLE_FRACTION
    may_repeat = repeats or (is_partial and seconds < _MIN_SECONDS_TO_SEE_REPEATS)
    return detail >= _MIN_DETAIL + _DETAIL_STEP * (may_repeat + is_partial)


def _correlate_details(pairs: FramePairs) -> float:
    """Returns the correlation of two videos after whitening them in time.

    A few principal components hold most of any motion, and two repetitions of it share those. Whitening gives
    every component above the noise the same weight, and only a copy shares the many small ones.
    """
    if len(pairs.first) < 2:
        return 0.0
    first, second = (
        (each - each.mean(axis=0)).reshape(len(each), -1) for each in (pairs.first, pairs.second)
    )
    gain = np.sqrt((np.linalg.norm(first) + _TINY) / (np.linalg.norm(second) + _TINY))
    first, second = first / (gain * COMPARED_SIZE), second * (gain / COMPARED_SIZE)
    variances, components = np.linalg.eigh((first @ first.T + second @ second.T) / 2)
    variances = variances.clip(0)
    covariances = np.vecdot(components.T @ first, components.T @ second)
    weights = variances / (variances + _DETAIL_NOISE) ** 2
    return float(weights @ covariances / (weights @ variances + _TINY))


def _align_stills(videos: Videos) -> Alignment | None:
    first, second = (
        each.read(np.linspace(0, each.seconds, _NUM_FRAMES)).mean(axis=0, keepdims=True) for each in videos
    )
    rough, _ = search_geometry(keep_edges(first), keep_edges(second))
    rough = refine_geometry(rough, first, second, keep_edges)
    for geometry in (SAME_PICTURE, refine_geometry(rough, first, second, lambda each: each - each.mean())):
        pictures = np.concatenate(geometry.crop(first, second))[INNER].reshape(2, -1)
        # The constant last element makes all blank pictures alike.
        blank = _BLANK_CONTRAST * COMPARED_SIZE
        vectors = np.pad(
            pictures - pictures.mean(axis=1, keepdims=True), ((0, 0), (0, 1)), constant_values=blank
        )
        similarity = float(np.vecdot(*l2_normalize(vectors)))
        is_cropped = abs(abs(geometry.x.scale * geometry.y.scale) - 1) > _MIN_CROPPED_AREA
        if similarity >= (_MIN_CROPPED_STILL_SIMILARITY if is_cropped else _MIN_STILL_SIMILARITY):
            line = Line(1.0, 0.0)
            return Alignment(geometry, line, videos.find_overlap(line), min(1.0, similarity), 0.0)
    return None
