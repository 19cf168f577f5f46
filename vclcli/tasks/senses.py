"""Opens a run that has learned from sound or text."""

from collections.abc import Collection

import torch

from vclcli.methods import METHODS
from vclcli.methods.senses import CrossModal
from vclcli.support.errors import require
from vclcli.training.checkpoint import Checkpoint

# Of the shipped methods, to choose among a workspace's runs without loading them.
LOCALIZING = ("lvs", "ez_vsl")
WITH_SOUND = ("avc", "mmv", *LOCALIZING)
WITH_TEXT = ("mil_nce", "mmv")


def is_cross_modal(state: Checkpoint) -> bool:
    """An export holds the picture encoder alone."""
    whole = any(not key.startswith("encoder.") for key in state.weights)
    return whole and issubclass(METHODS[state.recipe.run.method], CrossModal)


def open_cross_modal(state: Checkpoint, device: torch.device, fix: str) -> CrossModal:
    require(is_cross_modal(state), f"{state.path}: this model knows only pictures. {fix}")
    method = state.method(2, device).eval()
    assert isinstance(method, CrossModal)
    return method


def train_one_of(methods: Collection[str]) -> str:
    names = " or ".join(f"`vcl pretrain {name.replace('_', '-')}`" for name in list(methods)[:2])
    return f"Run {names}, or give such a run as --checkpoint."
