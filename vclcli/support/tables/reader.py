"""Reads a table from a text file or from the records of a JSON file."""

import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from vclcli.support.errors import VclError
from vclcli.support.files import read_own_text, read_text
from vclcli.support.tables.choices import ColumnChoices
from vclcli.support.tables.header import find_layout
from vclcli.support.tables.placing import place_columns
from vclcli.support.tables.splitting import SEPARATORS, SPACE, Row, split_line, split_rows
from vclcli.support.tables.table import Table
from vclcli.support.tables.vocabulary import Vocabulary

MAX_COLUMNS = 1000

_SHARED_CELLS = 16_384
_NO_CHOICES = ColumnChoices()
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "vertical bars", SPACE: "spaces"}


def read_table(path: Path, vocabulary: Vocabulary, choices: ColumnChoices = _NO_CHOICES) -> Table:
    """Reads a table as a person, a spreadsheet or a tool saved it, and places its columns.

    Args:
        path: The file. It may have any usual separator, encoding and line end, titles and empty rows.
        vocabulary: The kind of table.
        choices: What the user said about its columns.

    Returns:
        The table. If it has no header and there are no choices, no column is placed.

    Raises:
        VclError: If the file cannot be read, or its rows do not fit its header.
    """
    return parse_table(path, read_lines(path, vocabulary), vocabulary, choices)


def parse_table(path: Path, lines: Sequence[str], vocabulary: Vocabulary, choices: ColumnChoices) -> Table:
    """Does what `read_table` does, with the lines that `read_lines` returned."""
    layout = find_layout(lines, vocabulary, choices)
    table = Table(path, list(choices.header or layout.header), [], [], layout.titles, flag=choices.flag)
    if table.header or choices or layout.first_row == len(lines):
        rows: Iterable[Row] = split_rows(
            path, lines, layout.first_row, layout.separator, strip=not vocabulary.is_ours
        )
    else:
        rows = vocabulary.split_headerless(path, lines, layout.first_row)
    # Half the cells of a long table repeat a recent one, and then need no string of their own.
    share = lru_cache(_SHARED_CELLS)(str)
    for number, cells in rows:
        is_comment = vocabulary.comment and cells[0].startswith(vocabulary.comment)
        is_comment = is_comment and not _SPREADSHEET_ERROR.fullmatch(cells[0])
        if not is_comment and cells != layout.header:  # The header comes again where two files were joined.
            table.row_numbers.append(number)
            cells[:] = map(share, cells)
            table.cells.append(cells)
    if choices and not table.header:
        table.header = [""] * max(map(len, table.cells), default=0)
    if table.header:
        _fit_rows_to_header(table, layout.separator)
        place_columns(table, vocabulary, choices)
    return table


def table_from_records(
    path: Path,
    records: Sequence[Mapping[str, object]],
    vocabulary: Vocabulary,
    choices: ColumnChoices = _NO_CHOICES,
) -> Table:
    """Makes a table of the objects of a JSON file, with their keys as its headings, and places its columns.

    A value that is a list or an object stays JSON in its cell, as it does when a tool exports it to CSV.
    """
    header = list(dict.fromkeys(key for record in records for key in record))
    _check_width(path, header)
    cells = [[_format_value(record.get(key)) for key in header] for record in records]
    table = Table(path, header, list(range(1, len(cells) + 1)), cells, row_word="item", flag=choices.flag)
    place_columns(table, vocabulary, choices)
    return table


def _format_value(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else json.dumps(value)


def read_lines(path: Path, vocabulary: Vocabulary) -> list[str]:
    """Returns the lines of a table's file, with their line ends."""
    if vocabulary.is_ours:
        text = read_own_text(path, vocabulary.max_bytes)
    else:
        text = read_text(path, vocabulary.max_bytes)
        if "\0" in text:
            raise VclError(f"{path}: it is not a text file. Save it as CSV, in UTF-8.")
    return list(io.StringIO(text, newline=""))


def _check_width(path: Path, header: list[str]) -> None:
    if len(header) > MAX_COLUMNS:
        raise VclError(f"{path}: it has over {MAX_COLUMNS:,} columns. Keep only those that vcl needs.")


def _fit_rows_to_header(table: Table, separator: str) -> None:
    """Gives every row a cell for each heading, and refuses a row that was not split as the header was."""
    _check_width(table.path, table.header)
    width = len(table.header)
    for row, cells in enumerate(table.cells):
        if len(cells) == width:
            continue
        if any(cells[width:]):
            raise table.error(
                row, "it has more cells than the header. Put quotes round a cell with a separator"
            )
        for other in SEPARATORS if len(cells) == 1 else ():
            if other != separator and len(split_line(cells[0], other)) == width:
                raise table.error(
                    row,
                    f"its separator is {other!r}, but the header's is {separator!r}. "
                    f"Separate all cells with {_SEPARATOR_NAMES[separator]}",
                )
        cells[:] = cells[:width] + [""] * (width - len(cells))
