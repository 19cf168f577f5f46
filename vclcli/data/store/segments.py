"""Decides where long videos are cut into samples."""

import math
from collections.abc import Sequence
from itertools import pairwise

from vclcli.media.gaps import NO_GAPS, Gaps, Span

LONG_VIDEO_SECONDS = 30.0
DEFAULT_SEGMENT_SECONDS = 10.0
MIN_SEGMENT_SECONDS = 0.5


def compute_cut_times(
    start: float, end: float, segment: float | None, shots: Sequence[float] = (), gaps: Gaps = NO_GAPS
) -> list[float]:
    """Returns the times strictly between `start` and `end` at which a sample other than the first begins.

    The end of a gap is always a cut. So is a shot change, unless it would leave less than
    `MIN_SEGMENT_SECONDS`. Each shot is then cut every `segment` seconds, and a remainder of less than half a
    segment joins the segment before it.

    Args:
        start: The time at which the used part of the video begins, in seconds.
        end: The time at which it ends, in seconds.
        segment: The length of a segment in seconds. With 0, no shot is cut. With None, only shots that are
            longer than `LONG_VIDEO_SECONDS` are cut, every `DEFAULT_SEGMENT_SECONDS`.
        shots: The times of the shot changes in seconds, in rising order.
        gaps: The time that has no pictures.
    """
    stretches = gaps.split(start, end)
    return [time for stretch in stretches for time in _list_segment_starts(*stretch, segment, shots)][1:]


def list_sample_spans(start: float, cuts: Sequence[float], end: float, gaps: Gaps) -> list[Span]:
    """Returns the start and the end of each sample. One runs up to the next cut, or up to a gap."""
    segments = pairwise((start, *cuts, end))
    return [span for segment in segments for span in gaps.split(*segment)] if gaps.spans else list(segments)


def list_video_spans(seconds: float, segment: float | None, gaps: Gaps) -> list[Span]:
    """Returns the start and the end of each sample of a whole video that lasts `seconds`, without shots."""
    return list_sample_spans(0.0, compute_cut_times(0.0, seconds, segment, gaps=gaps), seconds, gaps)


def _list_segment_starts(
    start: float, end: float, segment: float | None, shots: Sequence[float]
) -> list[float]:
    shot_starts = [start]
    for time in shots:
        if shot_starts[-1] + MIN_SEGMENT_SECONDS <= time <= end - MIN_SEGMENT_SECONDS:
            shot_starts.append(time)
    segment_starts = []
    for shot_start, shot_end in pairwise([*shot_starts, end]):
        seconds = shot_end - shot_start
        length = segment
        if length is None:
            length = DEFAULT_SEGMENT_SECONDS if seconds > LONG_VIDEO_SECONDS else 0.0
        count = max(1, math.floor(seconds / length + 0.5)) if length else 1
        segment_starts += [round(shot_start + index * length, 3) for index in range(count)]
    return segment_starts
