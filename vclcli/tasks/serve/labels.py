"""Keeps labels in a CSV file that `prepare` reads, and that people and other servers may change as well.

The file is the only record. Each change takes a lock, reads the file again and replaces it in one rename, so
a kill leaves either the old labels or the new ones. Columns and rows that a person added are kept.
"""

import codecs
import csv
import io
import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from vclcli.data.build.layouts.lists.cells import parse_label
from vclcli.data.build.layouts.lists.context import ListContext
from vclcli.data.build.layouts.lists.names import LIST_VOCABULARY
from vclcli.data.build.layouts.lists.rows import build_rows, require_ranges
from vclcli.support.errors import VclError, require, translate_os_errors
from vclcli.support.files import write_text
from vclcli.support.reporting import escape_control_chars
from vclcli.support.tables import ColumnChoices, Table, parse_table, read_lines
from vclcli.support.tables.header import find_layout
from vclcli.support.tables.splitting import SEPARATORS, is_empty_row
from vclcli.support.temporary import remove_stale_partials
from vclcli.tasks.serve.recordings import Recordings, Stretch

MAX_FILE_BYTES = 32 * 2**20
_HEADER = "path,start,end,label,split\r\n"
_NEEDED_COLUMNS = ("path", "start", "end", "label")
_LOCK_SECONDS = 30
_COMMENT = LIST_VOCABULARY.comment
_VOCABULARY = replace(LIST_VOCABULARY, max_bytes=MAX_FILE_BYTES, comment="")  # Comments are written back.
# A spreadsheet that expects another separator starts a new cell in the middle of a label.
_FORMULA = re.compile(rf"(^|[{SEPARATORS}])[\s\"]*[=+\-@]")


class Label(NamedTuple):
    """A stretch, and the name of its class."""

    stretch: Stretch
    name: str


class Change(NamedTuple):
    """The labels that a change has really added and removed. Swapping the two undoes it."""

    added: list[Label]
    removed: list[Label]


class _Row(NamedTuple):
    """A row's cells, and what they say about a video of the set. Other rows have no label and no split."""

    cells: list[str]
    label: Label | None = None
    split: str = ""


class _Sheet(NamedTuple):
    """The parsed file. The cells are in `rows`, and `table` gives the titles, the header and the columns."""

    lines: list[str]
    table: Table
    separator: str
    decimal_mark: str
    rows: list[_Row]


