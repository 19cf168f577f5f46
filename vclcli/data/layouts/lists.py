"""Reads a list of videos: a table with a header, or lines that begin with a path."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import dropwhile, islice
from pathlib import Path

from vclcli.data.layouts.cells import name_cells, tags_from_cells
from vclcli.data.layouts.listing import Row
from vclcli.media.names import VIDEO_SUFFIXES, suffix
from vclcli.support.errors import VclError
from vclcli.support.files import read_text
from vclcli.support.report import log

MAX_LIST_BYTES = 256 * 2**20
MAX_LINE = 16_384
_LINES_LOOKED_AT = 50
_SEPARATORS = ",;\t|"
_COLUMNS = {
    name: column
    for column, names in {
        "path": "path file filename filepath video videopath videofile videoname",
        "youtube_id": "youtubeid",
        "label": "label class classname category",
        "split": "split subset set",
        "start": "start timestart starttime startseconds",
        "end": "end timeend endtime endseconds",
        "group": "group",
        "caption": "caption captions",
    }.items()
    for name in names.split()
}
_VIDEO_NAME = re.compile(
    rf"(.*(?:{'|'.join(map(re.escape, sorted(VIDEO_SUFFIXES)))}))(?=[\"\s{_SEPARATORS}]|$)\"?",
    re.IGNORECASE,
)


def read_list(path: Path, exists: Callable[[str], bool] = lambda _: False) -> list[Row]:
    """`exists` settles where a name ends when it has no video suffix."""
    text = read_text(path, MAX_LIST_BYTES)
    if "\0" in text:
        raise VclError(f"{path}: it is not a text file. Save the list as CSV, in UTF-8.")
    lines = list(io.StringIO(text, newline=""))
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE:
            raise VclError(
                f"{path}, line {number}: it is over {MAX_LINE:,} characters. Put one video a line."
            )
    header = _find_header(lines)
    reader = _Reader(path, lines, exists)
    try:
        return list(reader.table(*header) if header else reader.plain())
    except csv.Error as error:
        cause = f"a quotation mark is out of place ({error}). Close it, or double it"
        raise VclError(f"{path}, line {reader.line}: {cause}.") from error
    except ValueError as error:
        raise VclError(f"{path}, line {reader.line}: {error}.") from error


def _column(cell: str) -> str:
    if re.search(r"[0-9/\\]", cell):  # `video_1` is a row's cell
        return ""
    return _COLUMNS.get(re.sub(r"\(.*?\)|[^a-z]", "", cell.lower()), "")


def _find_header(lines: list[str]) -> tuple[int, str, list[str]] | None:
    """The line, separator and columns of the best header near the top. Titles may stand above it."""
    best, most = None, 0
    filled = ((number, line) for number, line in enumerate(lines) if line.strip(f" \r\n{_SEPARATORS}"))
    for number, line in islice(filled, _LINES_LOOKED_AT):
        if _VIDEO_NAME.match(line):
            break
        for separator in _SEPARATORS + " ":
            cells = line.split(None if separator == " " else separator)
            columns = list(map(_column, cells))
            known = sum(map(bool, columns))
            if {"path", "youtube_id"} & {*columns} and known > most and (separator != " " or all(columns)):
                best, most = (number, separator, columns), known
    return best


class _Reader:
    def __init__(self, path: Path, lines: list[str], exists: Callable[[str], bool]) -> None:
        self.path, self.lines, self.exists = path, lines, exists
        self.line = 0

    def table(self, header: int, separator: str, columns: list[str]) -> Iterator[Row]:
        self.line = header + 1
        for column, count in Counter(filter(None, columns)).items():
            if count > 1:
                raise ValueError(f"{count} columns could be the {column}. Rename all but one")
        key = "path" if "path" in columns else "youtube_id"
        for cells in self._split(header + 1, separator):
            if columns[0] == "path" and len(cells) > len(columns):
                cells = _rejoin_name(cells, separator)
            cells = [cell.strip() for cell in cells]
            if any(cells[len(columns) :]):
                raise ValueError(
                    "it has more cells than the header. Put quotes round a cell with a separator"
                )
            named = dict(zip(columns, cells, strict=False))
            if list(map(_column, cells)) == columns or cells[0].startswith("# "):
                continue  # the header again, where two lists were joined, or a comment
            if not named.get(key):
                raise ValueError(f"it has no {key}. Fill it in, or delete the row")
            yield Row(named[key], tags_from_cells(named), self.path, self.line, key == "youtube_id")

    def plain(self) -> Iterator[Row]:
        first = self._first_row()
        separator = self._separator(first)
        rows = self._spaced(first) if separator == " " else self._split(first, separator)
        read, lone_split = [], True
        for cells in rows:
            name, *rest = (cell.strip() for cell in _rejoin_name(cells, separator))
            if not name.startswith("#") or self.exists(name):
                read.append((self.line, name, rest))
                named = name_cells(rest)
                lone_split &= "split" in named or not named["label"]  # beside `bus`, `train` is a label
        for self.line, name, rest in read:
            yield Row(name, tags_from_cells(name_cells(rest, lone_split)), self.path, self.line)

    def _first_row(self) -> int:
        """Skip titles, which can be told from rows when the rows have video suffixes."""
        top = list(enumerate(self.lines[:_LINES_LOOKED_AT]))
        rows = dropwhile(lambda item: not self._names_video(item[1]), top)
        first = next(rows, (0, ""))[0]
        titles = [title for _, line in top[:first] if (title := line.strip(f" \r\n{_SEPARATORS}"))]
        if 0 < len(titles) <= 5:
            log.info("%s: taken as a title, since no such video is there: %s", self.path, "; ".join(titles))
        return first if len(titles) <= 5 else 0

    def _names_video(self, line: str) -> bool:
        name = re.split(rf"[\s{_SEPARATORS}]", line.strip())[0]
        cell = re.split(f"[{_SEPARATORS}]", line)[0].strip(' "\r\n')
        names = filter(None, (name, cell, self._folder_name(cell)))
        return bool(_VIDEO_NAME.match(line)) or "/" in name or any(map(self.exists, names))

    def _separator(self, first: int) -> str:
        votes: Counter[str] = Counter()
        for line in filter(str.strip, self.lines[first : first + _LINES_LOOKED_AT]):
            name = _VIDEO_NAME.match(line)
            rest = (line[name.end() :] if name else line).strip(" \r\n")
            if name and rest:
                votes[rest[0] if rest[0] in _SEPARATORS else " "] += 1
            elif rest and not self.exists(rest):
                votes[next((mark for mark in rest if mark in _SEPARATORS), " ")] += 1
        return max(votes, key=votes.__getitem__, default=" ")

    def _split(self, first: int, separator: str) -> Iterator[list[str]]:
        lines = (line.strip() if separator == " " else line for line in self.lines[first:])
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        self.line = first + 1
        for cells in reader:
            if any(map(str.strip, cells)):
                yield cells
            self.line = first + reader.line_num + 1

    def _spaced(self, first: int) -> Iterator[list[str]]:
        """Lines of `path`, `path label` or `folder frame-count label`. Names and labels may hold spaces."""
        for number, raw in enumerate(self.lines[first:], first + 1):
            self.line, line = number, raw.strip()
            if not line.strip(_SEPARATORS):
                continue
            quoted = re.match(r'"((?:[^"]|"")*)"', line)
            named = quoted or _VIDEO_NAME.match(line)
            name = named[1].replace('""', '"') if named else self._folder_name(line)
            words = line[named.end() if named else len(name) :].split()
            counted = len(words) == 2 and all(map(str.isdigit, words))
            yield [name, words[1] if counted else " ".join(words).strip('"')]

    def _folder_name(self, line: str) -> str:
        ends = [len(line), *(gap.start() for gap in reversed(list(re.finditer(r"\s+", line))[-8:]))]
        guess = re.sub(r"(\s+[0-9]+){1,2}$", "", line)
        return next((line[:end] for end in ends if self.exists(line[:end])), guess)


def _rejoin_name(cells: list[str], separator: str) -> list[str]:
    """Mend a video's name that holds the separator and was typed without quotes."""
    last = next((at for at, cell in enumerate(cells) if suffix(cell.strip()) in VIDEO_SUFFIXES), 0)
    return [separator.join(cells[: last + 1]), *cells[last + 1 :]]
