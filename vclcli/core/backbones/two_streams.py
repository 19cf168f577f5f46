"""Backbones with one network for motion and another for appearance.

In a single network, appearance would crowd motion out, because it is the easier way to tell clips apart.
"""

import torch
from torch import Tensor, nn

from vclcli.core.backbones.base import Backbone, BackboneSpec
from vclcli.core.backbones.motion import PerFrameConv, build_motion
from vclcli.core.backbones.staged import StagedBackbone
from vclcli.core.encoders.whitening import FusionConfig, FusionWhitening, Whitening

_APPEARANCE_WIDTH = 256


class TwoStreamStage(nn.Module):
    """Concatenates the channels of the clip's motion features and of its middle frame's features."""

    def __init__(self, motion: Backbone, appearance: nn.Module) -> None:
        super().__init__()
        self.motion = motion
        self.appearance = appearance

    def forward_motion_stages(self, clips: Tensor) -> list[Tensor]:
        """Returns the feature maps (B, C, t, h, w) of each stage of the motion stream."""
        return self.motion.forward_stages(clips)

    def forward_appearance(self, clips: Tensor) -> Tensor:
        """Returns the feature maps (B, C, 1, h, w) of the middle frames."""
        maps: Tensor = self.appearance(take_middle_frame(clips))
        return maps

    def forward(self, clips: Tensor) -> Tensor:
        motion = self.forward_motion_stages(clips)[-1].movedim(1, -1)
        appearance = self.forward_appearance(clips).movedim(1, -1)
        appearance = appearance.to(motion.dtype).expand(*motion.shape[:-1], -1)
        return torch.cat([motion, appearance], dim=-1).movedim(-1, 1)


class TwoStreamBackbone(StagedBackbone):
    """A backbone whose one stage holds both streams, and whose whitening weighs one against the other."""

    both: TwoStreamStage
    use_channels_last = False

    def __init__(
        self,
        both: TwoStreamStage,
        appearance_width: int,
        fusion: FusionConfig,
        library: nn.Module | None = None,
    ) -> None:
        second_width = appearance_width + fusion.head_width
        super().__init__({"both": both}, both.motion.width + second_width, library)
        self.stream_widths = (both.motion.width, second_width)
        self._fusion = fusion

    def forward_finest_stages(self, clips: Tensor) -> list[Tensor]:
        return self.both.forward_motion_stages(clips)

    def build_whitening(self) -> Whitening:
        motion_width, second_width = self.stream_widths
        return FusionWhitening((motion_width, second_width - self._fusion.head_width), self._fusion)


def build_two_stream(spec: BackboneSpec) -> Backbone:
    """Builds the `motion` backbone beside a three-layer CNN for appearance. Both are trained."""
    appearance = nn.Sequential(
        PerFrameConv(3, 64, kernel=4, stride=4),
        PerFrameConv(64, 128, kernel=3, stride=2),
        PerFrameConv(128, _APPEARANCE_WIDTH, kernel=1),
    )
    fusion = FusionConfig(motion_weight=1.6, appearance_shrinkage=3, predicted_motion_weight=0)
    return TwoStreamBackbone(TwoStreamStage(build_motion(spec), appearance), _APPEARANCE_WIDTH, fusion)


def take_middle_frame(clips: Tensor) -> Tensor:
    """Returns the middle frames (B, 3, 1, H, W) of clips (B, 3, T, H, W)."""
    return clips.narrow(2, clips.shape[2] // 2, 1)
