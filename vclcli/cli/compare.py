from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import vclcli
from vclcli.cli import output
from vclcli.cli.options import Device, Json, paths_from
from vclcli.support.report import clock

if TYPE_CHECKING:
    from vclcli.tasks.comparison.compare import ComparedRun


def compare(
    runs: Annotated[
        list[str] | None, typer.Argument(help="Runs, or - for stdin.", show_default="all in the workspace")
    ] = None,
    data: Annotated[Path | None, Option(help="Labelled data.", show_default="the first run's")] = None,
    k: Annotated[list[int] | None, Option(help="Recall at these ranks.", show_default="1 5 10 20")] = None,
    recall: Annotated[bool, Option(help="Measure recall on the test videos, if there are any.")] = True,
    out: Annotated[
        Path | None, Option(help="The curves: PNG, SVG or PDF.", show_default="in the workspace")
    ] = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Set runs side by side in one table, and draw their curves."""
    rows = vclcli.compare(
        paths_from(runs or []), data, k=k or (1, 5, 10, 20), recall=recall, out=out, device=device
    )
    if json:
        for row in rows:
            output.as_json(row)
        return
    table = [_cells(row) for row in rows]
    heading = [name for name in table[0] if any(cells[name] for cells in table)]
    align = "".join("<" if name in ("run", "recipe", "notes") else ">" for name in heading)
    output.table(heading, ([cells[name] for name in heading] for cells in table), align)
    output.line(f"The curves are in {output.shortened(rows[0].curves)}")


def _cells(row: "ComparedRun") -> dict[str, str]:
    def figure(value: float | None, digits: int) -> str:
        return "" if value is None else f"{value:,.{digits}f}"

    notes = ["collapsed"] * row.collapsed + ["unfinished"] * (not row.finished)
    return {
        "run": row.name,
        "recipe": "" if row.name.startswith(row.recipe) else row.recipe,
        **{f"R@{k}": figure(value, 1) for k, value in (row.recall or {}).items()},
        **{f"untrained R@{k}": figure(value, 1) for k, value in list((row.untrained or {}).items())[:1]},
        "NN": figure(row.neighbour_score, 0),
        "rank": figure(row.effective_rank, 0),
        "spread": figure(row.feature_spread, 2),
        "loss": figure(row.loss, 2),
        "steps": figure(row.steps, 0),
        "time": clock(row.seconds),
        "clips/s": figure(row.clips_per_second, 0),
        "notes": " ".join(notes + [f"{key}={value}" for key, value in row.settings.items()]),
    }
