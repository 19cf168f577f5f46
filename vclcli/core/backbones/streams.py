"""Motion and appearance in networks of their own. In one network, appearance would crowd motion out."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from vclcli.core.backbones.base import Backbone, BackboneSpec
from vclcli.core.backbones.frames import ImageModel
from vclcli.core.backbones.motion import PerMoment, motion
from vclcli.core.norms import freeze_statistics
from vclcli.core.whitening import JoinedWhitening, Joining, Whitening

IMAGE_SIDE, MOTION_SIDE = 224, 32  # what the two streams of `image_motion` see of a clip of any size


class Streams(nn.Module):
    """Motion's map, and then in further channels that of the middle frame."""

    def __init__(self, moving: Backbone, still: nn.Module) -> None:
        super().__init__()
        self.motion, self.appearance = moving, still

    def motion_maps(self, clips: Tensor) -> list[Tensor]:
        return self.motion.maps(clips)

    def of_appearance(self, clips: Tensor) -> Tensor:
        maps: Tensor = self.appearance(_middle_frame(clips))
        return maps

    def forward(self, clips: Tensor) -> Tensor:
        moving, still = (
            each.movedim(1, -1) for each in (self.motion_maps(clips)[-1], self.of_appearance(clips))
        )
        return torch.cat([moving, still.to(moving.dtype).expand(*moving.shape[:-1], -1)], dim=-1).movedim(
            -1, 1
        )


class _WithImageModel(Streams):
    def motion_maps(self, clips: Tensor) -> list[Tensor]:
        return super().motion_maps(_resized(clips, MOTION_SIDE))

    def of_appearance(self, clips: Tensor) -> Tensor:
        return (
            super().of_appearance(_resized(_middle_frame(clips), IMAGE_SIDE)).mean(dim=(3, 4), keepdim=True)
        )


class TwoStreams(Backbone):
    both: Streams
    wants_channels_last = False

    def __init__(
        self, both: Streams, still_width: int, joining: Joining, library: nn.Module | None = None
    ) -> None:
        super().__init__({"both": both}, both.motion.width + still_width, library)
        self.stream_widths = both.motion.width, still_width
        self._joining = joining

    def finest_maps(self, clips: Tensor) -> list[Tensor]:
        return self.both.motion_maps(clips)

    def whitening(self) -> Whitening:
        return JoinedWhitening((self.stream_widths[0], self.stream_widths[1]), self._joining)


def two_stream(spec: BackboneSpec) -> Backbone:
    still = nn.Sequential(PerMoment(3, 64, 4, 4), PerMoment(64, 128, 3, 2), PerMoment(128, 256, 1))
    return TwoStreams(Streams(motion(spec), still), 256, Joining(motion_weight=1.6, shrinkage=3, foresight=0))


def image_motion(spec: BackboneSpec) -> Backbone:
    """The image model stays frozen."""
    model = ImageModel(spec._replace(size=IMAGE_SIDE), 1).requires_grad_(False)
    freeze_statistics(model)
    joining = Joining(motion_weight=0.5, shrinkage=1000, foresight=1)
    return TwoStreams(_WithImageModel(motion(spec), model), model.width, joining, model.net)


def _middle_frame(clips: Tensor) -> Tensor:
    return clips.narrow(2, clips.shape[2] // 2, 1)


def _resized(clips: Tensor, side: int) -> Tensor:
    frames = interpolate(clips.flatten(1, 2), (side, side), mode="bilinear", antialias=clips.shape[-1] > side)
    return torch.unflatten(frames, 1, (3, -1))
