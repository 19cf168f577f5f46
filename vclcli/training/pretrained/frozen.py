"""Builds an encoder from pretrained weights, to be used as it is, without training."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

import torch

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.methods.base import ENCODER_KEYS
from vclcli.methods.parts import INSTALLED_BACKBONES
from vclcli.support.errors import require
from vclcli.support.files import StrPath
from vclcli.training.networks import build_encoder
from vclcli.training.pretrained.sources import log_chosen_settings, open_weights
from vclcli.training.pretrained.text_source import TextSource
from vclcli.training.recipes.files import merge_overrides
from vclcli.training.recipes.run_settings import DEFAULT_IMAGE_MODEL, RunSettings
from vclcli.training.recipes.schema import MACHINE_KEYS, NULL_STRINGS, Recipe, resolve_recipe

# The seed decides the parts of an encoder that the weights leave random.
_USED_KEYS = {*ENCODER_KEYS, *MACHINE_KEYS, "weights", "seed"}


@dataclass(frozen=True)
class FrozenEncoder:
    """An encoder with pretrained weights.

    Attributes:
        recipe: The settings of the encoder and its clips. The keys for training have no effect.
        encoder: The encoder, on the CPU and in evaluation mode.
        trained_on: The content hashes of the weights' training videos, as far as they are known.
        text_source: The files of the model, if it also has a text encoder.
    """

    recipe: Recipe
    encoder: ClipEncoder
    trained_on: list[str]
    text_source: TextSource | None


def load_teacher(student: RunSettings) -> FrozenEncoder:
    """Builds the encoder of a student's `weights`, at the student's precision."""
    settings = {"precision": student.precision}
    # A file of a timm model needs the model's name, which a student without an image model has no use for.
    if (
        student.image_model != DEFAULT_IMAGE_MODEL
        and not INSTALLED_BACKBONES[student.backbone].uses_image_model
    ):
        settings["image_model"] = student.image_model
    return load_frozen_encoder(student.weights or "", settings)


def load_frozen_encoder(weights: StrPath, settings: Mapping[str, object] | None = None) -> FrozenEncoder:
    """Builds the encoder that suits the named weights, and loads them into it.

    Args:
        weights: A value of the recipe key `weights`.
        settings: Recipe keys that replace those that suit the weights. A key for training is an error.
    """
    name = os.fspath(weights)
    require(name.lower() not in NULL_STRINGS, f"'{name}' names no weights. Name a model or a file.")
    overrides = merge_overrides(settings, weights=name)
    provider = open_weights(name)
    suggested = provider.default_settings(overrides) | provider.frozen_settings(overrides)
    defaults = {key: value for key, value in suggested.items() if key in _USED_KEYS and key not in overrides}
    recipe = resolve_recipe("frozen", defaults | {"steps": 1}, name, overrides)  # A recipe needs a duration.
    training_keys = recipe.to_dict().keys() - _USED_KEYS
    recipe.check_overrides_used(overrides, dict.fromkeys(training_keys, "the weights are not trained"))
    log_chosen_settings(name, recipe.run, defaults)
    encoder = build_encoder(recipe.run, torch.device("cpu"), provider.build_initializer(recipe.run))
    # With another backbone, pooling or view, the vectors leave the space that they share with text.
    is_unchanged = (recipe.run.backbone, recipe.run.pooling, recipe.run.view) == ("hf_image", "mean", "rgb")
    text_source = provider.find_text_source() if is_unchanged else None
    return FrozenEncoder(recipe, encoder.eval(), provider.trained_on(), text_source)
