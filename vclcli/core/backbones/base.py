"""What all backbones have in common."""

from collections import OrderedDict
from typing import NamedTuple

import torch
from torch import Tensor, nn


class BackboneSpec(NamedTuple):
    """What some backbones must know before they are built."""

    frames: int
    size: int
    image_model: str = "resnet18"


class Backbone(nn.Sequential):
    """Named stages, run in order. Each gives a map (B, C, t, h, w), and the last has `width` channels."""

    def __init__(self, stages: dict[str, nn.Module], width: int, library: nn.Module | None = None) -> None:
        """`library` is the torchvision or timm network that the stages' layers belong to."""
        super().__init__(OrderedDict(stages))
        self.width = width
        theirs = (
            {id(each): name for name, each in library.state_dict(keep_vars=True).items()} if library else {}
        )
        self.library_names = {
            name: theirs[id(each)]
            for name, each in self.state_dict(keep_vars=True).items()
            if id(each) in theirs
        }

    def maps(self, clips: Tensor) -> list[Tensor]:
        """What every stage gives."""
        maps = [clips]
        for stage in self:
            maps.append(stage(maps[-1]))
        return maps[1:]

    @torch.no_grad()
    def stage_widths(self, frames: int, size: int) -> list[int]:
        training = self.training
        widths = [each.shape[1] for each in self.eval().maps(torch.zeros(1, 3, frames, size, size))]
        self.train(training)
        return widths
