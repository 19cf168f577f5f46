"""Splits a text file of numbers into cells, however it was saved."""

import csv
import re
from pathlib import Path
from typing import NamedTuple, SupportsIndex

import numpy as np

from vclcli.support.errors import VclError
from vclcli.support.files import read_text
from vclcli.tasks.tracking.association.spaces import Reals

MAX_BYTES = 512 * 2**20
_MOST_TITLES = 20
_EDGES = frozenset("x y w h x1 y1 x2 y2 xmin ymin xmax ymax left top width height cx cy".split())  # noqa: SIM905
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")


class Rows(NamedTuple):
    path: Path
    header: list[str]  # in small letters and digits alone; empty if there is none
    lines: list[int]
    cells: list[list[str]]

    @property
    def width(self) -> int:
        return len(self.cells[0]) if self.cells else 0

    def error(self, row: SupportsIndex, problem: str) -> VclError:
        return VclError(f"{self.path}, line {self.lines[row]}: {problem}.")

    def texts(self, column: int) -> list[str]:
        for row, cells in enumerate(self.cells):
            if len(cells) <= column:
                raise self.error(row, f"it has only {len(cells)} cells. Complete it, or delete it")
        return [cells[column] for cells in self.cells]

    def numbers(self, *columns: int) -> Reals:
        """(rows, columns). An empty cell is NaN."""
        found = np.empty((len(self.cells), len(columns)))
        for place, column in enumerate(columns):
            for row, text in enumerate(self.texts(column)):
                try:
                    found[row, place] = float(text.replace(",", ".") or "nan")
                except ValueError:
                    raise self.error(
                        row, f"cell {column + 1} is '{text[:40]}', not a number. Correct it"
                    ) from None
        return found


def read_rows(path: Path) -> Rows:
    """Lines above the first row of numbers are titles, but for one that names the columns."""
    text = read_text(path, MAX_BYTES)
    if "\0" in text:
        raise VclError(f"{path}: it is not a text file. Save it as CSV.")
    filled = [(n, line.strip(" ")) for n, line in enumerate(text.splitlines(), 1) if line.strip(',;| \t"')]
    first = next((at for at, (_, line) in enumerate(filled[: _MOST_TITLES + 1]) if _is_row(line)), None)
    above = (_names(line) for _, line in filled[: _MOST_TITLES if first is None else first])
    header = next((names for names in above if _is_header(names)), [])
    if first is None:
        if filled and not (header and _names(filled[-1][1]) == header):
            raise VclError(f"{path}: it has no rows of boxes. See docs/track.md for the formats.")
        return Rows(path, header, [], [])
    separator = _separator(filled[first][1])
    kept = [(number, line) for number, line in filled[first:] if not line.startswith("#")]
    return Rows(path, header, [number for number, _ in kept], [_split(line, separator) for _, line in kept])


def _separator(line: str) -> str:
    plain = re.sub('"[^"]*"', "", line)
    if re.search("[0-9] +[-0-9]", plain) and not re.search("[;\t|]|, ", plain) and plain.count(" ") > 4:
        return " "  # any commas are decimal
    return next((mark for mark in ";\t|," if plain.count(mark) >= 3), " ")


def _split(line: str, separator: str) -> list[str]:
    if '"' in line:
        cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator)
    return [cell.strip() for cell in cells]


def _is_row(line: str) -> bool:
    separator = _separator(line)
    numbers = [bool(_NUMBER.fullmatch(cell)) for cell in _split(line, separator)]
    return sum(numbers) >= 4 or (separator != " " and len(numbers) > 4 and numbers[0])


def _is_header(names: list[str]) -> bool:
    return len(names) > 3 and (any("frame" in each for each in names) or len(_EDGES.intersection(names)) > 2)


def _names(line: str) -> list[str]:
    line = line.lstrip("# ")
    separator = max(",;\t|", key=line.count) if re.search("[,;\t|]", line) else " "
    return [re.sub(r"\(.*?\)|[^a-z0-9]", "", cell.lower()) for cell in _split(line, separator)]
