"""Ends any backbone in a small MLP, so that its vectors can lie in another model's space."""

from torch import Tensor, nn

from vclcli.core.backbones.base import Backbone
from vclcli.core.backbones.staged import StagedBackbone

_HIDDEN_WIDTH = 512


class _Projection(nn.Module):
    """Maps feature maps (B, C, t, h, w) to (B, width, 1, 1, 1), by their mean and an MLP."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(inputs, affine=False)
        self.hidden = nn.Sequential(nn.Linear(inputs, _HIDDEN_WIDTH), nn.ReLU())
        self.output = nn.Linear(_HIDDEN_WIDTH, width)

    def forward(self, maps: Tensor) -> Tensor:
        vectors: Tensor = self.output(self.hidden(self.norm(maps.movedim(1, -1).mean(dim=(1, 2, 3)))))
        return vectors[..., None, None, None]


class ProjectedBackbone(StagedBackbone):
    """A backbone, and then a projection of its pooled features to `width` dimensions."""

    inner: Backbone
    projection: _Projection

    def __init__(self, inner: Backbone, width: int) -> None:
        super().__init__({"inner": inner, "projection": _Projection(inner.width, width)}, width)
        self.use_channels_last = inner.use_channels_last

    def forward_finest_stages(self, clips: Tensor) -> list[Tensor]:
        return self.inner.forward_finest_stages(clips)
