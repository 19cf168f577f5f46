"""Backbones with one network for motion and another for appearance.

In a single network, appearance would crowd motion out, because it is the easier way to tell clips apart.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from vclcli.core.backbones.base import Backbone, BackboneSpec
from vclcli.core.backbones.hf_models import PooledHfModel
from vclcli.core.backbones.image_models import ImageModel
from vclcli.core.backbones.motion import PerFrameConv, build_motion
from vclcli.core.backbones.staged import StagedBackbone
from vclcli.core.batch_norm import freeze_batch_norm_stats
from vclcli.core.encoders.whitening import FusionConfig, FusionWhitening, Whitening

# The sizes, in pixels, to which the two streams of `image_motion` resize a clip of any size. An image model
# from `transformers` takes the clip at its own size instead.
IMAGE_STREAM_SIZE = 224
MOTION_STREAM_SIZE = 32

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
        maps: Tensor = self.appearance(_take_middle_frame(clips))
        return maps

    def forward(self, clips: Tensor) -> Tensor:
        motion = self.forward_motion_stages(clips)[-1].movedim(1, -1)
        appearance = self.forward_appearance(clips).movedim(1, -1)
        appearance = appearance.to(motion.dtype).expand(*motion.shape[:-1], -1)
        return torch.cat([motion, appearance], dim=-1).movedim(-1, 1)


class _ImageMotionStage(TwoStreamStage):
    """Runs each stream at its own size, and averages the image model's features over space."""

    def __init__(self, motion: Backbone, appearance: nn.Module, image_size: int) -> None:
        super().__init__(motion, appearance)
        self._image_size = image_size

    def forward_motion_stages(self, clips: Tensor) -> list[Tensor]:
        return super().forward_motion_stages(_resize(clips, MOTION_STREAM_SIZE))

    def forward_appearance(self, clips: Tensor) -> Tensor:
        frame = _resize(_take_middle_frame(clips), self._image_size)
        return super().forward_appearance(frame).mean(dim=(3, 4), keepdim=True)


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
        super().__init__({"both": both}, both.motion.width + appearance_width, library)
        self.stream_widths = (both.motion.width, appearance_width)
        self._fusion = fusion

    def forward_finest_stages(self, clips: Tensor) -> list[Tensor]:
        return self.both.forward_motion_stages(clips)

    def build_whitening(self) -> Whitening:
        motion_width, appearance_width = self.stream_widths
        return FusionWhitening((motion_width, appearance_width), self._fusion)


def build_two_stream(spec: BackboneSpec) -> Backbone:
    """Builds the `motion` backbone beside a three-layer CNN for appearance. Both are trained."""
    appearance = nn.Sequential(
        PerFrameConv(3, 64, kernel=4, stride=4),
        PerFrameConv(64, 128, kernel=3, stride=2),
        PerFrameConv(128, _APPEARANCE_WIDTH, kernel=1),
    )
    fusion = FusionConfig(motion_weight=1.6, appearance_shrinkage=3, predicted_motion_weight=0)
    return TwoStreamBackbone(TwoStreamStage(build_motion(spec), appearance), _APPEARANCE_WIDTH, fusion)


def build_image_motion(spec: BackboneSpec) -> Backbone:
    """Builds the `motion` backbone beside a frozen image model from timm or from `transformers`."""
    size = spec.image_size if spec.hf_config else IMAGE_STREAM_SIZE
    model = PooledHfModel(spec) if spec.hf_config else ImageModel(spec._replace(image_size=size), 1)
    freeze_batch_norm_stats(model.requires_grad_(False))
    fusion = FusionConfig(motion_weight=0.5, appearance_shrinkage=1000, predicted_motion_weight=1)
    stage = _ImageMotionStage(build_motion(spec), model, size)
    return TwoStreamBackbone(stage, model.width, fusion, model.net)


def _take_middle_frame(clips: Tensor) -> Tensor:
    return clips.narrow(2, clips.shape[2] // 2, 1)


def _resize(clips: Tensor, size: int) -> Tensor:
    frames = interpolate(clips.flatten(1, 2), (size, size), mode="bilinear", antialias=clips.shape[-1] > size)
    return torch.unflatten(frames, 1, (3, -1))
