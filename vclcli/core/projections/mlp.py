"""The projection head of SimCLR and its successors."""

from torch import nn


def mlp(inputs: int, outputs: int, hidden_width: int, hidden_layers: int) -> nn.Module:
    """(B, inputs) to (B, outputs). With no hidden layer it is linear."""
    layers: list[nn.Module] = []
    for _ in range(hidden_layers):
        layers += [nn.Linear(inputs, hidden_width, bias=False), nn.BatchNorm1d(hidden_width), nn.ReLU()]
        inputs = hidden_width
    return nn.Sequential(*layers, nn.Linear(inputs, outputs))
