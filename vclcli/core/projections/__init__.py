"""Heads that map features into the space where a loss compares them, chosen by name."""

from collections.abc import Callable

from torch import nn

from vclcli.core.projections.mlp import mlp

PROJECTIONS: dict[str, Callable[[int, int, int, int], nn.Module]] = {"mlp": mlp}
