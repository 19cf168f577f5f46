"""Finds and opens the runs to compare, and the labelled set on which to score them."""

from pathlib import Path

from vclcli.data.store.lookup import open_data
from vclcli.data.store.prepared import PreparedData
from vclcli.inference.evaluation.recall import has_retrieval_labels
from vclcli.inference.loading import open_model
from vclcli.inference.model import VideoModel
from vclcli.support import workspace
from vclcli.support.errors import MissingPluginError, VclError, require
from vclcli.support.files import StrPath, absolute_path
from vclcli.support.reporting import log
from vclcli.training.device import choose_device


def list_run_paths(named_runs: list[StrPath]) -> list[Path]:
    """Returns the named runs, with an experiment's folder replaced by its runs, or else the workspace's."""
    if named_runs:
        paths = [path for named in named_runs for path in _expand_experiment(absolute_path(named))]
    else:
        paths = list(reversed(workspace.list_newest_first(workspace.CHECKPOINT_FILE)))
    require(bool(paths), f"{workspace.home()}: no run here. Run `vcl pretrain`, or name the runs.")
    limit = workspace.MAX_EXPERIMENT_RUNS
    require(len(paths) <= limit, f"{len(paths):,} runs are over the limit of {limit}. Name fewer.")
    # A run counts once, even if it is named both by its folder and by its checkpoint.
    folders = [path.parent if path.name == workspace.CHECKPOINT_FILE else path for path in paths]
    return list(dict.fromkeys(folders))


def _expand_experiment(path: Path) -> list[Path]:
    if (path / workspace.CHECKPOINT_FILE).exists():
        return [path]
    runs = {file.parent for file in path.glob(f"*/{workspace.CHECKPOINT_FILE}")}
    begun = {file.parent for name in workspace.RUN_FILES for file in path.glob(f"*/{name}")}
    for folder in sorted(begun - runs):
        log.warning("Left out %s: it failed or was stopped before it had saved a checkpoint.", folder)
    return sorted(runs) or [path]


def open_models(paths: list[Path], device: str, *, were_named: bool) -> list[VideoModel]:
    """Opens the runs, and leaves out with a warning those that cannot be opened.

    A run that the user named is left out only if a plugin's package is missing. Any other fault is an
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


def find_labelled_data(named: StrPath | None, models: list[VideoModel]) -> PreparedData | None:
    """Returns the named set, or else the first training set of the runs if it has labelled test videos."""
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
