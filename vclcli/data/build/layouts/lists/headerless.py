"""Reads a list that has no header, in which each line begins with a path."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from vclcli.data.build.layouts.listing import ListRow
from vclcli.data.build.layouts.lists.cells import is_split
from vclcli.data.build.layouts.lists.names import VIDEO_NAME
from vclcli.data.build.layouts.lists.rows import parse_annotations, require_whole_name
from vclcli.media.names import VIDEO_SUFFIXES, get_suffix
from vclcli.support.errors import VclError
from vclcli.support.reporting import log
from vclcli.support.tables import Table
from vclcli.support.tables.splitting import SEPARATORS, SPACE, Row, find_separator, is_empty_row, split_rows
from vclcli.support.times import is_time, parse_time

_SNIFF_LINES = 50  # The separator is inferred from this many lines.
_MAX_TITLE_LINES = 5
_MAX_TRAILING_WORDS = 8  # At most this many words can follow the name of a folder of frames.
_NAME_THE_COLUMNS = "Add a header, or name each column in order, as in --column path,label,start,end"
_TIMES_IN_NO_UNIT = {"start": "", "end": ""}


def split_headerless(exists: Callable[[str], bool], path: Path, lines: Sequence[str], _: int) -> list[Row]:
    """Splits lines that each begin with a path, which may hold spaces, into cells.

    Args:
        exists: Returns whether a name is that of a video. It shows where a name without a suffix ends.
        path: The list, which messages name.
        lines: All its lines.
    """
    splitter = _LineSplitter(path, lines, exists)
    first = splitter.find_first_row()
    separator = splitter.find_separator(first)
    rows = (
        splitter.split_at_spaces(first) if separator == SPACE else split_rows(path, lines, first, separator)
    )
    kept = [(number, cells) for number, cells in rows if not cells[0].startswith("#") or exists(cells[0])]
    _move_times_last(kept)
    if separator == SPACE:
        _join_label_words(path, kept)
    return kept


def build_headerless_rows(table: Table) -> list[ListRow]:
    """Returns the rows of a list whose cells are path[, label][, split][, start, end]."""
    index = 0
    try:
        allow_lone_split = True
        for index in range(table.num_rows):
            require_whole_name(table.cells[index])
            by_column = _infer_columns(table.cells[index][1:], allow_lone_split=True)
            if by_column["label"] and "split" not in by_column:
                allow_lone_split = False  # Where another row says `bus`, `train` is a label too.
        rows = []
        for index, (name, *cells) in enumerate(table.cells):
            annotations = parse_annotations(_infer_columns(cells, allow_lone_split), _TIMES_IN_NO_UNIT)
            rows.append(ListRow(name, annotations, table.locate(index)))
    except ValueError as error:
        raise table.error(index, str(error)) from error
    return rows


def _infer_columns(cells: Sequence[str], allow_lone_split: bool) -> dict[str, str]:
    """Names the cells that follow the path.

    Args:
        cells: The cells after the path.
        allow_lone_split: Whether a word such as `train` is a split even if no label precedes it.

    Raises:
        ValueError: If the cells fit no such order.
    """
    remaining = list(cells)
    while remaining and not remaining[-1]:
        remaining.pop()
    columns = {}
    if _are_times(remaining[-2:]):
        columns["end"] = remaining.pop()
        columns["start"] = remaining.pop()
    if len(remaining) == 2 or (allow_lone_split and len(remaining) == 1 and is_split(remaining[0])):
        columns["split"] = remaining.pop()
    if len(remaining) > 1 or is_time(columns.get("split", "")):
        raise ValueError(f"its columns cannot be told apart. {_NAME_THE_COLUMNS}")
    columns["label"] = remaining[0] if remaining else ""
    return columns


def _are_times(cells: Sequence[str]) -> bool:
    return len(cells) == 2 and all(map(is_time, cells))


def _is_range(cells: Sequence[str]) -> bool:
    return _are_times(cells) and (parse_time(cells[0]) or 0) < (parse_time(cells[1]) or 0)


def _move_times_last(rows: list[Row]) -> None:
    """Reorders `path, start, end, label`, if every row has that order."""
    if not all(len(cells) > 3 and _is_range(cells[1:3]) for _, cells in rows):
        return
    # Three rising numbers are a class number and a range, if the first can be a class.
    if not all(cells[1].isdecimal() and _is_range(cells[2:]) for _, cells in rows):
        for _, cells in rows:
            cells[1:] = cells[3:] + cells[1:3]


def _join_label_words(path: Path, rows: list[Row]) -> None:
    """Turns the words after each name into the cells that commas would give. A label may hold spaces."""
    worded = [(number, cells) for number, cells in rows if len(cells) > 1]
    has_times = all(_is_range(cells[1:][-2:]) for _, cells in worded)
    # Lists for folders of frames give the number of frames before the label.
    are_videos = any(get_suffix(cells[0]) in VIDEO_SUFFIXES for _, cells in worded)
    has_counts = all(
        len(cells) == 3 and cells[1].isdecimal() and (cells[2].isdecimal() or not are_videos)
        for _, cells in worded
    )
    if are_videos and has_times and has_counts:
        raise VclError(
            f"{path}, line {worded[0][0]}: its two numbers could be the start and the end, or a frame count "
            "and the label. Add --column path,start,end or --column path,ignore,label."
        )
    num_times = 2 if has_times and not has_counts else 0
    splits = [cells[-num_times - 1].lower() for _, cells in worded if is_split(cells[-num_times - 1])]
    # Among many classes, a few may end in `train` or `test`.
    has_splits = len(splits) == len(worded) or (len(set(splits)) > 1 and 2 * len(splits) > len(worded))
    starts_with_split = all(len(cells) > 2 and is_split(cells[1]) for _, cells in worded)
    for number, cells in worded:
        words, times = cells[1 : len(cells) - num_times], cells[len(cells) - num_times :]
        split = [words.pop()] if has_splits and len(words) > 1 and is_split(words[-1]) else []
        if has_counts and len(words) == 2:
            del words[0]
        has_clock = len(words) > 1 and any(":" in word and is_time(word) for word in words)
        if has_clock or any(map(_are_times, pairwise(words))) or (starts_with_split and len(words) > 1):
            raise VclError(f"{path}, line {number}: its columns cannot be told apart. {_NAME_THE_COLUMNS}.")
        cells[1:] = [" ".join(words).strip('" '), *split, *times]


class _LineSplitter:
    """Finds where the rows of one list begin, and where the name on each line ends."""

    def __init__(self, path: Path, lines: Sequence[str], exists: Callable[[str], bool]) -> None:
        self.path = path
        self.lines = lines
        self.exists = exists

    def find_first_row(self) -> int:
        """Returns the index of the first line that names a video, if at most a few titles precede it."""
        top = self.lines[:_SNIFF_LINES]
        first = next((index for index, line in enumerate(top) if self._names_video(line)), 0)
        stripped = [line.strip(f" \r\n{SEPARATORS}") for line in top[:first]]
        titles = [title for title in stripped if title]
        if len(titles) > _MAX_TITLE_LINES:
            return 0
        if titles:
            log.info("%s: taken as a title, since no such video is there: %s", self.path, "; ".join(titles))
        return first

    def _names_video(self, line: str) -> bool:
        first_word = re.split(rf"[\s{SEPARATORS}]", line.strip())[0]
        if VIDEO_NAME.match(line) or "/" in first_word:
            return True
        first_cell = re.split(f"[{SEPARATORS}]", line)[0].strip(' "\r\n')
        candidates = (first_word, first_cell, self._find_folder_name(first_cell))
        return any(self.exists(name) for name in candidates if name)

    def find_separator(self, first: int) -> str:
        """Finds the separator from what follows the names, since a name may hold any character."""
        sample = []
        for line in self.lines[first : first + _SNIFF_LINES]:
            if not line.strip():
                continue
            name = VIDEO_NAME.match(line)
            tail = (line[name.end() :] if name else line).strip(" \r\n")
            if name and tail:
                sample.append(tail[0])
            elif tail and not tail.startswith("#") and not is_empty_row(tail) and not self.exists(tail):
                sample.append(tail)
        return find_separator(sample)

    def split_at_spaces(self, first: int) -> Iterator[Row]:
        """Yields the name on each line, which may hold spaces, and the words after it."""
        for number, raw in enumerate(self.lines[first:], first + 1):
            line = raw.strip()
            if not line.strip(SEPARATORS):
                continue
            match = re.match(r'"((?:[^"]|"")*)"', line) or VIDEO_NAME.match(line)
            name = match[1].replace('""', '"') if match else self._find_folder_name(line)
            words = line[match.end() if match else len(name) :].split()
            if match and words and words[0][0] in SEPARATORS:
                raise VclError(
                    f"{self.path}, line {number}: its separator is {words[0][0]!r}, but the lines above it "
                    "use spaces. Separate all cells alike."
                )
            yield number, [name.strip(), *words]

    def _find_folder_name(self, line: str) -> str:
        """Returns the longest start of a line that names a video, or else the line without its numbers."""
        word_ends = [gap.start() for gap in re.finditer(r"\s+", line)][-_MAX_TRAILING_WORDS:]
        word_ends.append(len(line))
        for end in reversed(word_ends):
            if self.exists(line[:end]):
                return line[:end]
        return re.sub(r"(?<=\S)(\s+[0-9]+){1,2}$", "", line)
