"""Reads and writes the CSV files of a prepared set, which are safe to open and to save in a spreadsheet."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vclcli.support import tables
from vclcli.support.errors import VclError
from vclcli.support.files import write_text

if TYPE_CHECKING:  # Only reading needs pandas, which takes longer to load than a few videos take to prepare.
    import pandas as pd

MAX_TABLE_BYTES = 2**31
SPLITS = ("train", "test", "val", "unused")
MANIFEST_COLUMNS = [
    "path",
    "label",
    "split",
    "frames",
    "width",
    "height",
    "seconds",
    "start",
    "end",
    "cuts",
    "entry",
    "group",
    "sound",
    "content",
]
_OPTIONAL_COLUMNS = ["content"]  # Release 0.1.0 does not write it.
_NUMBER_TYPES = {"frames": int, "width": int, "height": int, "seconds": float, "start": float, "end": float}
_RAW_BYTE = re.compile("[\udc80-\udcff]")
_MAX_NUMBER = 2**31 - 1

# This matches a cell that a spreadsheet would run as a formula, after any apostrophes that it starts with.
# A plain number is safe, even if it is negative.
_FORMULA = re.compile(r"'*(?!-?[0-9.]+\Z)[=+\-@\t\r]")


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Writes a CSV file. A cell that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(map(_escape_formula, row) for row in rows)
    write_text(path, text.getvalue())


def read_table(path: Path, columns: list[str]) -> "pd.DataFrame":
    """Reads columns of a file that `write_table` wrote, and that a spreadsheet may have saved since.

    Returns:
        A table in which every cell is a string. Its index holds the rows' line numbers.
    """
    import pandas as pd

    if not path.exists():
        raise VclError(f"{path}: it is missing, so `vcl prepare` has not finished. Run it again.")
    vocabulary = tables.Vocabulary(
        meanings=dict.fromkeys(columns, tables.Meaning("")),
        is_header=lambda meanings: 2 * len(meanings) > len(columns),
        is_row=lambda _: False,
        max_bytes=MAX_TABLE_BYTES,
        is_ours=True,
    )
    table = tables.read_table(path, vocabulary)
    cells = {}
    for column in columns:
        if column in table.columns:
            cells[column] = [_unescape_formula(cell) for cell in table.texts(column)]
        elif column in _OPTIONAL_COLUMNS:
            cells[column] = [""] * table.num_rows
        else:
            raise VclError(
                f"{path}: it has no '{column}' column. Correct it, or delete it and run `vcl prepare` again."
            )
    # The columns hold objects, since Arrow's strings refuse file names that are not UTF-8.
    return pd.DataFrame(cells, index=table.row_numbers, dtype=object)


def read_manifest(path: Path) -> "pd.DataFrame":
    """Reads and checks a manifest, which has one row for each video.

    Returns:
        A table that is indexed from 0. Its numeric columns hold numbers, `sound` holds booleans, and `cuts`
        holds rising tuples of the times in seconds that lie between `start` and `end`.
    """
    import pandas as pd

    table = read_table(path, MANIFEST_COLUMNS)
    if table.empty:
        raise VclError(f"{path}: it lists no videos. Delete it, and run `vcl prepare` again.")

    def check(is_valid: "pd.Series[bool]", column: str, expected: str) -> None:
        if not is_valid.all():
            row = int(is_valid.index[~is_valid][0])
            raise VclError(
                f"{path}, row {row}: {column} is '{table[column][row]}', but must be {expected}. Correct it."
            )

    # A label that is part of the path is a folder's name, and stays exactly as it is.
    cleaned = {label: _clean_typed_label(label) for label in set(table["label"])}
    labels = [
        label if label in source else cleaned[label]
        for source, label in zip(table["path"], table["label"], strict=True)
    ]
    table["label"] = pd.Series(labels, table.index, dtype=object)
    table["split"] = table["split"].str.strip().str.lower()
    check(table["split"].isin(SPLITS), "split", f"one of {', '.join(SPLITS)}")
    check(table["entry"].str.fullmatch("[0-9a-z]{2,64}"), "entry", "the name of a stored video")
    check(table["cuts"].str.fullmatch(r"([0-9]+(\.[0-9]+)?( +|$))*"), "cuts", "a list of seconds")
    for column, number_type in _NUMBER_TYPES.items():
        numbers = pd.to_numeric(table[column].str.replace(",", "."), errors="coerce")
        check(numbers.between(0, _MAX_NUMBER), column, "a number")
        table[column] = numbers.astype(number_type)
    check(table["end"] > table["start"], "end", "after start")
    table["sound"] = table["sound"].str.strip().str.lower()
    check(table["sound"].isin(["yes", "no", ""]), "sound", "yes or no")
    return _parse_cells(table)


def build_manifest(rows: Sequence[Mapping[str, Any]]) -> "pd.DataFrame":
    """Returns the table that `read_manifest` would give if these rows were written to a file."""
    import pandas as pd

    return _parse_cells(pd.DataFrame(rows, columns=MANIFEST_COLUMNS, dtype=object).astype(_NUMBER_TYPES))


def _parse_cells(table: "pd.DataFrame") -> "pd.DataFrame":
    table["sound"] = table["sound"] == "yes"
    table["cuts"] = [
        _parse_cuts(cuts, start, end) if cuts else ()
        for cuts, start, end in zip(table["cuts"], table["start"], table["end"], strict=True)
    ]
    return table.reset_index(drop=True)


def _clean_typed_label(cell: str) -> str:
    """Returns a label as a list gives it. Excel saves typed letters in Windows-1252, even among UTF-8."""
    text = _RAW_BYTE.sub(
        lambda byte: byte[0].encode(errors="surrogateescape").decode("cp1252", "replace"), cell
    )
    return unicodedata.normalize("NFC", text.strip())


def _parse_cuts(cell: str, start: float, end: float) -> tuple[float, ...]:
    times = {float(word) for word in cell.split()}
    return tuple(sorted(time for time in times if start < time < end))
