"""The heads of SimCLR and its successors."""

from torch import nn


def mlp(inputs: int, outputs: int, hidden_width: int, hidden_layers: int) -> nn.Module:
    """(B, inputs) to (B, outputs)."""
    layers: list[nn.Module] = []
    for _ in range(hidden_layers):
        layers += [nn.Linear(inputs, hidden_width, bias=False), nn.BatchNorm1d(hidden_width), nn.ReLU()]
        inputs = hidden_width
    return nn.Sequential(*layers, nn.Linear(inputs, outputs))


def linear(inputs: int, outputs: int, hidden_width: int, hidden_layers: int) -> nn.Module:
    return nn.Linear(inputs, outputs)


def predictor(size: int, hidden_width: int) -> nn.Module:
    """BYOL's extra head on the online branch, (B, size) to (B, size). A width of 0 leaves it out."""
    return mlp(size, size, hidden_width, 1) if hidden_width else nn.Identity()
