"""The `vcl compare` command."""

from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import vclcli
from vclcli.cli import output
from vclcli.cli.options import DeviceOption, JsonOption, OverwriteOption, expand_stdin_paths
from vclcli.support.reporting import format_duration, format_truncated_list, pluralize

if TYPE_CHECKING:
    from vclcli.tasks.compare.compare import ComparedRun
    from vclcli.tasks.compare.rows import ComparedRow

_TEXT_COLUMNS = ("run", "recipe", "notes", "ties with")
_LEGEND = {
    "R@k": "% of test videos whose k nearest training videos include their class",
    "brackets": "the 95% interval, from resampled groups of videos and the seeds' spread",
    "linear": "top-1 of a logistic regression on each video's raw vector",
    "raw": "without standardising and whitening, as papers score it",
    "whitened": "standardised and whitened on the training videos",
    "untrained": "the same network with its initial weights",
    "kNN accuracy": "% of training videos whose nearest neighbour has their class",
    "effective rank": "the number of feature dimensions in use",
    "feature std": "1 if the features are spread evenly, 0 if they have collapsed",
}


def compare(
    runs: Annotated[
        list[str] | None,
        Argument(
            help="The folders of the runs or the experiments. Give - to read their paths from stdin.",
            show_default="all in the workspace",
        ),
    ] = None,
    data: Annotated[
        Path | None,
        Option(help="The labelled, prepared set on which to measure recall.", show_default="the first run's"),
    ] = None,
    k: Annotated[
        list[int] | None,
        Option(help="Measure recall among this many nearest neighbours.", show_default="1 5 10 20"),
    ] = None,
    recall: Annotated[bool, Option(help="Score the runs on the test videos, if there are any.")] = True,
    linear: Annotated[bool, Option(help="Also score a linear probe of each run.")] = True,
    histogram: Annotated[
        bool, Option("--histogram", help="Add a row for a histogram of motion, which learns nothing.")
    ] = False,
    table: Annotated[
        list[Path] | None,
        Option(metavar="FILE...", help="Also write the scores to these .csv, .md or .tex files."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="The PNG, SVG or PDF file for the training curves.", show_default="in the workspace"),
    ] = None,
    against: Annotated[
        str | None,
        Option(
            metavar="steps|minutes",
            help="What to plot the curves against.",
            show_default="minutes if any run was limited by them",
        ),
    ] = None,
    device: DeviceOption = "auto",
    overwrite: OverwriteOption = False,
    json: JsonOption = False,
) -> None:
    """Compare the scores and settings of runs, and plot their training curves.

    Runs that differ only in their seed form one row. Each score has an interval, and rows that cannot be told
    apart are marked as ties.
    """
    compared = vclcli.compare(
        expand_stdin_paths(runs or []),
        data,
        k=k or (1, 5, 10, 20),
        recall=recall,
        linear=linear,
        histogram=histogram,
        table=table or (),
        out=out,
        against=against,
        device=device,
        overwrite=overwrite,
    )
    if json:
        for run in compared:
            output.print_json(run)
        return

    _print_comparison(compared)
    for path in table or []:
        output.print_line(f"The table is in {output.format_path(path)}")
    output.print_line(f"The curves are in {output.format_path(compared[0].curves)}")


def _print_comparison(compared: "list[ComparedRun]") -> None:
    """Prints several narrow tables, so that each fits a terminal of 80 columns."""
    rows = {run.row.rank: run.row for run in compared}
    runs_by_row = [[run for run in compared if run.row.rank == rank] for rank in sorted(rows)]
    if compared[0].baseline:
        rows[compared[0].baseline.rank] = compared[0].baseline
    if any(row.scores for row in rows.values()):
        _print_scores([rows[rank] for rank in sorted(rows)])
    if any(run.feature_spread is not None for run in compared):
        _print_legend(*_print_table([_format_health(runs) for runs in runs_by_row]))
    _print_table([_format_training(runs) for runs in runs_by_row])
    output.print_line()
    differing = [(f"  {runs[0].row.name}", _format_settings(runs)) for runs in runs_by_row]
    if any(settings for _, settings in differing):
        output.print_line("They differ in these settings:")
        output.print_table(None, [line for line in differing if line[1]], "<<")


