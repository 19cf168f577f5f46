"""What all backbones have in common."""

from collections import OrderedDict

from torch import nn


class Backbone(nn.Sequential):
    """Named stages, run in order. `width` is the number of channels that the last one gives."""

    def __init__(self, stages: dict[str, nn.Module], width: int) -> None:
        super().__init__(OrderedDict(stages))
        self.width = width
