"""The command `vcl recipes`."""

from typing import Annotated

import typer

import vclcli
from vclcli.cli import output
from vclcli.cli.options import JsonOption, complete_recipe_name


def recipes(
    name: Annotated[
        str | None,
        typer.Argument(
            help="The recipe to print. Without a name, all recipes are listed.",
            autocompletion=complete_recipe_name,
        ),
    ] = None,
    json: JsonOption = False,
) -> None:
    """List the recipes, or print one to copy and edit.

    A recipe is a YAML file that chooses a training method and its settings. To make your own, run
    `vcl recipes quick > mine.yaml`, edit the file, and give it to `vcl pretrain`.
    """
    found = vclcli.recipes(name)
    if json:
        for recipe in found:
            output.print_json(
                {
                    "name": recipe.name,
                    "description": recipe.description,
                    "verb": recipe.verb,
                    "text": recipe.text,
                }
            )
    elif name is None:
        rows = [(recipe.name, recipe.description) for recipe in found]
        output.print_table(["Recipe", "Description"], rows, "<<")
        output.print_line("`vcl recipes NAME` prints a recipe, with the command that runs it.")
    else:
        for line in found[0].text.splitlines():
            output.print_line(line)
