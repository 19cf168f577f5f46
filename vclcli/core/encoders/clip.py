"""The part of a run that is put to work afterwards."""

import torch
from torch import Tensor, nn

from vclcli.core.backbones.base import Backbone
from vclcli.core.views import View
from vclcli.core.whitening import Whitening


class ClipEncoder(nn.Module):
    """RGB clips in [0, 1] (B, 3, T, H, W) to features (B, width).

    Features are standardised and whitened by statistics gathered in training, ready for a cosine.
    """

    def __init__(self, view: View, backbone: Backbone) -> None:
        super().__init__()
        self.view = view
        self.backbone = backbone
        self.standardise = nn.Sequential(
            nn.BatchNorm1d(backbone.width, affine=False, momentum=0.05), Whitening(backbone.width)
        )
        self.width = backbone.width

    def pooled(self, clips: Tensor) -> Tensor:
        """The mean of the backbone's feature map (B, width)."""
        shown = self.view(clips)
        if shown.device.type != "mps":
            shown = shown.contiguous(memory_format=torch.channels_last_3d)
        feature_map: Tensor = self.backbone(shown)
        return feature_map.float().mean(dim=(2, 3, 4))

    def forward(self, clips: Tensor) -> Tensor:
        features: Tensor = self.standardise(self.pooled(clips))
        return features
