"""A run's folder: where it is, and that nothing in it is overwritten unasked."""

from collections.abc import Set
from pathlib import Path

from vclcli.support import workspace
from vclcli.support.errors import UsageError
from vclcli.support.files import write_json, write_text
from vclcli.training.metrics import METRICS
from vclcli.training.recipe import Recipe

SCORES, CONFUSION = "scores.json", "confusion.png"
SCORES_FORMAT = 1
_LAUNCH = ".launch"
_OURS = "# Every setting of this run."
_HEADING = f"{_OURS} Give this file as the recipe to repeat it.\n"


def latest_run_of(recipe_name: str) -> Path | None:
    """The newest run that got its default name from this recipe."""
    for folder in workspace.newest_first(workspace.RUN_MARKER):
        stem, _, number = folder.name.rpartition("-")
        if folder.name == recipe_name or (stem == recipe_name and number.isdecimal()):
            return folder
    return None


def mark(folder: Path, marks: Set[str]) -> None:
    if marks:
        write_text(folder / _LAUNCH, "\n".join(sorted(marks)))
    else:
        (folder / _LAUNCH).unlink(missing_ok=True)


def marked_with(marks: Set[str], folder: Path | None) -> Path | None:
    """`folder`, or else a run of the workspace, if it has any of these marks."""
    for each in [folder] if folder else workspace.newest_first(_LAUNCH):
        if (each / _LAUNCH).exists() and marks & set(
            (each / _LAUNCH).read_text("utf-8", "replace").splitlines()
        ):
            return each
    return None


def check_free(folder: Path) -> None:
    if folder.is_file():
        raise UsageError(f"{folder}: it is a file, and a run is a folder. Choose another --out.")
    if (folder / workspace.RUN_MARKER).exists():
        raise UsageError(
            f"{folder}: it holds a run already. Carry on with --resume, replace it with --overwrite, or "
            "choose another --out."
        )
    recipe = folder / workspace.RUN_RECIPE
    ours = recipe.exists() and recipe.read_bytes().startswith(_OURS.encode())
    for path in (recipe, *(folder / name for name in (METRICS, SCORES, CONFUSION))):
        if path.exists() and not ours:
            raise UsageError(f"{path}: the run would replace this file. Choose another --out.")


def write_recipe(folder: Path, recipe: Recipe) -> None:
    write_text(folder / workspace.RUN_RECIPE, _HEADING + recipe.as_yaml())


def write_scores(folder: Path, scores: dict[str, object]) -> None:
    write_json(folder / SCORES, {"format": SCORES_FORMAT} | scores)


def drop_scores(folder: Path) -> None:
    for name in (SCORES, CONFUSION):
        (folder / name).unlink(missing_ok=True)
