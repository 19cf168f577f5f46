"""Lays out the rows of a comparison as a table, and writes it as CSV, Markdown or LaTeX."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import pandas as pd

from vclcli.data.store.manifest import write_table
from vclcli.support.files import write_text
from vclcli.support.reporting import escape_control_chars
from vclcli.tasks.compare.rows import ComparedRow

TABLE_SUFFIXES = (".csv", ".md", ".tex")
_MARKDOWN_PUNCTUATION = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def list_measures(rows: Sequence[ComparedRow]) -> list[str]:
    """Returns the measures to show. `raw` or `whitened` is left out where it only repeats every row's own."""
    measures = list(dict.fromkeys(measure for row in rows for measure in row.scores))
    shown = []
    for measure in measures:
        kind, _, recall = measure.partition(" ")
        is_repeat = kind in ("raw", "whitened") and all(
            row.scores.get(measure) == row.scores.get(recall) for row in rows
        )
        if not is_repeat:
            shown.append(measure)
    return shown


def format_cells(row: ComparedRow, measures: Sequence[str]) -> dict[str, str]:
    """Returns a row's cells by heading, with each interval in brackets."""
    cells = {"#": str(row.rank), "run": row.name, "seeds": str(len(row.seeds) or "")}
    cells |= {measure: str(row.scores.get(measure, "")) for measure in measures}
    cells["seed std"] = "" if row.seed_std is None else f"{row.seed_std:.1f}"
    cells["ties with"] = format_ranks(row.ties)
    return cells


def format_ranks(ranks: Sequence[int]) -> str:
    """Returns rising numbers with their runs joined, such as "1-4, 6"."""
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(ranks), lambda each: each[1] - each[0])]
    return ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def write_comparison(path: Path, rows: Sequence[ComparedRow]) -> None:
    """Writes the rows, best first, in the format that the path's suffix names."""
    rows = sorted(rows, key=lambda row: row.rank)
    suffix = path.suffix.lower()
    if suffix == ".csv":
        _write_csv(path, rows)
        return
    measures = list_measures(rows)
    table = pd.DataFrame([format_cells(row, measures) for row in rows]).map(escape_control_chars)
    table = table.loc[:, (table != "").any()]
    write_text(path, _format_markdown(table) if suffix == ".md" else _format_latex(table))


def _write_csv(path: Path, rows: Sequence[ComparedRow]) -> None:
    """Gives each number a cell of its own. Ties are set apart by spaces, since "1-4" would become a date."""
    measures = list(dict.fromkeys(measure for row in rows for measure in row.scores))
    headings = [f"{measure}{part}" for measure in measures for part in ("", " low", " high")]
    lines = []
    for row in rows:
        cells: list[object] = [row.rank, row.name, len(row.seeds)]
        for score in (row.scores.get(measure) for measure in measures):
            cells += [score.value, score.low, score.high] if score else [None] * 3
        lines.append([*cells, row.seed_std, " ".join(map(str, row.ties))])
    write_table(path, ["rank", "run", "seeds", *headings, "seed std", "ties with"], lines)


def _format_markdown(table: pd.DataFrame) -> str:
    lines = [list(table.columns), ["---"] * len(table.columns)]
    lines += table.map(lambda cell: _MARKDOWN_PUNCTUATION.sub(r"\\\g<0>", cell)).to_numpy().tolist()
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _format_latex(table: pd.DataFrame) -> str:
    """Returns a `tabular`, whose rules need the package booktabs."""
    columns = "".join("l" if heading in ("run", "ties with") else "r" for heading in table.columns)
    return table.to_latex(index=False, escape=True, column_format=columns)
