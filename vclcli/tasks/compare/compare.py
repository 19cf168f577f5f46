"""Compares runs by their recall, the health of their features, their settings and their training curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vclcli.data.store.lookup import open_data
from vclcli.data.store.prepared import PreparedData
from vclcli.inference.evaluation.recall import (
    DEFAULT_KS,
    RecallScores,
    RetrievalEvaluator,
    has_retrieval_labels,
)
from vclcli.inference.loading import open_model
from vclcli.inference.model import VideoModel
from vclcli.inference.run_lookup import format_run_names
from vclcli.inference.search.knn import check_k_values
from vclcli.support import workspace
from vclcli.support.errors import MissingPluginError, VclError, require, translate_os_errors
from vclcli.support.files import StrPath, absolute_path, as_path_list
from vclcli.support.outputs import check_output_files, record_output, resolve_output_file
from vclcli.support.reporting import log
from vclcli.tasks.compare.differences import diff_settings, find_confounders
from vclcli.tasks.plots.curves import plot_curves
from vclcli.training.device import choose_device
from vclcli.training.metrics import read_latest_metrics, read_metrics
from vclcli.training.monitor import is_collapsed

MAX_RUNS = 100

# These are a model's scores on the test videos that it has not seen, and on those that it has.
_Scores = tuple[RecallScores | None, RecallScores | None]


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
    curves: Path


@translate_os_errors
def compare(
    runs: StrPath | Sequence[StrPath] = (),
    data: StrPath | None = None,
    *,
    k: Sequence[int] = DEFAULT_KS,
    recall: bool = True,
    out: StrPath | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> list[ComparedRun]:
    """Compares the scores and settings of runs, and plots their training curves.

    It warns if the runs are not on equal terms, such as when their backbones or training videos differ.

    Args:
        runs: The folders of up to 100 runs. The default is every run in the workspace, the oldest first.
        data: The labelled, prepared set on which to measure recall. The default is the training set of
            the first run that has one.
        k: The numbers of nearest neighbours at which to measure recall.
        recall: Whether to measure recall. Without it, no video is read.
        out: The PNG, SVG or PDF file for the curves. The default is a new PNG file in the workspace.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        overwrite: Whether `out` may replace a file that vcl did not write.

    Returns:
        One `ComparedRun` for each run, in order.
    """
    check_k_values(k)
    require(recall or data is None, "--data is for measuring recall. Leave out --no-recall.")
    out_path = resolve_output_file(out, ".png", ".svg", ".pdf")
    check_output_files([out_path], overwrite=overwrite)
    named_runs = as_path_list(runs)
    models = _open_models(_list_run_paths(named_runs), device, were_named=bool(named_runs))
    names = format_run_names([model.path for model in models])

    labelled_data = _find_labelled_data(data, models) if recall else None
    all_scores = _score_models(models, labelled_data, k)
    _warn_of_confounders(models, all_scores)

    logs = {name: read_metrics(model.path.parent) for name, model in zip(names, models, strict=True)}
    with workspace.reserve_output_path(out_path, "compare", ".png") as curves:
        plot_curves(curves, logs)
    record_output(curves)

    columns = zip(names, models, all_scores, diff_settings(models), strict=True)
    return [_build_row(name, model, scores, settings, curves) for name, model, scores, settings in columns]


def _list_run_paths(named_runs: list[StrPath]) -> list[Path]:
    if named_runs:
        paths = [absolute_path(run) for run in named_runs]
    else:
        paths = list(reversed(workspace.list_newest_first(workspace.CHECKPOINT_FILE)))
    require(bool(paths), f"{workspace.home()}: no run here. Run `vcl pretrain`, or name the runs.")
    require(len(paths) <= MAX_RUNS, f"{len(paths):,} runs are over the limit of {MAX_RUNS}. Name fewer.")
    # A run counts once, even if it is named both by its folder and by its checkpoint.
    folders = [path.parent if path.name == workspace.CHECKPOINT_FILE else path for path in paths]
    return list(dict.fromkeys(folders))


def _open_models(paths: list[Path], device: str, *, were_named: bool) -> list[VideoModel]:
    """Opens the runs, and leaves out with a warning those that cannot be opened.

    A run that the user named is left out only if its method's package is missing. Any other fault is an
    error.
    """
    choose_device(device)  # A wrong device must not be reported as a fault of each run.
    models, errors = [], []
    for path in paths:
        try:
            models.append(open_model(path, device=device))
        except VclError as error:
            if were_named and not isinstance(error, MissingPluginError):
                raise
            errors.append(error)
    if not models:
        raise errors[0]
    for reason in errors:
        log.warning("Left out %s", reason)
    return models


def _find_labelled_data(named: StrPath | None, models: list[VideoModel]) -> PreparedData | None:
    if named is not None:
        return open_data(named)
    # An export and a run of `track --learn` record no set.
    training_sets = [model.training.data for model in models if model.training.data]
    if not training_sets:
        log.info("No recall, since %s records no training set. --data can name a set.", models[0].path)
        return None
    folder = Path(training_sets[0])
    if (folder / workspace.DATA_MARKER).exists():
        data = PreparedData.open(folder)
        if has_retrieval_labels(data):
            log.info("Data: %s", folder)
            return data
    log.info("No recall, since %s holds no labelled test videos. --data can name a set that does.", folder)
    return None


def _score_models(models: list[VideoModel], data: PreparedData | None, ks: Sequence[int]) -> list[_Scores]:
    if data is None:
        return [(None, None)] * len(models)
    evaluator = RetrievalEvaluator(data)
    all_scores = []
    for model, vectors in zip(models, evaluator.embed_videos(models), strict=True):
        evaluation = evaluator.build_evaluation(model)
        all_scores.append(evaluator.compute_recall_with_baseline(evaluation, vectors, ks, model.gpu))
    return all_scores


def _warn_of_confounders(models: list[VideoModel], all_scores: list[_Scores]) -> None:
    confounders = find_confounders(models)
    query_counts = {unseen.queries if unseen else 0 for unseen, _ in all_scores}
    if len(query_counts) > 1:
        confounders.append("the test videos that they have never seen")
    if confounders:
        log.warning("These runs are not on equal terms. They differ in %s.", ", ".join(confounders))


def _build_row(
    name: str, model: VideoModel, scores: _Scores, settings: dict[str, Any], curves: Path
) -> ComparedRun:
    unseen, seen = scores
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
        seen_in_training=seen,
        settings=settings,
        curves=curves,
    )
