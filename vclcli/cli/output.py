"""Prints results to stdout, on rank 0 only. Users' text is never read as markup."""

import dataclasses
import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from vclcli.support.errors import wrap_os_error
from vclcli.support.machine import get_rank_info
from vclcli.support.reporting import escape_control_chars

_GUTTER = "  "


def print_line(text: str = "") -> None:
    """Prints one line, with any control characters escaped."""
    _write(escape_control_chars(text))


def print_json(value: Any) -> None:
    """Prints a dataclass or a mapping as one line of JSON."""
    fields = value if isinstance(value, Mapping) else dataclasses.asdict(value)
    _write(json.dumps(fields, default=os.fspath))


def print_table(heading: Sequence[str] | None, rows: Iterable[Sequence[object]], align: str) -> None:
    """Prints plain columns, which never wrap or cut a path.

    Args:
        heading: The columns' titles, or None for a table without any.
        rows: The cells of each row.
        align: One character for each column: `<` aligns it to the left, and `>` to the right.
    """
    if heading:
        rows = [heading, *rows]
    table = [[escape_control_chars(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = []
        for cell, width, alignment in zip(row, widths, align, strict=True):
            padding = " " * (width - cell_len(cell))
            cells.append(cell + padding if alignment == "<" else padding + cell)
        _write(_GUTTER.join(cells).rstrip())


def print_recall_table(
    recall: Mapping[int, float], untrained: Mapping[int, float], further_rows: Sequence[list[str]] = ()
) -> None:
    """Prints recall at each k, in percent, for the untrained baseline and for the trained model."""
    heading = ["", *(f"R@{k}" for k in recall)]
    rows = [
        ["untrained", *(f"{value:.1f}" for value in untrained.values())],
        ["trained", *(f"{value:.1f}" for value in recall.values())],
        *further_rows,
    ]
    print_table(heading, rows, "<" + ">" * len(recall))


def format_path(path: str | os.PathLike[str]) -> str:
    """Returns a path relative to the current folder if it lies inside it, and otherwise unchanged."""
    return os.fspath(path).removeprefix(os.path.join(os.getcwd(), ""))


def _write(text: str) -> None:
    if get_rank_info().rank:
        return
    try:
        print(text, flush=True)
    except OSError as error:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # The reader, such as `head`, has all that it wants.
            sys.exit(0)
        raise wrap_os_error(error, "The standard output") from error