class LabelFile:
    """The labels of a set's videos. It is thread-safe. The file is created with the first label.

    Attributes:
        path: The CSV file.
    """

    def __init__(self, path: Path, recordings: Recordings) -> None:
        self.path = path
        self._recordings = recordings
        self._lock = threading.Lock()
        self._sheet: _Sheet | None = None

    @translate_os_errors
    def read(self) -> list[Label]:
        """Returns the labels of the set's videos, as the file has them now."""
        with self._lock:
            return [row.label for row in self._read_sheet().rows if row.label and row.label.name]

    @translate_os_errors
    def change(self, add: Sequence[Label] = (), remove: Sequence[Label] = ()) -> Change:
        """Removes and adds labels, and returns once the file is on the disk.

        An added label replaces those that its very stretch had before.
        """
        add = list(dict.fromkeys(map(_check_label, add)))
        try:
            with self._lock, self._build_file_lock():
                sheet = self._read_sheet()
                rows = self._apply(sheet, add, set(remove))
                if rows != sheet.rows:
                    self._write(sheet, rows)
        except Timeout:
            raise VclError(f"{self.path}: another `vcl serve` keeps it locked. Stop that one.") from None
        before, after = (dict.fromkeys(row.label for row in each) for each in (sheet.rows, rows))
        return Change(
            added=[label for label in after if label and label not in before],
            removed=[label for label in before if label and label.name and label not in after],
        )

    @translate_os_errors
    def check_writable(self) -> None:
        """Raises if no label could be saved, so that the user learns of it before the first."""
        with self._build_file_lock():
            remove_stale_partials(self.path.parent)
            self.read()

    def _build_file_lock(self) -> FileLock:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=_LOCK_SECONDS)

    def _apply(self, sheet: _Sheet, add: list[Label], remove: set[Label]) -> list[_Row]:
        """Returns the rows after a change. A row that gets another label keeps its place and its notes."""
        # `prepare` refuses a video whose rows are in two splits, so new rows follow those that are there.
        splits = {
            row.label.stretch.path: row.split for row in sheet.rows if row.label and row.split != "unused"
        }
        pending: dict[Stretch, list[Label]] = {}
        for label in add:
            pending.setdefault(label.stretch, []).append(label)
        rows = []
        for row in sheet.rows:
            if row.label and row.label.stretch in pending:
                if labels := pending[row.label.stretch]:
                    rows.append(_relabel(sheet.table, row, labels.pop(0)))
            elif row.label not in remove:
                rows.append(row)
        for label in chain.from_iterable(pending.values()):
            path = label.stretch.path
            rows.append(_build_row(sheet, label, splits.get(path, self._recordings.get(path).split)))
        return rows

    def _read_sheet(self) -> _Sheet:
        lines = read_lines(self.path, _VOCABULARY) if self.path.exists() else []
        if all(map(is_empty_row, lines)):
            lines = [_HEADER]
        if self._sheet is None or self._sheet.lines != lines:
            self._sheet = self._parse(lines)
        return self._sheet

    def _parse(self, lines: list[str]) -> _Sheet:
        table = parse_table(self.path, lines, _VOCABULARY, ColumnChoices())
        columns = [table.columns.get(meaning) for meaning in _NEEDED_COLUMNS]
        if table.format_name or not all(column and column.unit in ("", "s") for column in columns):
            raise VclError(
                f"{self.path}: labels need a header with the columns path, start, end and label, and times "
                "in seconds. Add those, or give another file as --labels."
            )
        rows = [_Row(cells) for cells in table.cells]
        indices = [index for index, cells in enumerate(table.cells) if not cells[0].startswith(_COMMENT)]
        without_comments = replace(
            table,
            cells=[table.cells[index] for index in indices],
            row_numbers=[table.row_numbers[index] for index in indices],
        )
        listed_rows = require_ranges(build_rows(without_comments, ListContext()))
        for index, listed in zip(indices, listed_rows, strict=True):
            if recording := self._recordings.find_listed(listed):
                said = listed.annotations
                stretch = recording.cut(said.start, said.end)
                if stretch.start < stretch.end:
                    rows[index] = _Row(table.cells[index], Label(stretch, said.label), said.split)
        separator = find_layout(lines, _VOCABULARY, ColumnChoices()).separator
        # A spreadsheet that writes 1,5 would take a new row's 32.456 for thousands, and 3.5 for a date.
        times = without_comments.texts("start") + without_comments.texts("end")
        decimal_mark = "," if any("," in time for time in times) else "."
        return _Sheet(lines, table, separator if separator in SEPARATORS else ",", decimal_mark, rows)

    def _write(self, sheet: _Sheet, rows: list[_Row]) -> None:
        buffer = io.StringIO()
        buffer.writelines(f"{title}\r\n" for title in sheet.table.titles)
        csv.writer(buffer, delimiter=sheet.separator).writerows(
            [sheet.table.header, *(r.cells for r in rows)]
        )
        text = buffer.getvalue()
        mark = "" if text.isascii() else codecs.BOM_UTF8.decode()  # Excel needs it to recognise UTF-8.
        if len((mark + text).encode()) > MAX_FILE_BYTES:
            raise VclError(f"{self.path}: it is full, at {MAX_FILE_BYTES:,} bytes. Give another as --labels.")
        write_text(self.path, mark + text)
        self._sheet = sheet._replace(lines=list(io.StringIO(text, newline="")), rows=rows)


def _check_label(label: Label) -> Label:
    """Returns a label as `prepare` will read it, and refuses one that would not get there unchanged."""
    path, name = label.stretch.path, parse_label(label.name)
    require(bool(name), "The label is empty. Type the name of a class.")
    require(name == escape_control_chars(name), "A label cannot hold control characters. Type it again.")
    require(
        not _FORMULA.search(name),
        f"A spreadsheet would run the label '{name}' as a formula. Leave out its =, +, - or @.",
    )
    require(
        path == escape_control_chars(path).strip(),
        f"{escape_control_chars(path)}: a CSV file cannot hold this name. Rename the video to label it.",
    )
    return Label(label.stretch, name)


def _build_row(sheet: _Sheet, label: Label, split: str) -> _Row:
    path, *times = label.stretch
    start, end = (str(time).replace(".", sheet.decimal_mark) for time in times)
    values = {"path": path, "start": start, "end": end, "label": label.name, "split": split}
    cells = [""] * len(sheet.table.header)
    for meaning, column in sheet.table.columns.items():
        cells[column.position] = values.get(meaning, "")
    return _Row(cells, label, split)


def _relabel(table: Table, row: _Row, label: Label) -> _Row:
    cells = list(row.cells)
    cells[table.columns["label"].position] = label.name
    return _Row(cells, label, row.split)
