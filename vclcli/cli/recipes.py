from typing import Annotated

import typer

import vclcli
from vclcli.cli import output
from vclcli.cli.options import Json, recipe_names


def recipes(
    name: Annotated[
        str | None, typer.Argument(help="Print this one, to copy and edit.", autocompletion=recipe_names)
    ] = None,
    json: Json = False,
) -> None:
    """List the recipes, or print one."""
    found = vclcli.recipes(name)
    if json:
        for recipe in found:
            output.as_json(
                {
                    "name": recipe.name,
                    "description": recipe.description,
                    "verb": recipe.verb,
                    "text": recipe.text,
                }
            )
    elif name is None:
        output.table(None, [(recipe.name, recipe.description) for recipe in found], "<<")
    else:
        for line in found[0].text.splitlines():
            output.line(line)
