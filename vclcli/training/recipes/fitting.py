"""Fits a new run's recipe to its footage and its machine. The user's own keys always win."""

from collections.abc import Mapping

import torch

from vclcli.data.store.samples import Samples
from vclcli.data.survey import survey_footage
from vclcli.methods.adapt import AdaptOptions
from vclcli.methods.instance import InstanceOptions
from vclcli.methods.options import ContrastOptions
from vclcli.training.recipes.choice import choose_adaptation, choose_small_network, log_choice
from vclcli.training.recipes.files import RecipeFile, find_recipe
from vclcli.training.recipes.schema import Recipe, resolve_recipe
from vclcli.training.recipes.sizing import Hardware, choose_auto_settings, log_size

# Whoever sets one of these has the default recipe's own method and network in mind.
_KEYS_OF_DEFAULT_METHOD = {"method", "backbone", "pooling", "view"} | (
    InstanceOptions.model_fields.keys() - ContrastOptions.model_fields.keys()
)
_NETWORK_KEYS = ("backbone", "frames", "fps", "size", "read_size", "learning_rate")


def build_default_recipe(
    file: RecipeFile, overrides: Mapping[str, object], samples: Samples, device: torch.device
) -> Recipe:
    """Returns the recipe of a command that names none, and logs what was chosen."""
    hardware = Hardware.detect(device)
    sized = choose_auto_settings(hardware, len(samples))
    larger_network = {key: sized.pop(key) for key in _NETWORK_KEYS if key in sized}
    pairs = "videos" if overrides.keys() & _KEYS_OF_DEFAULT_METHOD else None
    choice = choose_small_network(survey_footage(samples), pairs, larger_network)
    recipe = resolve_recipe(file.name, choice.values | sized, file.path, overrides)
    hint = f"This is the recipe {choice.recipe_name}; name another to choose other pairs."
    log_choice(choice, recipe.to_dict(), hint)
    log_size(recipe.run, hardware, len(samples))
    return recipe


def fit_adaptation(
    recipe: Recipe, file: RecipeFile | None, overrides: Mapping[str, object], samples: Samples
) -> Recipe:
    """Gives a recipe of the method `adapt` the keys that go with its pairs, and logs them.

    A recipe that does not mention its pairs is returned as it is. So is one that also names its motion
    network, as a run's own does.

    Args:
        recipe: The resolved recipe, of any method.
        file: Its file, if it has one. The values that differ from the built-in recipe's are the user's own.
        overrides: The keys that were given on the command line.
        samples: The training samples.
    """
    if not isinstance(recipe.options, AdaptOptions):
        return recipe
    written = file.values() if file else {}
    pairs = None if recipe.options.pairs == "auto" else recipe.options.pairs
    if pairs and "pairs" not in overrides and ("pairs" not in written or "motion_network" in written):
        return recipe
    choice = choose_adaptation(survey_footage(samples), pairs)
    edited = dict(written.items() - find_recipe("adapt").values().items())
    chosen = {key: value for key, value in choice.values.items() if key not in edited}
    fitted = resolve_recipe(
        recipe.name,
        recipe.to_dict() | chosen,
        file.path if file else recipe.name,
        {**overrides, "pairs": choice.pairs},
    )
    log_choice(choice, fitted.to_dict(), "pairs can be videos, motion, moments or sound.")
    return fitted
