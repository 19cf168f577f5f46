"""Recognises and parses ELAN's export "Tab-delimited Text", which may also be saved as CSV.

By default it has no header, and each row is [tier][, participant], times, value[, file]. With a column for
each tier, it has a header, and each row is times, values[, file]. The times are the begin, the end and the
duration, each in every format that was ticked. Lines that start with `#` name the files.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

from vclcli.data.build.layouts.lists.context import ListContext
from vclcli.data.build.layouts.lists.elan import TierAnnotation
from vclcli.data.build.layouts.lists.names import VIDEO_NAME
from vclcli.media.names import VIDEO_SUFFIXES, get_suffix
from vclcli.support.errors import VclError
from vclcli.support.tables.splitting import SPACE, find_separator, is_empty_row, split_line
from vclcli.support.times import is_time, parse_time

_SAMPLE_LINES = 200
_MAX_TITLE_LINES = 5
_FILE_LINE = re.compile(r'"?#(.{1,999}?\.\w{1,9})(?: -- (?:offset: (-?[0-9]+))?.*)?"?[\t,;]*')
# The words before the dash depend on the language of ELAN's menus.
_TIME_HEADING = re.compile(r".+(?: - |time +)(hh:mm:ss\.ms|ss\.msec|msec|PAL.*|NTSC.*)", re.IGNORECASE)
_TIME_CODE = re.compile(r"([0-9]+:){3}[0-9]+")
_END_HEADING = re.compile(r"end", re.IGNORECASE)
_DURATION_HEADING = re.compile(r"dur|dauer", re.IGNORECASE)
_TOLERANCE_SECONDS = 0.002


class _Layout(NamedTuple):
    """Where a row has its cells.

    Attributes:
        start: The position of the begin time.
        end: The position of the end time, in the same format.
        unit: The unit of both.
        tier: The position of the tier's name, if the rows have it.
        values: The position of each value, with the name of its tier if the header gives that.
        is_duration: Whether `end` is the duration, because the end time was left out.
    """

    start: int
    end: int
    unit: str
    tier: int | None
    values: dict[int, str]
    is_duration: bool = False


def parse_elan_text(path: Path, lines: Sequence[str], context: ListContext) -> list[TierAnnotation] | None:
    """Returns the annotations of an export, or None if the lines are no export of ELAN."""
    if context.choices.header:
        return None
    top = [(index, line) for index, line in enumerate(lines[:_SAMPLE_LINES]) if _is_row(line)]
    for place, (index, line) in enumerate(top[:_MAX_TITLE_LINES]):
        below = [line for _, line in top[place:]]
        separator = "\t" if "\t" in line else find_separator(below)
        rows = [_split(line, separator) for line in below]
        if separator == SPACE or len(rows[0]) < 3:
            continue  # It is a title.
        if any(VIDEO_NAME.match(cell) for row in rows for cell in row):
            break
        if layout := _find_layout_from_header(rows[0]):
            return list(_parse_rows(path, lines, index + 1, separator, layout))
        if any(map(is_time, rows[0])) and (layout := _find_layout_from_rows(path, rows, lines, context)):
            return list(_parse_rows(path, lines, index, separator, layout))
        break
    if lines and " -- offset: " in lines[0]:
        raise VclError(
            f"{path}: its times cannot be found. Export it from ELAN with the begin and end times."
        )
    return None


def _is_row(line: str) -> bool:
    return (
        not is_empty_row(line)
        and not line.startswith(("# ", '"#'))
        and not _FILE_LINE.fullmatch(line.strip())
    )


def _split(line: str, separator: str) -> list[str]:
    """Splits a row, and drops the empty cells at its end. Between tabs, ELAN leaves a lone quotation mark."""
    has_lone_quote = line.count('"') % 2
    cells = (
        [cell.strip() for cell in line.split(separator)] if has_lone_quote else split_line(line, separator)
    )
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_eaf(cell: str) -> bool:
    return get_suffix(cell) == ".eaf"


def _find_layout_from_header(header: list[str]) -> _Layout | None:
    times = {place: match for place, text in enumerate(header) if (match := _TIME_HEADING.fullmatch(text))}
    formats = {place: match[1].lower() for place, match in times.items()}
    readable = [name for name in formats.values() if name.endswith(("ms", "msec"))]
    alike = [place for place, name in formats.items() if name in readable[:1]]
    if len(alike) < 2:
        return None
    alike.sort(
        key=lambda place: [bool(word.match(header[place])) for word in (_DURATION_HEADING, _END_HEADING)]
    )
    start, end = alike[:2]
    values = {place: heading for place, heading in enumerate(header) if place not in times}
    tier = next((place for place, heading in values.items() if heading.lower() == "tier"), None)
    if tier is not None:  # Someone gave a header to the default layout.
        values = {max(times) + 1: ""}
    unit = "ms" if readable[0] == "msec" else "s"
    return _Layout(start, end, unit, tier, values, is_duration=bool(_DURATION_HEADING.match(header[end])))


def _find_layout_from_rows(
    path: Path, rows: list[list[str]], lines: Sequence[str], context: ListContext
) -> _Layout | None:
    """Finds the times among the cells of an export without a header."""
    width = median_high(map(len, rows))
    columns = [[row[place] for row in rows if len(row) >= width] for place in range(width)]
    formats = [_find_time_format(column) for column in columns]
    start = next((place for place, name in enumerate(formats) if name), width)
    # Each format is written once for the begin time, and then once for the end time.
    end = next((place for place in range(start + 1, width) if formats[place] == formats[start]), width)
    period = end - start
    value = end + period
    if (
        start > 2
        or end == width
        or value > width
        or not all(formats[start:value])
        or formats[start] == "time code"
    ):
        return None
    if any(context.exists(cell) for column in columns[: max(start, 1)] for cell in set(column) - {""}):
        return None
    unit = "ms" if formats[start] == "whole" else "s"
    has_durations = value + period <= width and _are_durations(columns[start : value + 1 : period], unit)
    is_certain = (
        period > 1
        or has_durations
        or (start == 2 and not any(columns[1]))
        or bool(_FILE_LINE.fullmatch(lines[0].strip()))
        or any(_is_eaf(row[-1]) for row in rows)
    )
    # Without any of those, the rows could be a plain list of videos that are missing, in whole seconds.
    is_likely = context.exists(path.stem) and (unit == "s" or start > 0)
    if not is_certain and not is_likely:
        return None
    return _Layout(start, end, unit, 0 if start else None, {value + period * has_durations: ""})


def _find_time_format(column: list[str]) -> str:
    """Returns how most cells of a column write a time, or an empty string. The others are reported later."""
    if all(map(_TIME_CODE.fullmatch, column)):
        return "time code"
    times = list(filter(is_time, column))
    if 2 * len(times) < len(column):
        return ""
    if any(":" in cell for cell in times):
        return "clock"
    return "whole" if all(cell.isdecimal() for cell in times) else "seconds"


def _are_durations(columns: list[list[str]], unit: str) -> bool:
    """Returns whether the third of three columns is mostly the second less the first."""
    rows = [row for row in zip(*columns, strict=True) if all(map(is_time, row))]
    times = [[parse_time(cell, unit) or 0 for cell in row] for row in rows]
    num_equal = sum(abs(end - start - duration) < _TOLERANCE_SECONDS for start, end, duration in times)
    return 2 * num_equal > len(times)


def _parse_rows(
    path: Path, lines: Sequence[str], first_row: int, separator: str, layout: _Layout
) -> Iterator[TierAnnotation]:
    video, is_linked = "", False
    for index, line in enumerate(lines):
        location = f"{path}, line {index + 1}"
        file_line = _FILE_LINE.fullmatch(line.strip())
        if not file_line:
            if index >= first_row and _is_row(line):
                cells = _split(line, separator)
                files = [cell for cell in cells if _is_eaf(cell)]
                name = video or (_get_eaf_stem(files[0]) if files else "")
                yield from _parse_row(
                    ["" if cell in files else cell for cell in cells], layout, name, location
                )
                is_linked = False
        elif _is_eaf(file_line[1]):
            video = _get_eaf_stem(file_line[1])
        elif get_suffix(file_line[1]) in VIDEO_SUFFIXES and not is_linked:  # The first video counts.
            if int(file_line[2] or 0):
                raise VclError(
                    f"{location}: the video has an offset, and the export does not say whether its times "
                    "include it. Give the .eaf file in its place."
                )
            video, is_linked = file_line[1], True


def _get_eaf_stem(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2][: -len(".eaf")]


def _parse_row(cells: list[str], layout: _Layout, video: str, location: str) -> Iterator[TierAnnotation]:
    cells = cells + [""] * (max(layout.start, layout.end, layout.tier or 0, *layout.values) + 1 - len(cells))
    try:
        start = parse_time(cells[layout.start], layout.unit, "begin time")
        end = parse_time(cells[layout.end], layout.unit, "end time")
    except ValueError as error:
        raise VclError(f"{location}: {error}.") from error
    if start is None or end is None:
        raise VclError(f"{location}: it lacks a time. Fill it in, or delete the row.")
    if layout.is_duration:
        end += start
    if end < start:
        raise VclError(f"{location}: the end is before the begin. Export it with its begin and end times.")
    for place, heading in layout.values.items():
        tier = heading if layout.tier is None else cells[layout.tier]
        # In a column for each tier, an empty cell is no annotation.
        if cells[place] or layout.tier is not None:
            yield TierAnnotation(video, tier, start, end, cells[place], location)
