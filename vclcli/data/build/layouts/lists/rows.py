"""Turns the rows of a table, whose columns are placed, into the rows of a list."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from vclcli.data.build.layouts.listing import Annotations, ListRow
from vclcli.data.build.layouts.lists.cells import parse_captions, parse_label, parse_split
from vclcli.data.build.layouts.lists.context import ListContext
from vclcli.media.names import VIDEO_SUFFIXES, get_suffix
from vclcli.support.errors import VclError
from vclcli.support.reporting import format_truncated_list, log, pluralize
from vclcli.support.tables import Table
from vclcli.support.times import parse_time

_GROUPED_BY_POINTS = re.compile(r"0|[1-9][0-9]{0,2}(\.[0-9]{3})*")
_STRICT = ListContext()

# Takes a row as its columns give it, and its index in the table. It returns the rows that this stands for.
Expand = Callable[[ListRow, int], Iterable[ListRow]]


def build_rows(table: Table, context: ListContext, expand: Expand = lambda row, _: [row]) -> list[ListRow]:
    """Returns the rows of a list. Their time ranges are not checked.

    Args:
        table: The table. If no column names the videos, it is about one video.
        context: The user's flags and the videos.
        expand: Reads what a tool packs into a row. Its ValueError gives a cause and the fix.
    """
    name_column = next((meaning for meaning in ("path", "youtube_id") if meaning in table.columns), "")
    described_video = "" if name_column or not table.cells else context.find_described_video(table.path)
    units = _find_time_units(table, context)
    rows: list[ListRow] = []
    for index, texts in enumerate(table.cells):
        cells = {meaning: texts[column.position] for meaning, column in table.columns.items()}
        try:
            name = cells.get(name_column, described_video)
            if not name:
                raise ValueError(f"it has no {name_column}. Fill it in, or delete the row")
            if name_column == "path" and table.columns["path"].position == 0:
                require_whole_name([name, cells.get("label", "")])
            annotations = parse_annotations(cells, units)
            row = ListRow(name, annotations, table.locate(index), is_youtube_id=name_column == "youtube_id")
            if context.extra_columns:
                row.extras = {name: cells[name] for name in context.extra_columns if name in cells}
            for part in expand(row, index):
                if part.annotations.time_unit == "frame":
                    _convert_frames(part.annotations, context.frame_rate or _parse_rate(cells.get("fps", "")))
                rows.append(part)
        except ValueError as error:
            context.reject_row(table.error(index, str(error)))
    return rows


def parse_annotations(cells: Mapping[str, str], units: Mapping[str, str]) -> Annotations:
    """Parses a row's cells, which are given by their meanings, as are the `units` of its times.

    Raises:
        ValueError: If the split or a time is not valid. The message gives the cause and the fix.
    """
    times = {meaning: parse_time(cells.get(meaning, ""), unit, meaning) for meaning, unit in units.items()}
    start, end, duration = times.get("start"), times.get("end"), times.get("duration")
    if duration is not None and end is not None:
        start = end - duration
        if start < 0:
            raise ValueError("its duration is longer than the time up to its end. Correct one of them")
    elif duration is not None and start is not None:
        end = start + duration
    elif duration is not None and "start" in times:
        raise ValueError("it has a duration, but no start. Fill that in")
    time_unit = "s" if any(units.values()) else ""
    return Annotations(
        label=parse_label(cells.get("label", "")),
        split=parse_split(cells.get("split", "")),
        group=cells.get("group", ""),
        start=start,
        end=end,
        time_unit="frame" if "frame" in units.values() else time_unit,
        captions=parse_captions(cells.get("caption", "")),
    )


def with_range(row: ListRow, label: str, start: float | None, end: float | None, unit: str = "s") -> ListRow:
    """Returns a copy of a row that gives a label to a time range, in seconds or in frames."""
    annotations = replace(row.annotations, label=parse_label(label), start=start, end=end, time_unit=unit)
    return replace(row, annotations=annotations)


def require_whole_name(cells: list[str]) -> None:
    """Refuses a row whose video name holds the separator and was typed without quotes."""
    if get_suffix(cells[0]) in VIDEO_SUFFIXES:
        return
    if any(get_suffix(cell) in VIDEO_SUFFIXES for cell in cells[1:]):
        raise ValueError(
            "the video's name is not the first cell, or holds the separator. "
            "Put quotes round the name, or add a header"
        )


def require_ranges(rows: list[ListRow], context: ListContext = _STRICT) -> list[ListRow]:
    """Returns the rows of a list that a person typed, and refuses one whose time range is empty."""
    for row in rows:
        if _has_empty_range(row):
            start, end = row.annotations.start or 0, row.annotations.end
            unit = "frames" if row.annotations.time_unit == "frame" else "s"
            problem = f"the end ({end:g} {unit}) is not after the start ({start:g} {unit})"
            context.reject_row(VclError(f"{row.location}: {problem}. Correct the times."))
    return [row for row in rows if not _has_empty_range(row)]


def accept_tool_rows(rows: list[ListRow]) -> list[ListRow]:
    """Returns the rows of a published list or an export, without the few whose time range is empty."""
    empty = [row.location for row in rows if _has_empty_range(row)]
    if empty:
        count = pluralize(len(empty), "time range")
        log.warning("Left out %s with no length (%s).", count, format_truncated_list(empty))
    return [replace(row, is_from_tool=True) for row in rows if not _has_empty_range(row)]


def add_file_name_aliases(rows: list[ListRow]) -> list[ListRow]:
    """Lets paths from an annotator's machine match by file name alone, unless two of them share it."""
    file_names = {row.name: row.name.partition("?")[0].replace("\\", "/").rpartition("/")[2] for row in rows}
    counts = Counter(file_names.values())
    return [
        replace(row, alias=file_names[row.name]) if counts[file_names[row.name]] == 1 else row for row in rows
    ]


