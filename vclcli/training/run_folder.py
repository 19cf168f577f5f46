"""A run's folder: where it is, and that nothing in it is overwritten unasked."""

from pathlib import Path

from vclcli.support import workspace
from vclcli.support.errors import UsageError
from vclcli.support.files import write_text
from vclcli.training.metrics import METRICS
from vclcli.training.recipe import Recipe

RECIPE = "recipe.yaml"
_HEADING = "# Every setting of this run. Give this file to `vcl pretrain` to repeat it.\n"


def latest_run_of(recipe_name: str) -> Path | None:
    """The newest run that got its default name from this recipe."""
    for folder in workspace.newest_first(workspace.RUN_MARKER):
        stem, _, number = folder.name.rpartition("-")
        if folder.name == recipe_name or (stem == recipe_name and number.isdecimal()):
            return folder
    return None


def check_free(folder: Path) -> None:
    if folder.is_file():
        raise UsageError(f"{folder}: it is a file, and a run is a folder. Choose another --out.")
    if (folder / workspace.RUN_MARKER).exists():
        raise UsageError(
            f"{folder}: it holds a run already. Carry on with --resume, replace it with --overwrite, or "
            "choose another --out."
        )
    recipe = folder / RECIPE
    ours = recipe.exists() and recipe.read_bytes().startswith(_HEADING.encode())
    for path in (recipe, folder / METRICS):
        if path.exists() and not ours:
            raise UsageError(f"{path}: the run would replace this file. Choose another --out.")


def write_recipe(folder: Path, recipe: Recipe) -> None:
    write_text(folder / RECIPE, _HEADING + recipe.as_yaml())
