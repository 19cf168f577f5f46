"""Recurrent aggregators by name. Each reads a sequence of feature maps in order, and keeps a state."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn


class Aggregator(nn.Module):
    """Base class of recurrent cells over feature maps."""

    def forward(self, maps: Tensor, state: Tensor | None) -> Tensor:
        """Returns the next state, (B, C, H, W) or (B, C, 1, 1), from maps (B, C, H, W) and the last state."""
        raise NotImplementedError

    def forward_sequence(self, sequence: Tensor) -> Tensor:
        """Returns the state after reading a sequence of feature maps (B, T, C, H, W)."""
        state: Tensor = self(sequence[:, 0], None)
        for maps in sequence.unbind(1)[1:]:
            state = self(maps, state)
        return state


class Gru(Aggregator):
    """A GRU that reads the spatial mean of each feature map."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cell = nn.GRUCell(width, width)

    def forward(self, maps: Tensor, state: Tensor | None) -> Tensor:
        hidden = None if state is None else state.flatten(1)
        updated: Tensor = self.cell(maps.mean(dim=(2, 3)), hidden)
        return updated[:, :, None, None]


class ConvGru(Aggregator):
    """A GRU whose weights are convolutions, so that each position has its own state (Ballas et al., 2016).

    Paper: <https://arxiv.org/abs/1511.06432>
    """

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.gates = nn.Conv2d(2 * width, 2 * width, kernel, padding="same")
        self.proposal = nn.Conv2d(2 * width, width, kernel, padding="same")

    def forward(self, maps: Tensor, state: Tensor | None) -> Tensor:
        if state is None:
            state = torch.zeros_like(maps)
        update, reset = self.gates(torch.cat([maps, state], dim=1)).sigmoid().chunk(2, dim=1)
        candidate = self.proposal(torch.cat([maps, reset * state], dim=1)).tanh()
        updated: Tensor = (1 - update) * state + update * candidate
        return updated


class RectifiedConvGru(ConvGru):
    """A convolutional GRU behind a ReLU, for a backbone that leaves its last one out, as DPC's does."""

    def forward(self, maps: Tensor, state: Tensor | None) -> Tensor:
        return super().forward(maps.relu(), state)


# Each is built from the number of channels.
AGGREGATORS: dict[str, Callable[[int], Aggregator]] = {
    "gru": Gru,
    "conv_gru": partial(ConvGru, kernel=1),
    "conv_gru_3x3": partial(ConvGru, kernel=3),
    "rectified_conv_gru": partial(RectifiedConvGru, kernel=1),
}
