"""Compares runs by their scores, the health of their features, their settings and their training curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vclcli.inference.evaluation.recall import DEFAULT_KS, RecallScores, RetrievalEvaluator
from vclcli.inference.model import VideoModel
from vclcli.inference.run_lookup import format_run_names
from vclcli.inference.search.knn import check_k_values
from vclcli.support import workspace
from vclcli.support.errors import require, translate_os_errors
from vclcli.support.files import StrPath, as_path_list
from vclcli.support.outputs import check_output_files, record_output, resolve_output_file
from vclcli.support.reporting import log
from vclcli.tasks.compare.differences import diff_settings, find_confounders
from vclcli.tasks.compare.rows import HISTOGRAM_NAME, ComparedRow, RowMembers, group_seeds, score_rows
from vclcli.tasks.compare.runs import find_labelled_data, list_run_paths, open_models
from vclcli.tasks.compare.scoring import RunOutcomes, score_models, score_motion_histogram
from vclcli.tasks.compare.tables import TABLE_SUFFIXES, write_comparison
from vclcli.tasks.plots.curves import X_AXES, plot_curves
from vclcli.training.metrics import read_latest_metrics, read_metrics
from vclcli.training.monitor import is_collapsed


@dataclass(frozen=True)
class ComparedRun:
    """One run of a comparison.

    Attributes:
        name: The name of the run's folder, or its path if another run has the same name.
        run: The run's folder.
        recipe: The name of its recipe.
        finished: Whether its training reached the end.
        steps: The number of training steps taken.
        seconds: The time spent training, in seconds.
        clips_per_second: The training throughput, in clips per second.
        loss: The latest training loss. Each method has its own scale.
        feature_spread: The "feature std": the standard deviation of the normalised features, scaled so that
            it is near 1 if they are spread evenly and 0 if they have collapsed. It is None if it was not
            logged.
        effective_rank: The number of feature dimensions in use, from the entropy of the singular values. It
            is None if it was not logged.
        neighbour_score: The "kNN accuracy": the percentage of some training videos whose nearest neighbour
            has their class. It is None if the training set had no labels.
        collapsed: Whether all clips give nearly the same vector.
        recall: For each k, the percentage of test videos whose k nearest training videos include their class.
            It counts only videos that this run has never seen, and is None if none were scored.
        untrained: The same percentages for the same network with its random initial weights, or None.
        queries: The number of test videos that `recall` is of.
        seen_in_training: The scores of the test videos that this run was trained on, or None if there are
            none.
        settings: This run's values of the settings in which the runs differ.
        row: The row of the comparison that holds this run and its repeats with other seeds.
        baseline: The row of the motion histogram, or None if it was not asked for.
        curves: The picture of all the runs' training curves.
    """

    name: str
    run: Path
    recipe: str
    finished: bool
    steps: int
    seconds: float
    clips_per_second: float
    loss: float
    feature_spread: float | None
    effective_rank: float | None
    neighbour_score: float | None
    collapsed: bool
    recall: dict[int, float] | None
    untrained: dict[int, float] | None
    queries: int
    seen_in_training: RecallScores | None
    settings: dict[str, Any]
    row: ComparedRow
    baseline: ComparedRow | None
    curves: Path


@translate_os_errors
def compare(
    runs: StrPath | Sequence[StrPath] = (),
    data: StrPath | None = None,
    *,
    k: Sequence[int] = DEFAULT_KS,
    recall: bool = True,
    linear: bool = True,
    histogram: bool = False,
    table: StrPath | Sequence[StrPath] = (),
    out: StrPath | None = None,
    against: str | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> list[ComparedRun]:
    """Compares the scores and settings of runs, and plots their training curves.

    Runs that differ only in their seed share a `row`, which holds their mean scores with intervals.
    It warns if the runs are not on equal terms, such as when their backbones or training videos differ.

    Args:
        runs: The folders of up to 500 runs, or of experiments. The default is every run in the workspace,
            the oldest first.
        data: The labelled, prepared set on which to measure recall. The default is the training set of
            the first run that has one.
        k: The numbers of nearest neighbours at which to measure recall.
        recall: Whether to measure any score. Without it, no video is read.
        linear: Whether to fit a linear probe to each run's raw vectors of the training videos.
        histogram: Whether to add a row for a histogram of motion, which learns nothing.
        table: Files to write the rows to, as CSV (`.csv`), Markdown (`.md`) or LaTeX (`.tex`).
        out: The PNG, SVG or PDF file for the curves. The default is a new PNG file in the workspace.
        against: `steps` or `minutes`, for the curves. The default is minutes if any run was limited by them.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        overwrite: Whether `out` and `table` may replace a file that vcl did not write.

    Returns:
        One `ComparedRun` for each run, in order.
    """
    check_k_values(k)
    require(recall or data is None, "--data is for measuring recall. Leave out --no-recall.")
    require(against is None or against in X_AXES, f"--against {against}: give {' or '.join(X_AXES)}.")
    out_path = resolve_output_file(out, ".png", ".svg", ".pdf")
    table_paths = [resolve_output_file(path, *TABLE_SUFFIXES) for path in as_path_list(table)]
    check_output_files([out_path, *table_paths], overwrite=overwrite)
    named_runs = as_path_list(runs)
    models = open_models(list_run_paths(named_runs), device, were_named=bool(named_runs))
    names = format_run_names([model.path for model in models])

    labelled_data = find_labelled_data(data, models) if recall else None
    require(
        labelled_data is not None or not (table_paths or histogram),
        "--table and --histogram give scores, which need labelled test videos. Name such a set with --data.",
    )
    evaluator = RetrievalEvaluator(labelled_data) if labelled_data else None
    outcomes = (
        score_models(evaluator, models, k, linear=linear) if evaluator else [RunOutcomes()] * len(models)
    )
    _warn_of_confounders(models, outcomes)

    members = group_seeds(models, names, outcomes)
    curves = _draw_curves(out_path, members, against)
    if evaluator and histogram:
        members.append(
            RowMembers(HISTOGRAM_NAME, [], [score_motion_histogram(evaluator, outcomes, k, linear=linear)])
        )
    rows = score_rows(members, evaluator.bootstrap if evaluator else None, f"R@{min(k)}")
    for path in filter(None, table_paths):
        write_comparison(path, rows)
        record_output(path)

    row_of_model = {model: row for each, row in zip(members, rows, strict=True) for model in each.models}
    baseline = rows[-1] if histogram else None
    columns = zip(names, models, outcomes, diff_settings(models), strict=True)
    return [
        _describe_run(name, model, outcome, settings, row_of_model[model], baseline, curves)
        for name, model, outcome, settings in columns
    ]


def _draw_curves(named_path: Path | None, rows: list[RowMembers], against: str | None) -> Path:
    is_timed = any(model.settings.minutes for row in rows for model in row.models)
    logs = {row.name: [read_metrics(model.path.parent) for model in row.models] for row in rows}
    with workspace.reserve_output_path(named_path, "compare", ".png") as path:
        plot_curves(path, logs, against or ("minutes" if is_timed else "steps"))
    record_output(path)
    return path


def _warn_of_confounders(models: list[VideoModel], outcomes: list[RunOutcomes]) -> None:
    confounders = find_confounders(models)
    query_counts = {each.unseen.queries if each.unseen else 0 for each in outcomes}
    if len(query_counts) > 1:
        confounders.append("the test videos that they have never seen")
    if confounders:
        log.warning("These runs are not on equal terms. They differ in %s.", ", ".join(confounders))


def _describe_run(
    name: str,
    model: VideoModel,
    outcomes: RunOutcomes,
    settings: dict[str, Any],
    row: ComparedRow,
    baseline: ComparedRow | None,
    curves: Path,
) -> ComparedRun:
    unseen = outcomes.unseen
    training = model.training
    latest = read_latest_metrics(model.path.parent, training.step)
    return ComparedRun(
        name=name,
        run=model.path.parent,
        recipe=model.recipe.name,
        finished=training.finished,
        steps=training.step,
        seconds=round(training.seconds, 1),
        clips_per_second=round(training.clips_per_second, 1),
        loss=round(training.loss, 4),
        feature_spread=latest.get("feature_spread"),
        effective_rank=latest.get("effective_rank"),
        neighbour_score=latest.get("neighbour_score"),
        collapsed=is_collapsed(latest),
        recall=unseen.recall if unseen else None,
        untrained=unseen.untrained if unseen else None,
        queries=unseen.queries if unseen else 0,
        seen_in_training=outcomes.seen,
        settings=settings,
        row=row,
        baseline=baseline,
        curves=curves,
    )
