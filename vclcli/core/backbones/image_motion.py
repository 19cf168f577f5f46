"""The backbone that joins a frozen image model with a small motion network, and a head on the former."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from vclcli.core.backbones.base import BackboneSpec
from vclcli.core.backbones.hf_models import PooledHfModel
from vclcli.core.backbones.image_models import ImageModel
from vclcli.core.backbones.motion import build_motion
from vclcli.core.backbones.timeline import build_activity, build_timeline
from vclcli.core.backbones.two_streams import TwoStreamBackbone, TwoStreamStage, take_middle_frame
from vclcli.core.batch_norm import freeze_batch_norm_stats
from vclcli.core.encoders.whitening import FusionConfig
from vclcli.core.views import View

# A timm model takes a clip of any size at this many pixels, and one from `transformers` at its own.
IMAGE_STREAM_SIZE = 224
MOTION_NETWORKS = {"motion": build_motion, "activity": build_activity, "timeline": build_timeline}

_HEAD_WIDTH = 128
_HEAD_DROPOUT = 0.3
_IMAGE_SHRINKAGE = 1000
_MIN_DEVIATION = 1e-5


class ImageHead(nn.Module):
    """Maps an image model's features (N, width) to the few (N, 128) that matter in this footage."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))
        self.layers = nn.Sequential(nn.Dropout(_HEAD_DROPOUT), nn.Linear(width, _HEAD_WIDTH, bias=False))

    def fit_standardization(self, features: Tensor) -> None:
        """Measures the mean and the standard deviation of some frames' features (N, width)."""
        self.mean.copy_(features.mean(dim=0))
        self.deviation.copy_(features.std(dim=0, correction=0) + _MIN_DEVIATION)

    def standardise(self, features: Tensor) -> Tensor:
        """Returns the features (..., width) in units of their standard deviation, about their mean."""
        return (features - self.mean) / self.deviation

    def forward(self, features: Tensor) -> Tensor:
        embeddings: Tensor = self.layers(self.standardise(features))
        return embeddings


class ImageMotionStage(TwoStreamStage):
    """Runs each stream at its own size. Any head's output follows the image model's features.

    Attributes:
        motion_size: The size, in pixels, at which the motion stream runs.
        image_width: The number of the image model's features.
        head: The head on the image model, or None.
    """

    def __init__(self, model: PooledHfModel | ImageModel, image_size: int, spec: BackboneSpec) -> None:
        super().__init__(MOTION_NETWORKS[spec.streams.motion_network](spec), model)
        self._image_size = image_size
        self.motion_size = spec.streams.motion_size
        self.image_width: int = model.width
        self.head = ImageHead(model.width) if spec.streams.head_weight else None

    def forward_motion_stages(self, clips: Tensor) -> list[Tensor]:
        return super().forward_motion_stages(_resize(clips, self.motion_size))

    def encode_image(self, clips: Tensor) -> Tensor:
        """Returns the image model's own features (B, image_width) of the middle frames."""
        frame = _resize(take_middle_frame(clips), self._image_size)
        return super().forward_appearance(frame).mean(dim=(2, 3, 4))

    def forward_appearance(self, clips: Tensor) -> Tensor:
        features = self.encode_image(clips)
        if self.head is not None:
            features = torch.cat([features, self.head(features).to(features.dtype)], dim=1)
        return features[..., None, None, None]


class ImageMotionBackbone(TwoStreamBackbone):
    """A small motion network beside a frozen image model from timm or from `transformers`."""

    both: ImageMotionStage

    def __init__(self, spec: BackboneSpec) -> None:
        size = spec.image_size if spec.hf_config else IMAGE_STREAM_SIZE
        model = PooledHfModel(spec) if spec.hf_config else ImageModel(spec._replace(image_size=size), 1)
        freeze_batch_norm_stats(model.requires_grad_(False))
        streams = spec.streams
        fusion = FusionConfig(
            motion_weight=streams.motion_weight,
            appearance_shrinkage=_IMAGE_SHRINKAGE,
            # What is predicted from the appearance would bring the scene back in.
            predicted_motion_weight=min(streams.image_weight, 1),
            appearance_weight=streams.image_weight,
            head_width=_HEAD_WIDTH if streams.head_weight else 0,
            head_weight=streams.head_weight,
        )
        super().__init__(ImageMotionStage(model, size, spec), model.width, fusion, model.net)


class ImageStream(nn.Module):
    """Maps clips (N, 3, T, H, W) in [0, 1] to the frozen image model's own vectors (N, width)."""

    def __init__(self, view: View, stage: ImageMotionStage) -> None:
        super().__init__()
        self.view = view
        self.stage = stage
        self.width = stage.image_width

    def forward(self, clips: Tensor) -> Tensor:
        return self.stage.encode_image(self.view(clips)).float()


def _resize(clips: Tensor, size: int) -> Tensor:
    frames = interpolate(clips.flatten(1, 2), (size, size), mode="bilinear", antialias=clips.shape[-1] > size)
    return torch.unflatten(frames, 1, (3, -1))
