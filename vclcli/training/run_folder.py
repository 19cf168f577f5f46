"""Finds and writes a run's folder, and makes sure that nothing in it is overwritten unasked."""

from collections.abc import Set
from pathlib import Path

from vclcli.support import distributed, workspace
from vclcli.support.errors import UsageError
from vclcli.support.files import write_json, write_text
from vclcli.support.outputs import InputPaths, check_output_folder
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.metrics import METRICS_FILE, MetricsLogger

SCORES_FILE = "scores.json"
SCORES_FORMAT = 1
CONFUSION_FILE = "confusion.png"
TIMELINES_FILE = "timelines.png"
ABLATION_FOLDER = "ablation"

_RUN_IDS_FILE = ".launch"  # By the IDs in it, restarted processes recognise their own run.
# A recipe.yaml that starts with this marker was written by a run, and not by the user.
_RECIPE_MARKER = "# Every setting of this run."
_RECIPE_HEADER = f"{_RECIPE_MARKER} Give this file as the recipe to repeat it.\n"


class RunWriter:
    """Writes a run's files. A run that it replaces stays whole until the new one has a checkpoint.

    Args:
        state: The run, which `save` writes as it then stands.
        seconds: The time that the run has used so far.

    Attributes:
        metrics: The run's log.
    """

    def __init__(self, state: Checkpoint, seconds: float) -> None:
        self._state = state
        self._folder = state.path.parent
        self.metrics = MetricsLogger(self._folder, state.step, seconds)
        self._is_replacing = state.step == 0 and state.path.exists()
        if not self._is_replacing:
            self._claim_folder()

    def save(self) -> None:
        """Saves the checkpoint, and deletes any scores of the earlier weights."""
        self._state.save()
        if self._is_replacing or self._state.classes:
            for name in (SCORES_FILE, CONFUSION_FILE, TIMELINES_FILE):
                (self._folder / name).unlink(missing_ok=True)
        if self._is_replacing:
            self._is_replacing = False
            self._claim_folder()

    def _claim_folder(self) -> None:
        """Writes every file but the checkpoint, in place of those of any earlier run."""
        run_ids = distributed.get_run_ids()
        if run_ids:
            write_text(self._folder / _RUN_IDS_FILE, "\n".join(sorted(run_ids)))
        else:
            (self._folder / _RUN_IDS_FILE).unlink(missing_ok=True)
        write_text(self._folder / workspace.RECIPE_FILE, _RECIPE_HEADER + self._state.recipe.to_yaml())
        self.metrics.open()


def find_latest_run(recipe_name: str) -> Path | None:
    """Returns the workspace's newest run that is named after this recipe, such as `moco` or `moco-2`."""
    for folder in workspace.list_newest_first(workspace.CHECKPOINT_FILE):
        stem, _, number = folder.name.rpartition("-")
        if folder.name == recipe_name or (stem == recipe_name and number.isdecimal()):
            return folder
    return None


def find_run_by_ids(run_ids: Set[str], folder: Path | None) -> Path | None:
    """Returns the run that has any of these IDs. It looks in `folder`, or with None in the workspace."""
    if not run_ids:
        return None
    candidates = [folder] if folder else workspace.list_newest_first(_RUN_IDS_FILE)
    for candidate in candidates:
        path = candidate / _RUN_IDS_FILE
        if path.exists() and not run_ids.isdisjoint(path.read_text("utf-8", "replace").splitlines()):
            return candidate
    return None


def check_run_folder(folder: Path, recipe_file: Path, inputs: InputPaths, *, overwrite: bool) -> None:
    """Checks that a new run may be written to `folder`.

    Args:
        folder: The run's folder, which need not exist.
        recipe_file: The run's recipe. It may be the `recipe.yaml` that the run replaces, if a run wrote that.
        inputs: The other files that the run reads, none of which it may replace.
        overwrite: Whether an existing run may be replaced.
    """
    users_recipe = None if _was_written_by_a_run(recipe_file) else recipe_file
    check_output_folder(folder, (*workspace.RUN_FILES, ABLATION_FOLDER), [users_recipe, *inputs])
    if folder.is_file():
        raise UsageError(f"{folder}: it is a file, and a run is a folder. Choose another --out.")
    if overwrite:
        return
    if (folder / workspace.CHECKPOINT_FILE).exists():
        raise UsageError(
            f"{folder}: it holds a run already. Carry on with --resume, replace it with --overwrite, or "
            "choose another --out."
        )
    if _was_written_by_a_run(folder / workspace.RECIPE_FILE):
        return  # The files are those of a run that ended before its first checkpoint.
    for name in (workspace.RECIPE_FILE, METRICS_FILE, SCORES_FILE, CONFUSION_FILE):
        if (folder / name).exists():
            raise UsageError(f"{folder / name}: the run would replace this file. Choose another --out.")


def write_scores(folder: Path, scores: dict[str, object]) -> None:
    """Writes a classifier's test scores into its run's folder."""
    write_json(folder / SCORES_FILE, {"format": SCORES_FORMAT} | scores)


def _was_written_by_a_run(recipe: Path) -> bool:
    return recipe.is_file() and recipe.read_bytes().startswith(_RECIPE_MARKER.encode())
