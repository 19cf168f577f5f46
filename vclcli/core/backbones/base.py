"""What all backbones have in common."""

from collections import OrderedDict
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vclcli.core.whitening import Whitening


class BackboneSpec(NamedTuple):
    """What some backbones must know before they are built."""

    frames: int
    size: int
    image_model: str = "resnet18"


class Backbone(nn.Sequential):
    """Named stages, run in order. Each gives a map (B, C, t, h, w), and the last has `width` channels."""

    wants_channels_last = True

    def __init__(self, stages: dict[str, nn.Module], width: int, library: nn.Module | None = None) -> None:
        """`library` is the torchvision or timm network that the stages' layers belong to."""
        super().__init__(OrderedDict(stages))
        self.width = width
        self.stream_widths: tuple[int, ...] = (width,)  # of networks that share no weights
        theirs = (
            {id(each): name for name, each in library.state_dict(keep_vars=True).items()} if library else {}
        )
        self.library_names = {
            name: theirs[id(each)]
            for name, each in self.state_dict(keep_vars=True).items()
            if id(each) in theirs
        }

    def whitening(self) -> Whitening:
        return Whitening(self.width)

    def maps(self, clips: Tensor) -> list[Tensor]:
        """What every stage gives."""
        maps = [clips]
        for stage in self:
            maps.append(stage(maps[-1]))
        return maps[1:]

    def finest_maps(self, clips: Tensor) -> list[Tensor]:
        """Those that show best where the network responds."""
        return self.maps(clips)

    @torch.no_grad()
    def stage_shapes(self, frames: int, size: int) -> list[torch.Size]:
        """(C, t, h, w) of each stage."""
        training = self.training
        shapes = [each.shape[1:] for each in self.eval().maps(torch.zeros(1, 3, frames, size, size))]
        self.train(training)
        return shapes

    def stage_widths(self, frames: int, size: int) -> list[int]:
        return [shape[0] for shape in self.stage_shapes(frames, size)]
