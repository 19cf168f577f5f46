"""Heads that map features into the space where a loss compares them, chosen by name."""

from collections.abc import Callable

from torch import nn

from vclcli.core.projections.mlp import linear, mlp
from vclcli.core.projections.quantiser import gumbel

# From the widths of the input, the output and the hidden layers, and the number of those.
PROJECTIONS: dict[str, Callable[[int, int, int, int], nn.Module]] = {
    "linear": linear,
    "mlp": mlp,
    "gumbel": gumbel,
}
