"""The linear and MLP projection heads of SimCLR (Chen et al., 2020) and its successors.

Paper: <https://arxiv.org/abs/2002.05709>
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn


def build_mlp_head(
    inputs: int, outputs: int, hidden_width: int, hidden_layers: int, *, batch_norm: bool = True
) -> nn.Module:
    """Builds an MLP from (B, inputs) to (B, outputs), with any batch norm and a ReLU after hidden layers."""
    layers: list[nn.Module] = []
    width = inputs
    for _ in range(hidden_layers):
        layers.append(nn.Linear(width, hidden_width, bias=not batch_norm))
        layers += [nn.BatchNorm1d(hidden_width), nn.ReLU()] if batch_norm else [nn.ReLU()]
        width = hidden_width
    return nn.Sequential(*layers, nn.Linear(width, outputs))


def build_linear_head(inputs: int, outputs: int, hidden_width: int, hidden_layers: int) -> nn.Module:
    """Builds one linear layer from (B, inputs) to (B, outputs). It ignores the other two arguments."""
    return nn.Linear(inputs, outputs)


def build_predictor(size: int, hidden_width: int) -> nn.Module:
    """Builds BYOL's predictor for the online branch, from (B, size) to (B, size). A width of 0 omits it.

    Paper: <https://arxiv.org/abs/2006.07733>
    """
    if hidden_width == 0:
        return nn.Identity()
    return build_mlp_head(size, size, hidden_width, hidden_layers=1)


class PerStreamHead(nn.ModuleList):
    """Applies a separate head to each stream's features, and concatenates the results.

    Args:
        widths: The number of features of each stream, in the order in which they are concatenated.
        build: The function that builds a head for a number of input features.
    """

    def __init__(self, widths: Sequence[int], build: Callable[[int], nn.Module]) -> None:
        super().__init__([build(width) for width in widths])
        self.widths = list(widths)

    def forward(self, features: Tensor) -> Tensor:
        streams = features.split(self.widths, dim=1)
        return torch.cat([head(stream) for head, stream in zip(self, streams, strict=True)], dim=1)
