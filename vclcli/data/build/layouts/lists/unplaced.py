"""Deals with the columns of a list that no heading has placed, by what their cells hold."""

import re
from collections.abc import Callable
from functools import partial
from statistics import mean

from vclcli.data.build.layouts.lists.cells import is_split, parse_split
from vclcli.data.build.layouts.lists.context import ListContext
from vclcli.data.build.layouts.lists.names import TIME_UNITS, VIDEO_NAME
from vclcli.support.errors import VclError
from vclcli.support.reporting import log
from vclcli.support.tables import Column, Table, parse_heading
from vclcli.support.tables.headings import split_words
from vclcli.support.times import is_time, parse_time

_SAMPLE_ROWS = 200
_MIN_ROWS_OF_IDS = 20  # In fewer rows, every row may well have a class of its own.
_MIN_CAPTION_WORDS = 4
_MAX_SPLIT_NAMES = 5
_SAME_TIME_SECONDS = 0.1
_TIME_WORD = re.compile(
    r"(start|begin|onset|offset|stop|time|segment|range|interval)\w*|end(time|frame)?|t[0-9]?|from|to|in|out|first|last"
)
_SPLIT_WORDS = {"split", "train", "training", "test", "testing", "val", "validation"}
# These match a time or a range however it is written, such as `1m30s`, `00:00:01:12` or `[1, 2]`.
_LOOSE_TIME = re.compile(r"(?![0-9]{4}-|[0-9]{7})[\[(]*[0-9][-0-9:;.,\s\[\]()\u2013hmsec]*")
_LOOSE_RANGE = re.compile(r"[0-9]\s*[-\u2013]\s*[0-9]|^[\[(]")
_BOOLEANS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_WEAK_PATH_KEYS = ("name", "id")


def place_by_content(table: Table, context: ListContext) -> None:
    """Places the columns whose cells or neighbours leave no doubt about them."""
    if not _names_videos(table) and (videos := _find_video_column(table, context)):
        table.place("path", videos)
    for column in table.unplaced:
        if "split" not in table.columns:
            _place_split(table, column)
        if parse_heading(column.heading).stem == "offset" and column.unit in ("", *TIME_UNITS):
            _place_offset(table, column)


def check_unused_columns(table: Table, context: ListContext) -> None:
    """Refuses a list if a column that is not used could change the result, and names the others."""
    table.check_unplaced(partial(_find_possible_meanings, table, context))
    for column, meaning in table.outranked.items():
        if meaning in ("start", "end"):
            _require_same_times(table, column, meaning)
        elif meaning in ("label", "split", "group", "caption") and meaning in table.columns:
            winner, flag = table.columns[meaning].heading, table.format_flag(meaning, column)
            log.info("%s: the %s is '%s', unless you add %s.", table.path, meaning, winner, flag)


def looks_like_captions(values: list[str]) -> bool:
    """Returns whether cells are sentences that seldom repeat."""
    num_words = mean(len(value.split()) for value in values)
    return num_words >= _MIN_CAPTION_WORDS and 2 * len(set(values)) > len(values)


def looks_like_labels(values: list[str]) -> bool:
    """Returns whether cells could be classes or captions, and are neither measurements nor ids."""
    if all(map(is_time, values)) and not all((parse_time(value) or 0.0).is_integer() for value in values):
        return False
    is_id = len(values) >= _MIN_ROWS_OF_IDS and len(set(values)) == len(values)
    return looks_like_captions(values) or not is_id


def read_values(table: Table, column: Column) -> list[str]:
    """Returns the cells of a column that are not empty."""
    return [text for text in table.texts(column.position) if text]


def _holds_mostly(values: list[str], is_of_kind: Callable[[str], object]) -> bool:
    return bool(values) and 2 * sum(bool(is_of_kind(value)) for value in values) >= len(values)


def _names_videos(table: Table) -> bool:
    return "path" in table.columns or "youtube_id" in table.columns


def _find_video_column(table: Table, context: ListContext) -> Column | None:
    """Returns the column whose cells mostly name videos, or else one that is called `name` or `id`."""
    taken = {column.position for column in table.columns.values()}
    chosen = {name for choice in context.choices.named for name in choice.column.split("+")}
    free = {
        Column(position, heading or str(position + 1)): [row[position] for row in table.cells[:_SAMPLE_ROWS]]
        for position, heading in enumerate(table.header)
        if position not in taken and heading not in chosen
    }
    found = [column for column, cells in free.items() if _holds_mostly(cells, _has_video_suffix)]
    if found:
        return max(found, key=lambda column: sum(map(context.exists, free[column])))
    if "start" in table.columns and context.exists(table.path.stem):
        return None  # The list is about the video that it is named after, and its ids number its rows.
    found = [column for column, cells in free.items() if _holds_mostly(cells, context.exists)]
    if len({tuple(free[column]) for column in found}) > 1:
        raise VclError(
            f"{table.path}: the columns '{found[0].heading}' and '{found[1].heading}' could each be the "
            f"path. Choose one, as in {table.format_flag('path', found[1])}."
        )
    found += [
        column for key in _WEAK_PATH_KEYS for column in free if parse_heading(column.heading).key == key
    ]
    is_about_only_video = "start" in table.columns and context.only_video
    return next(
        (column for column in found if not is_about_only_video or context.exists(free[column][0])), None
    )


