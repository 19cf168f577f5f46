"""Ends any backbone in a small MLP, so that its vectors can lie in another model's space."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from vclcli.core.backbones.base import Backbone
from vclcli.core.backbones.staged import StagedBackbone

_HIDDEN_WIDTH = 512


class _Projection(nn.Module):
    """Maps feature maps (B, C, t, h, w) to points (B, width, 1, 1, 1) on a sphere, by their mean and an MLP.

    Without the sphere, a clip that the network is unsure of would land near the centre, where it is close to
    every other such clip.

    Attributes:
        centre: The sphere's centre (width,).
        radius: The sphere's radius.
    """

    centre: Tensor
    radius: Tensor

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.BatchNorm1d(inputs, affine=False),
            nn.Linear(inputs, _HIDDEN_WIDTH),
            nn.ReLU(),
            nn.Linear(_HIDDEN_WIDTH, width),
        )
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("radius", torch.ones(()))

    def forward(self, maps: Tensor) -> Tensor:
        directions = normalize(self.layers(maps.movedim(1, -1).mean(dim=(1, 2, 3))).to(self.centre.dtype))
        return (self.centre + self.radius * directions)[..., None, None, None]


class ProjectedBackbone(StagedBackbone):
    """A backbone, and then a projection of its pooled features to `width` dimensions."""

    inner: Backbone
    projection: _Projection

    def __init__(self, inner: Backbone, width: int) -> None:
        super().__init__({"inner": inner, "projection": _Projection(inner.width, width)}, width)
        self.use_channels_last = inner.use_channels_last

    def forward_finest_stages(self, clips: Tensor) -> list[Tensor]:
        return self.inner.forward_finest_stages(clips)
