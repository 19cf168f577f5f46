"""The part of a run that is put to work afterwards."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vclcli.core.backbones.base import Backbone
from vclcli.core.views import View
from vclcli.core.whitening import Whitening


class Encoded(NamedTuple):
    maps: list[Tensor]  # of each stage (N, C, t, h, w)
    pooled: Tensor  # (N, width), before standardising, which would hide a collapse
    features: Tensor  # (N, width)


class ClipEncoder(nn.Module):
    """Clips in [0, 1] (N, 3, T, H, W) to features (N, width).

    Features are standardised and whitened by statistics gathered in training, ready for a cosine.
    """

    def __init__(self, view: View, backbone: Backbone, pooling: nn.Module) -> None:
        super().__init__()
        self.view = view
        self.backbone = backbone
        self.pooling = pooling
        self.standardise = nn.Sequential(
            nn.BatchNorm1d(backbone.width, affine=False, momentum=0.05), Whitening(backbone.width)
        )
        self.width = backbone.width

    def maps(self, clips: Tensor) -> list[Tensor]:
        shown = self.view(clips)
        if shown.device.type != "mps":
            shown = shown.contiguous(memory_format=torch.channels_last_3d)
        return self.backbone.maps(shown)

    def pool(self, last_map: Tensor) -> Tensor:
        pooled: Tensor = self.pooling(last_map.float())
        return pooled.float()

    def encode(self, clips: Tensor) -> Encoded:
        maps = self.maps(clips)
        pooled = self.pool(maps[-1])
        return Encoded(maps, pooled, self.standardise(pooled))

    def forward(self, clips: Tensor) -> Tensor:
        return self.encode(clips).features