def _print_scores(rows: "list[ComparedRow]") -> None:
    from vclcli.tasks.compare.tables import format_cells, list_measures

    measures = list_measures(rows)
    recalls = [measure for measure in measures if measure.startswith("R@")]
    others = [measure for measure in measures if measure not in recalls]
    cells = [format_cells(row, measures) for row in rows]

    def print_columns(*headings: str) -> None:
        _print_table([{heading: row[heading] for heading in ("#", "run", *headings)} for row in cells])

    print_columns(*recalls)
    _print_legend("R@k", "brackets")
    print_columns(*others)
    _print_legend(*(measure.partition(" ")[0] for measure in others))
    scored = [row for row in rows if row.scores]
    if len(scored) > 1 or len(scored[0].seeds) > 1:
        print_columns("seeds", "seed std", "ties with")
        if len(scored) > 1:
            output.print_line(f"  ties with: the rows that cannot be told from it by {recalls[0]}")
            output.print_line(_describe_best(scored, recalls[0]))
            if any(len(row.seeds) == 1 for row in scored):
                output.print_line("One seed cannot show how much a run varies. Train with --seed 0 1 2.")
        output.print_line()


def _describe_best(rows: "list[ComparedRow]", measure: str) -> str:
    best = rows[0]
    tied = [row.name for row in rows if row.rank in best.ties]
    if tied:
        return f"{best.name} leads in {measure}, but cannot be told apart from {format_truncated_list(tied)}."
    subject = best.name if all(len(row.seeds) != 1 for row in rows) else f"On these seeds, {best.name}"
    return f"{subject} beats every other row in {measure}."


def _print_table(rows: list[dict[str, str]]) -> list[str]:
    """Prints the columns that have a value in any row, and returns their headings."""
    widest = max(rows, key=len)
    headings = [heading for heading in widest if any(row.get(heading) for row in rows)]
    align = "".join("<" if heading in _TEXT_COLUMNS else ">" for heading in headings)
    output.print_table(headings, [[row.get(heading, "") for heading in headings] for row in rows], align)
    return headings


def _print_legend(*terms: str) -> None:
    for term in terms:
        if term in _LEGEND:
            output.print_line(f"  {term}: {_LEGEND[term]}")
    output.print_line()


def _format_health(runs: "list[ComparedRun]") -> dict[str, str]:
    return {
        "run": runs[0].row.name,
        "kNN accuracy": _format_mean([run.neighbour_score for run in runs], 0),
        "effective rank": _format_mean([run.effective_rank for run in runs], 0),
        "feature std": _format_mean([run.feature_spread for run in runs], 2),
    }


def _format_training(runs: "list[ComparedRun]") -> dict[str, str]:
    first = runs[0]
    notes = []
    num_collapsed = sum(run.collapsed for run in runs)
    if num_collapsed:
        notes.append("collapsed" if len(runs) == 1 else f"{num_collapsed} of {len(runs)} collapsed")
    if not first.finished:
        notes.append("unfinished")
    if first.seen_in_training:
        notes.append(f"saw {pluralize(first.seen_in_training.queries, 'test video')} in training")
    return {
        "run": first.row.name,
        "recipe": "" if first.row.name.startswith(first.recipe) else first.recipe,
        "loss": _format_mean([run.loss for run in runs], 2),
        "steps": _format_mean([run.steps for run in runs], 0),
        "time": format_duration(fmean(run.seconds for run in runs)),
        "clips/s": _format_mean([run.clips_per_second for run in runs], 0),
        "notes": ", ".join(notes),
    }


def _format_mean(values: list[float | None], decimals: int) -> str:
    known = [value for value in values if value is not None]
    return f"{fmean(known):,.{decimals}f}" if known else ""


def _format_settings(runs: "list[ComparedRun]") -> str:
    shown = {key: value for key, value in runs[0].settings.items() if key != "seed" or len(runs) == 1}
    return " ".join(f"{key}={output.format_path(str(value))}" for key, value in shown.items())
