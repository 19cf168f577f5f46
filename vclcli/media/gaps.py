"""Finds the gaps of a video: the time over which its clock jumps, and which therefore has no pictures."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, pairwise
from statistics import median_low

from vclcli.media.facts import UnreadableVideoError

Span = tuple[float, float]  # It holds a start and an end, in seconds.

# A gap lasts longer than this, and longer than _MIN_GAP_INTERVALS of the frame intervals beside it. The
# second condition keeps a time-lapse or a slide show whole.
_MIN_GAP_SECONDS = 10.0
_MIN_GAP_INTERVALS = 30
_NUM_NEIGHBOURS = 7
# A screen recorder writes no frame while nothing moves, so its pauses are of all lengths. A pause of up to
# _MAX_PAUSE_SECONDS is therefore no gap if others lie within as many seconds of it, and one of them is short.
_MIN_PAUSE_SECONDS = 0.5
_MAX_PAUSE_SECONDS = 60.0
_MIN_PAUSES = 3
# However slow a video is, no picture lasts longer than this.
_MAX_PICTURE_SECONDS = 900.0
_EPSILON_SECONDS = 1e-6  # A picture time that rounding left just before a gap lies after it.


class Gaps:
    """The gaps of one video. It converts between the source's time and picture time, which skips them.

    Attributes:
        spans: The start and the end of each gap in the source's time, in rising order.
    """

    def __init__(self, spans: Iterable[Sequence[float]] = ()) -> None:
        self.spans: list[Span] = [(start, end) for start, end in spans]
        self._ends = [end for _, end in self.spans]
        self._skipped = [0.0, *accumulate(end - start for start, end in self.spans)]
        self._picture_times = [start - self._skipped[index] for index, (start, _) in enumerate(self.spans)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Gaps) and self.spans == other.spans

    def __hash__(self) -> int:
        return hash(tuple(self.spans))

    def to_picture_time(self, time: float) -> float:
        """Returns how many seconds have pictures up to a time of the source."""
        index = bisect_right(self._ends, time)
        if index < len(self.spans):
            time = min(time, self.spans[index][0])
        return time - self._skipped[index]

    def to_source_time(self, picture_time: float) -> float:
        """Returns the time of the source by which this many seconds have had pictures."""
        index = bisect_right(self._picture_times, picture_time + _EPSILON_SECONDS)
        return picture_time + self._skipped[index]

    def count_picture_seconds(self, start: float, end: float) -> float:
        """Returns how many seconds have pictures between two times of the source."""
        return self.to_picture_time(end) - self.to_picture_time(start)

    def split(self, start: float, end: float) -> list[Span]:
        """Returns the stretches that have pictures between two times of the source."""
        stretches = []
        for index in range(bisect_right(self._ends, start), len(self.spans)):
            gap_start, gap_end = self.spans[index]
            if gap_start >= end:
                break
            if gap_start > start:
                stretches.append((start, gap_start))
            start = gap_end
        return [*stretches, (start, end)] if start < end else stretches

    def keep_only(self, start: float, end: float, seconds: float) -> "Gaps":
        """Returns gaps that also hold all time outside a stretch, in a video that lasts `seconds`."""
        return Gaps(Gaps(self.split(start, end)).split(0.0, seconds))


NO_GAPS = Gaps()


def find_gaps(times: Sequence[float], seconds: float) -> Gaps:
    """Returns the gaps of a video.

    Args:
        times: The rising times of its frames, in seconds.
        seconds: The time at which its last frame ends.
    """
    if seconds <= _MIN_GAP_SECONDS:
        return NO_GAPS
    bounds = array("d", chain(times, [seconds]))
    steps = array("d", (later - earlier for earlier, later in pairwise(bounds)))
    spans = []
    for index, step in enumerate(steps):
        if step <= _MIN_GAP_SECONDS:
            continue
        # The last frame's duration is no neighbour, since files often give a nominal one.
        before = steps[max(0, index - _NUM_NEIGHBOURS) : index]
        after = steps[index + 1 : min(index + 1 + _NUM_NEIGHBOURS, len(steps) - 1)]
        interval = max((median_low(side) for side in (before, after) if side), default=step)
        if step <= min(_MIN_GAP_INTERVALS * interval, _MAX_PICTURE_SECONDS):
            continue
        start, end = bounds[index], bounds[index + 1]
        if step > _MAX_PAUSE_SECONDS or not _is_among_pauses(bounds, start, end, interval):
            spans.append((round(start + min(interval, _MIN_GAP_SECONDS), 3), round(end, 3)))
    return Gaps(spans)


def restrict_gaps(gaps: Gaps, span: Span, seconds: float) -> Gaps:
    """Returns the gaps of a source that lasts `seconds`, with all time outside a stretch added to them.

    Raises:
        UnreadableVideoError: If that leaves no time.
    """
    start, end = max(0.0, span[0]), min(span[1], seconds)
    if start >= seconds:
        raise UnreadableVideoError(
            f"it lasts {_format_seconds(seconds)}, so it has nothing at {_format_seconds(start)}; name an "
            "earlier time"
        )
    if not gaps.split(start, end):
        raise UnreadableVideoError(
            f"it has no pictures from {_format_seconds(start)} to {_format_seconds(end)}; name another time"
        )
    return gaps.keep_only(start, end, seconds)


def _format_seconds(seconds: float) -> str:
    return f"{round(seconds, 3):.12g} s"


def _is_among_pauses(times: Sequence[float], start: float, end: float, interval: float) -> bool:
    """Returns whether a pause is one of several, some of them short. `interval` is the usual step there."""
    nearby = times[
        bisect_left(times, start - _MAX_PAUSE_SECONDS) : bisect_right(times, end + _MAX_PAUSE_SECONDS)
    ]
    steps = (later - earlier for earlier, later in pairwise(nearby))
    pauses = [step for step in steps if step > max(_MIN_PAUSE_SECONDS, 2 * interval)]
    return len(pauses) >= _MIN_PAUSES and min(pauses) <= _MIN_GAP_SECONDS
