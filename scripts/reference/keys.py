"""Renders the pages of recipes, recipe keys and tracker keys from their pydantic models."""

import inspect
import re
from collections import defaultdict
from collections.abc import Iterator

from pydantic.fields import FieldInfo

import vclcli
from scripts.reference.markdown import code_list, table
from vclcli.data.augment.params import AugmentSettings
from vclcli.methods import METHODS
from vclcli.support.plugins import Registry
from vclcli.support.settings import ChoiceValidator
from vclcli.tracking.presets import list_preset_values
from vclcli.tracking.settings import TrackerConfig
from vclcli.training.recipes.run_settings import RunSettings

BUILT_IN = METHODS.built_in
KEY_HEADINGS = ["Key", "Default", "Description"]


def render_recipes() -> Iterator[str]:
    yield "# Recipes and methods"
    yield (
        "`vcl recipes NAME` prints a recipe in full. Each recipe chooses a method, and sets its "
        "[keys](recipe-keys.md)."
    )
    yield "## Recipes"
    rows = []
    for recipe in [recipe for recipe in vclcli.recipes() if recipe.shipped]:
        method = recipe.values().get("method", RunSettings().method)
        paper = re.search(r"# Paper: (\S+)", recipe.text)
        description = recipe.description + (f" [Paper]({paper[1]})" if paper else "")
        rows.append([f"`{recipe.name}`", description, f"`{recipe.verb}`", f"[`{method}`](#{method})"])
    yield table(["Recipe", "Description", "Verb", "Method"], rows)
    yield "## Methods"
    yield (
        "Each entry says where the method departs from its paper. Those departures hold with `--paper` too, "
        "unless the entry says otherwise, and so do "
        "[a few that all share](../guides/protocols.md#what-departs)."
    )
    for name, method in sorted(BUILT_IN.items()):
        yield f"### {name}"
        # The sections that follow the description are about the class, not the method.
        yield re.split(r"\n\n(?:Args|Attributes):", inspect.getdoc(method) or "")[0]


def render_recipe_keys() -> Iterator[str]:
    yield "# Recipe keys"
    yield (
        "Set a key in a [recipe file](../guides/pretrain.md#change-the-settings), or with `--set KEY=VALUE`. "
        "The defaults below apply to keys that a recipe leaves out. `vcl recipes NAME` shows the values that "
        "a recipe sets."
    )
    yield "## Every method"
    yield table(KEY_HEADINGS, [_format_key(*item) for item in RunSettings.model_fields.items()])
    yield "## Augmentation"
    yield table(KEY_HEADINGS, [_format_key(*item) for item in AugmentSettings.model_fields.items()])

    # Two methods may use one name for different things, so a key is identified by its whole row.
    methods_of_row = defaultdict(list)
    for name, method in sorted(BUILT_IN.items()):
        for key, field in method.Options.model_fields.items():
            methods_of_row[_format_key(key, field)].append(name)
    rows_of_methods = defaultdict(list)
    for row, names in methods_of_row.items():
        rows_of_methods[tuple(names)].append(row)

    yield "## Keys that several methods share"
    for names in sorted(rows_of_methods, key=len, reverse=True):
        if len(names) > 1:
            yield f"These apply to {code_list(names)}:"
            yield table(KEY_HEADINGS, rows_of_methods[names])
    yield "## Keys of one method"
    for names in sorted(rows_of_methods):
        if len(names) == 1:
            yield f"### {names[0]}"
            yield table(KEY_HEADINGS, rows_of_methods[names])


def render_tracker_keys() -> Iterator[str]:
    yield "# Tracker keys"
    yield (
        "`vcl track --set KEY=VALUE`, or `settings` in Python, changes a key for all classes. Each "
        "[preset](#values-of-the-presets) starts from the base values below, which turn every feature off."
    )
    fields = TrackerConfig.model_fields
    yield table(["Key", "Base value", "Description"], [_format_key(*item) for item in fields.items()])
    yield "## Values of the presets"
    yield (
        "The default preset is `vcl`. It has one set of values for 2D boxes, and one for each class in 3D. "
        "The tables list the keys that differ from their base values."
    )
    for preset, kinds in list_preset_values().items():
        yield f"### {preset}"
        rows = [
            [f"`{key}`", *(_format_value(values[key]) for values in kinds.values())]
            for key, field in fields.items()
            if any(values[key] != field.default for values in kinds.values())
        ]
        yield table(["Key", *kinds], rows)


def _format_key(key: str, field: FieldInfo) -> tuple[str, str, str]:
    assert field.description, f"The key {key} has no description."
    description = field.description
    for constraint in field.metadata:
        validator = getattr(constraint, "func", None)
        if isinstance(validator, ChoiceValidator):
            choices = validator.choices
            if isinstance(choices, Registry):
                choices = choices.built_in
            if not all(f"`{choice}`" in description for choice in choices):
                description += f" Choices: {code_list(choices)}."
    return f"`{key}`", _format_value(field.default), description


def _format_value(value: object) -> str:
    """Returns a value as it is written in a recipe."""
    if value is None or isinstance(value, bool):
        return f"`{str(value).lower()}`"
    if isinstance(value, float):
        return f"`{value:.10g}`"
    return f"`{value}`"