def _has_video_suffix(cell: str) -> bool:
    return bool(VIDEO_NAME.match(cell) or VIDEO_NAME.match(cell.partition("?")[0]))


def _place_split(table: Table, column: Column) -> None:
    """Places a column of splits, or one such as `is_test`, whose cells become splits."""
    values = {value.lower() for value in read_values(table, column)}
    side = _find_flagged_split(column)
    is_only_flag = side and sum(bool(_find_flagged_split(other)) for other in table.unplaced) == 1
    if is_only_flag and values <= _BOOLEANS.keys():
        other_side = "test" if parse_split(side) == "train" else "train"
        for cells in table.cells:
            if cells[column.position]:
                cells[column.position] = side if _BOOLEANS[cells[column.position].lower()] else other_side
        table.place("split", column)
    # A column that says only `train` may be a class of vehicles.
    elif all(map(is_split, values)) and len(set(map(parse_split, values))) > 1:
        table.place("split", column)


def _find_flagged_split(column: Column) -> str:
    """Returns the split that a heading such as `is_test` names, or an empty string."""
    side = parse_heading(column.heading).key.removeprefix("is")
    return side if side in ("train", "test", "val") else ""


def _place_offset(table: Table, column: Column) -> None:
    """Places an offset: the end of an event that has an onset, or the start of one that has a duration."""
    if "end" in table.columns:
        return
    if "start" not in table.columns and "duration" in table.columns:
        table.place("start", column)
    elif "start" in table.columns and parse_heading(table.columns["start"].heading).stem == "onset":
        table.place("end", column)


def _require_same_times(table: Table, column: Column, meaning: str) -> None:
    """Refuses two columns of one time that disagree, such as `start_min` and `start_sec`."""
    winner = table.columns.get(meaning)
    if winner is None or "frame" in (column.unit, winner.unit) or column.unit not in ("", *TIME_UNITS):
        return
    for texts in zip(table.texts(winner.position), table.texts(column.position), strict=True):
        if all(map(is_time, texts)):
            difference = (parse_time(texts[0], winner.unit) or 0) - (parse_time(texts[1], column.unit) or 0)
            if abs(difference) > _SAME_TIME_SECONDS:
                raise VclError(
                    f"{table.path}: the columns '{winner.heading}' and '{column.heading}' could each be the "
                    f"{meaning}, and they disagree. Join them, or add {table.format_flag('ignore', column)}."
                )


def _find_possible_meanings(table: Table, context: ListContext, column: Column) -> list[str]:
    """Returns what an unplaced column could be, among the things that the list lacks."""
    values = read_values(table, column)
    possible = _find_missing_times(table) if _looks_like_times(table, column, values) else []
    has_split_names = len(set(values)) <= _MAX_SPLIT_NAMES and any(map(is_split, values))
    if "split" not in table.columns and (has_split_names or _SPLIT_WORDS & set(split_words(column.heading))):
        possible.append("split")
    if not possible and context.wants_labels and "label" not in table.columns and looks_like_labels(values):
        possible += ["caption", "label"] if looks_like_captions(values) else ["label"]
    if not _names_videos(table) and not context.exists(table.path.stem) and not all(map(is_time, values)):
        possible.append("path")
    return [meaning for meaning in possible if meaning not in table.columns]


def _find_missing_times(table: Table) -> list[str]:
    missing = [meaning for meaning in ("start", "end") if meaning not in table.columns]
    if len(missing) == 1:
        return [] if "duration" in table.columns else [*missing, "duration"]
    return missing


def _looks_like_times(table: Table, column: Column, values: list[str]) -> bool:
    """Returns whether anything suggests that a column with these values holds times or ranges."""
    if not _holds_mostly(values, _LOOSE_TIME.fullmatch):
        return False
    if any(map(_TIME_WORD.fullmatch, split_words(column.heading))) or ":" in values[0]:
        return True
    if parse_heading(column.heading).key == "frame":  # In the plural, it is a count.
        return True
    if column.unit in TIME_UNITS and _holds_mostly(values, _LOOSE_RANGE.search):
        return True
    if "start" in table.columns or "end" in table.columns:
        return True
    neighbours = [other for other in table.unplaced if abs(other.position - column.position) == 1]
    return any(_rise_in_every_row(table, *sorted([column.position, other.position])) for other in neighbours)


def _rise_in_every_row(table: Table, first: int, second: int) -> bool:
    pairs = [pair for pair in zip(table.texts(first), table.texts(second), strict=True) if any(pair)]
    return all(is_time(a) and is_time(b) and (parse_time(a) or 0) < (parse_time(b) or 0) for a, b in pairs)
