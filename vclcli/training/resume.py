"""Works out the recipe of a resumed run, in which only the duration and the machine's keys may change."""

from collections.abc import Mapping

from vclcli.support import workspace
from vclcli.support.errors import UsageError
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.recipes.files import RecipeFile
from vclcli.training.recipes.schema import DURATION_KEYS, MACHINE_KEYS, Recipe, resolve_recipe

_FIX = "Resume it as it was started, or start a new run without --resume."


def update_recipe_for_resume(state: Checkpoint, file: RecipeFile, overrides: Mapping[str, object]) -> None:
    """Applies the overrides, and any edits to the recipe's file since the run began, to `state`.

    Raises:
        UsageError: The file is another recipe, or a key has changed that would change what the run learns.
    """
    folder = state.path.parent
    stored = state.recipe.to_dict()
    is_runs_own_copy = file.path == folder / workspace.RECIPE_FILE
    if file.name != state.recipe.name and not is_runs_own_copy:
        raise UsageError(f"{folder}: it is a run of '{state.recipe.name}', not '{file.name}'. {_FIX}")

    edits: dict[str, object] = {}
    if not file.shipped:  # A built-in recipe may change between versions, and its runs must still resume.
        edits = _find_edits(file, stored if is_runs_own_copy else state.file_values, state.recipe)
    if str(overrides.get("pairs")).lower() == "auto":  # The run's recipe holds what was chosen.
        overrides = {key: value for key, value in overrides.items() if key != "pairs"}
    recipe = resolve_recipe(state.recipe.name, stored | edits, state.path, overrides)
    for key, value in recipe.to_dict().items():
        if value != stored.get(key) and key not in DURATION_KEYS + MACHINE_KEYS:
            raise UsageError(f"{folder}: its {key} is {stored.get(key)}, not {value}. {_FIX}")

    state.recipe = recipe
    if not is_runs_own_copy:
        state.file_values = file.values()


def _find_edits(file: RecipeFile, earlier_values: Mapping[str, object], recipe: Recipe) -> dict[str, object]:
    """Returns the settings that the file resolves to, where they differ from those of its earlier values."""
    duration = {key: getattr(recipe.run, key) for key in DURATION_KEYS}

    def resolve(values: Mapping[str, object]) -> dict[str, object]:
        if not values.keys() & duration.keys():  # The duration was given on the command line.
            values = {**values, **duration}
        return resolve_recipe("", values, file.path, {"paper": recipe.run.paper}).to_dict()

    old = resolve(earlier_values)
    new = resolve(file.values())
    changed = {key for key in new if new[key] != old.get(key)}
    if changed & duration.keys():  # A new duration replaces the old one, in whichever unit that was.
        changed.update(duration)
    return {key: new[key] for key in changed}
