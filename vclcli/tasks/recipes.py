"""The verb `recipes`: lists the recipes that have a name, or reads one."""

from vclcli.support.errors import VclError, translate_os_errors
from vclcli.support.files import StrPath
from vclcli.support.reporting import log
from vclcli.training.recipes.files import RecipeFile, find_recipe, list_recipe_names


@translate_os_errors
def recipes(name: StrPath | None = None) -> list[RecipeFile]:
    """Lists the built-in recipes and those of installed packages, or reads one recipe.

    Args:
        name: The name of a recipe, or the path of a recipe file. The default is all that have a name.

    Returns:
        The recipes, sorted by name. Each has a `name`, a `description`, its `verb` and its `text`.
    """
    if name is not None:
        return [find_recipe(name)]
    found = []
    for known_name in list_recipe_names():
        try:
            found.append(find_recipe(known_name))
        except VclError as error:  # A broken package must not hide the other recipes.
            log.warning("Left out %s", error)
    return found
