"""Builds a recipe's networks."""

import torch

from vclcli.core.backbones import BACKBONES
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.views import VIEWS
from vclcli.methods import METHODS
from vclcli.methods.base import Method
from vclcli.training.recipe import Recipe


def build_method(recipe: Recipe, device: torch.device) -> Method:
    """The same seed gives the same initial weights on every device."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.run.seed)
        encoder = ClipEncoder(VIEWS[recipe.run.view](), BACKBONES[recipe.run.backbone]())
        method = METHODS[recipe.run.method](encoder, recipe.options).to(device)
    if device.type != "mps":
        for parameter in method.parameters():
            if parameter.ndim == 5:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last_3d)
    return method
