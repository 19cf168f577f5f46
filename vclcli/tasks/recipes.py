"""The recipes that ship with vcl."""

from vclcli.support.errors import explained
from vclcli.support.files import StrPath
from vclcli.training.recipe_file import RecipeFile, find_recipe, shipped_names


@explained
def recipes(name: StrPath | None = None) -> list[RecipeFile]:
    """All of them, or the one named. Each has a `name`, a `description`, its `verb` and its `text`."""
    return [find_recipe(each) for each in (shipped_names() if name is None else [name])]