def _has_empty_range(row: ListRow) -> bool:
    return row.annotations.end is not None and row.annotations.end <= (row.annotations.start or 0)


def _find_time_units(table: Table, context: ListContext) -> dict[str, str]:
    """Returns the unit of each column that gives the time ranges."""
    meanings: list[str] = [meaning for meaning in ("start", "end") if meaning in table.columns]
    chosen = {choice.meaning for choice in context.choices.named}
    if len(meanings) == 2 and "duration" in chosen and "end" not in chosen:
        meanings.pop()
    if len(meanings) == 1 and "duration" in table.columns:  # Otherwise it is the length of the video.
        meanings.append("duration")
    columns = {meaning: table.columns[meaning] for meaning in meanings}
    # A column that names no unit has that of the start or the end. A duration's says nothing about those.
    stated = [column.unit for meaning, column in columns.items() if column.unit and meaning != "duration"]
    default = stated[0] if stated else "frame" if context.frame_rate else ""
    units = {meaning: column.unit or default for meaning, column in columns.items()}
    used = set(units.values())
    if len(used) > 1 and ("frame" in used or ("" in used and "s" not in used)):
        headings = " and ".join(f"'{column.heading}'" for column in columns.values())
        unit = "frame" if "frame" in used else "s"
        flags = [
            table.format_flag(f"{meaning}_{unit}", column)
            for meaning, column in columns.items()
            if not column.unit
        ]
        fix = f"Give the unit, as in {flags[0]}" if flags else "Convert one of them"
        raise VclError(
            f"{table.path}: {headings} must both be in frames, or each name a unit of time. {fix}."
        )
    for meaning, unit in units.items():
        if unit in ("ms", "frame"):
            _refuse_thousands_points(table, meaning)
    return units


def _refuse_thousands_points(table: Table, meaning: str) -> None:
    """Refuses a column of small units that has `1.500` in it, and no number that rules out 1500."""
    texts = table.texts(meaning)
    if all(_GROUPED_BY_POINTS.fullmatch(text) for text in texts if text):
        for index, text in enumerate(texts):
            if "." in text:
                raise table.error(
                    index, f"the point in '{text}' could mark thousands or decimals. Write whole numbers"
                )


def _parse_rate(text: str) -> float | None:
    numerator, _, denominator = text.replace(",", ".").partition("/")
    try:
        rate = float(numerator) / float(denominator or 1) if text else None
    except (ValueError, ZeroDivisionError):
        rate = 0
    if rate is not None and not 0 < rate < float("inf"):
        raise ValueError(f"the fps is '{text[:40]}'. Write the frames per second")
    return rate


def _convert_frames(annotations: Annotations, rate: float | None) -> None:
    """Turns frames into seconds if the rate is known. Otherwise that waits until the video is decoded."""
    if rate:
        annotations.convert_frames(lambda frame: frame / rate)
