"""Divides stretches of a video into equal slots, and chooses the frame that stands for each."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from vclcli.media.gaps import Span

_EPSILON_SECONDS = 1e-6  # A frame that rounding left just after a time is on display at that time.


def divide_into_slots(spans: Iterable[Span], count: int) -> list[Span]:
    """Returns `count` slots of equal length for each span, in order."""
    return [
        (start + (end - start) * index / count, start + (end - start) * (index + 1) / count)
        for start, end in spans
        for index in range(count)
    ]


def find_centre_frame(times: Sequence[float], slot: Span) -> int:
    """Returns the number of the frame on display at a slot's centre, given the frames' rising times."""
    return max(0, bisect_right(times, sum(slot) / 2 + _EPSILON_SECONDS) - 1)


def find_nearest_in_slot(times: Sequence[float], slot: Span) -> int | None:
    """Returns the index of the time that is nearest to a slot's centre, or None if none lies in the slot."""
    first, stop = (bisect_left(times, edge - _EPSILON_SECONDS) for edge in slot)
    centre = sum(slot) / 2
    return min(range(first, stop), key=lambda index: abs(times[index] - centre), default=None)
