"""Gives a vector for each patch of a frame, from a frozen SigLIP or DINOv2."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from vclcli.core.backbones.hf_models import HfBackbone
from vclcli.core.encoders.clip import ClipEncoder


class PatchEncoder(nn.Module):
    """Maps frames (N, 3, 1, H, W) in [0, 1] to unit vectors (N, 1 + P, width): the frame's, then P patches'.

    SigLIP's head pools each patch alone, as in MaskCLIP (Zhou et al. 2022,
    <https://arxiv.org/abs/2112.01071>). That takes the patch into the space that frames share with text.

    Args:
        view: Normalises the colours.
        backbone: The image model.
    """

    def __init__(self, view: nn.Module, backbone: HfBackbone) -> None:
        super().__init__()
        self.view = view
        self.backbone = backbone
        self.width = backbone.width

    @classmethod
    def from_encoder(cls, encoder: ClipEncoder) -> "PatchEncoder":
        """Returns one that shares the weights of an encoder with the backbone `hf_image`."""
        assert isinstance(encoder.backbone, HfBackbone)
        return cls(encoder.view, encoder.backbone)

    def forward(self, frames: Tensor) -> Tensor:
        output = self.backbone.forward_features(self.view(frames))
        patches = output.tokens
        if self.backbone.is_siglip:
            patches = self.backbone.net.head(patches.reshape(-1, 1, self.width)).view_as(patches)
        return normalize(torch.cat([output.pooled[:, None], patches], dim=1).float(), dim=2)
