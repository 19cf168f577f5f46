"""Fits a new run's recipe to its footage and its machine. The user's own keys always win."""

from collections.abc import Mapping

import torch

from vclcli.data.store.samples import Samples
from vclcli.data.survey import survey_footage
from vclcli.methods.adapt import AdaptOptions
from vclcli.methods.instance import InstanceOptions
from vclcli.methods.options import ContrastOptions
from vclcli.training.recipes.choice import choose_adaptation, choose_small_network, log_choice
from vclcli.training.recipes.files import RecipeFile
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
    pairs = "videos" if overrides.keys() & _KEYS_OF_DEFAULT_METHOD else None
    choice = choose_small_network(survey_footage(samples), pairs)
    hardware = Hardware.detect(device)
    sized = choose_auto_settings(hardware, len(samples))
    if choice.pairs != "videos":  # A larger network would learn the scene again.
        sized = {key: value for key, value in sized.items() if key not in _NETWORK_KEYS}
    recipe = resolve_recipe(file.name, choice.values | sized, file.path, overrides)
    hint = f"This is the recipe {choice.recipe_name}; name another to choose other pairs."
    log_choice(choice, recipe.to_dict(), hint)
    log_size(recipe.run, hardware, len(samples))
    return recipe


def fit_adaptation(
    recipe: Recipe, file: RecipeFile, overrides: Mapping[str, object], samples: Samples
) -> Recipe:
    """Returns a recipe of the method `adapt` with the keys that go with its pairs, and logs them."""
    assert isinstance(recipe.options, AdaptOptions)
    pairs = None if recipe.options.pairs == "auto" else recipe.options.pairs
    choice = choose_adaptation(survey_footage(samples), pairs)
    own_keys = {key: value for key, value in overrides.items() if key != "pairs"}
    fitted = resolve_recipe(recipe.name, recipe.to_dict() | choice.values, file.path, own_keys)
    log_choice(choice, fitted.to_dict(), "pairs can be videos, motion, moments or sound.")
    return fitted
