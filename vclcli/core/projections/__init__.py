"""Projection heads by name. A head maps features into the space in which a loss compares them."""

from collections.abc import Callable
from functools import partial

from torch import nn

from vclcli.core.projections.mlp import build_linear_head, build_mlp_head
from vclcli.core.projections.quantiser import build_gumbel_head

# Each is built from the input width, the output width, the hidden width and the number of hidden layers.
PROJECTIONS: dict[str, Callable[[int, int, int, int], nn.Module]] = {
    "linear": build_linear_head,
    "mlp": build_mlp_head,
    "plain_mlp": partial(build_mlp_head, batch_norm=False),
    "gumbel": build_gumbel_head,
}
