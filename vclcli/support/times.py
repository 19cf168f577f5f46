"""Parses times and time ranges as users type them, in a cell or after a flag."""

import re

from vclcli.support.errors import UsageError, require
from vclcli.support.tables import SECONDS_PER_UNIT

TimeRange = str | tuple[float, float]
"""A stretch of a video, as text such as `"1:20-1:26"` or as its start and end in seconds."""

_TIME = re.compile(r"([0-9]{1,6}:){0,2}([0-9]{1,15}([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[01]?[0-9])?")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+")
_THOUSANDS_SPACE = re.compile(r"(?<=[0-9])\s(?=[0-9]{3}\b)")
_WHOLE_UNITS = ("ms", "us", "ns", "frame")  # In these, a comma before three digits marks thousands.
_DASH = re.compile(r"\s*[-\u2010-\u2015]\s*")  # A range that is copied from a document has a longer dash.


def is_time(text: str) -> bool:
    """Returns whether a cell is a number or a clock time."""
    return bool(_TIME.fullmatch(text))


def parse_time(text: str, unit: str = "", meaning: str = "time") -> float | None:
    """Parses a number in `unit`, or m:ss or h:mm:ss, with a decimal point or a decimal comma.

    Returns:
        Seconds, or frames if that is the unit. It is None for an empty cell.

    Raises:
        ValueError: If the cell is no time. The message calls it by its `meaning`.
    """
    if not text:
        return None
    if unit in _WHOLE_UNITS and _THOUSANDS.fullmatch(text):
        text = text.replace(",", "")
    text = _THOUSANDS_SPACE.sub("", text)
    is_clock = ":" in text
    if unit == "frame" and (is_clock or not is_time(text)):
        raise ValueError(f"the {meaning} is '{text[:40]}'. Write the number of a frame")
    if not is_time(text):
        raise ValueError(f"the {meaning} is '{text[:40]}'. Write seconds, or h:mm:ss")
    parts = [float(part) for part in reversed(text.replace(",", ".").split(":"))]
    if unit == "h" and len(parts) == 2:
        parts.insert(0, 0)  # Among hours, `1:30` is an hour and a half.
    value = sum(part * 60.0**place for place, part in enumerate(parts))
    return value if is_clock or unit == "frame" else value * SECONDS_PER_UNIT[unit or "s"]


def parse_time_range(time_range: TimeRange, flag: str = "--at") -> tuple[float, float]:
    """Returns the start and the end of a range in seconds. An error names it by its `flag`."""
    advice = "Write START-END in seconds or h:mm:ss, as in 1:20-1:26."
    try:
        ends = _DASH.split(time_range.strip()) if isinstance(time_range, str) else map(str, time_range)
        start, end = (parse_time(text) for text in ends)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{flag} {time_range}: this is no time range. {advice}") from error
    if start is None or end is None:
        raise UsageError(f"{flag} {time_range}: a range needs both its ends. {advice}")
    require(start < end, f"{flag} {time_range}: the range must end after it starts.")
    return start, end
