"""The registry of video backbones, by the names that the recipe key `backbone` takes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from vclcli.core.backbones.base import Backbone, BackboneSpec
from vclcli.core.backbones.frame_fusion import build_early_fusion, build_late_fusion, build_lstm
from vclcli.core.backbones.hf_models import HfBackbone
from vclcli.core.backbones.image_motion import IMAGE_STREAM_SIZE, ImageMotionBackbone
from vclcli.core.backbones.inflated import build_inflated
from vclcli.core.backbones.motion import build_motion
from vclcli.core.backbones.objects import build_pointnet, build_small_2d
from vclcli.core.backbones.p3d import build_p3d
from vclcli.core.backbones.paper_resnets import (
    build_dpc_resnet,
    build_lvs_resnet,
    build_slic_r3d_18,
    build_slow_r50,
    build_tclr_r3d_18,
)
from vclcli.core.backbones.resnet3d import build_custom_resnet, build_torchvision_resnet
from vclcli.core.backbones.s3d import build_s3d
from vclcli.core.backbones.small import build_small
from vclcli.core.backbones.swin import build_swin3d_t
from vclcli.core.backbones.timeline import build_activity, build_timeline
from vclcli.core.backbones.two_streams import build_two_stream
from vclcli.core.backbones.video_vit import VideoVit, VitShape

Library = Literal["timm", "torchvision", "transformers"]


class Normalization(NamedTuple):
    """The mean and standard deviation of red, green and blue, for pixels in [0, 1]."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


KINETICS_NORMALIZATION = Normalization((0.43216, 0.394666, 0.37645), (0.22803, 0.22145, 0.216989))
IMAGENET_NORMALIZATION = Normalization((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass(frozen=True)
class BackboneEntry:
    """Declares what must be known of a backbone before it is built. Calling the entry builds it.

    Attributes:
        builder: The function that builds the backbone, with random weights.
        library: The library whose weights fit the backbone, if any.
        requires_pretrained: Whether a part is frozen, so that it cannot learn from random weights.
        pretrained_size: The crop size, in pixels, at which a video network's published weights were trained.
        normalization: The input normalisation of those weights. A timm model has its own instead.
        stacks_frames: Whether the image model takes all of a clip's frames at once, as channels.
        image_model_size: The size, in pixels, at which the image model runs, if not at the clip's own.
        uninitialized_part: The part that pretrained weights leave random, named for a notice to the user.
        exports_upstream_keys: Whether the library's own network can load the trained weights.
        is_per_frame: Whether each frame is encoded alone, so that a still image is a fair input.
        reads_points: Whether the input is a point cloud laid out as pixels.
    """

    builder: Callable[[BackboneSpec], Backbone]
    library: Library | None = None
    requires_pretrained: bool = False
    pretrained_size: int = 112
    normalization: Normalization = KINETICS_NORMALIZATION
    stacks_frames: bool = False
    image_model_size: int | None = None
    uninitialized_part: str | None = None
    exports_upstream_keys: bool = True
    is_per_frame: bool = False
    reads_points: bool = False

    @property
    def uses_image_model(self) -> bool:
        """Whether the backbone is built on the timm model that the recipe key `image_model` names."""
        return self.library == "timm"

    def __call__(self, spec: BackboneSpec) -> Backbone:
        return self.builder(spec)


def _declare_vit(shape: VitShape) -> BackboneEntry:
    return BackboneEntry(partial(VideoVit, shape))


BACKBONES: dict[str, BackboneEntry] = {
    "small": BackboneEntry(build_small),
    "motion": BackboneEntry(build_motion),
    "two_stream": BackboneEntry(build_two_stream),
    "timeline": BackboneEntry(build_timeline),
    "activity": BackboneEntry(build_activity),
    "small_2d": BackboneEntry(build_small_2d, is_per_frame=True),
    "pointnet": BackboneEntry(build_pointnet, reads_points=True),
    "p3d": BackboneEntry(build_p3d),
    "r3d_18": BackboneEntry(partial(build_torchvision_resnet, "r3d_18"), "torchvision"),
    "r3d_34": BackboneEntry(partial(build_custom_resnet, "BasicBlock", (3, 4, 6, 3), 0), "torchvision"),
    "r3d_50": BackboneEntry(partial(build_custom_resnet, "Bottleneck", (3, 4, 6, 3), 0), "torchvision"),
    "r2d3d_18": BackboneEntry(partial(build_custom_resnet, "BasicBlock", (2, 2, 2, 2), 2), "torchvision"),
    "r2plus1d_18": BackboneEntry(partial(build_torchvision_resnet, "r2plus1d_18"), "torchvision"),
    "mc3_18": BackboneEntry(partial(build_torchvision_resnet, "mc3_18"), "torchvision"),
    "s3d": BackboneEntry(build_s3d, "torchvision", pretrained_size=224),
    "swin3d_t": BackboneEntry(
        build_swin3d_t, "torchvision", pretrained_size=224, normalization=IMAGENET_NORMALIZATION
    ),
    "slow_r50": BackboneEntry(partial(build_slow_r50, 1, 1)),
    "cvrl_r3d_50": BackboneEntry(partial(build_slow_r50, 5, 2)),
    "dpc_2d3d_18": BackboneEntry(partial(build_dpc_resnet, (2, 2, 2, 2))),
    "dpc_2d3d_34": BackboneEntry(partial(build_dpc_resnet, (3, 4, 6, 3))),
    "slic_r3d_18": BackboneEntry(build_slic_r3d_18),
    "tclr_r3d_18": BackboneEntry(build_tclr_r3d_18),
    "vit_mini": _declare_vit(VitShape(128, 2, 4, patch=(2, 8, 8), mlp_ratio=2)),
    "vit_small": _declare_vit(VitShape(384, 12, 6)),
    "vit_base": _declare_vit(VitShape(768, 12, 12)),
    "vit_large": _declare_vit(VitShape(1024, 24, 16)),
    "causal_vit_tiny": _declare_vit(VitShape(192, 12, 3, patch=(1, 16, 16), is_causal=True)),
    "causal_vit_base": _declare_vit(VitShape(768, 12, 12, patch=(1, 16, 16), is_causal=True)),
    "early_fusion": BackboneEntry(build_early_fusion, "timm", stacks_frames=True),
    "late_fusion": BackboneEntry(build_late_fusion, "timm", is_per_frame=True),
    "lvs_resnet": BackboneEntry(build_lvs_resnet, "timm", is_per_frame=True),
    "lstm": BackboneEntry(build_lstm, "timm", uninitialized_part="LSTM"),
    "inflated": BackboneEntry(build_inflated, "timm", exports_upstream_keys=False),
    "image_motion": BackboneEntry(
        ImageMotionBackbone, "timm", requires_pretrained=True, image_model_size=IMAGE_STREAM_SIZE
    ),
    "hf_image": BackboneEntry(HfBackbone, "transformers", is_per_frame=True),
    "hf_video": BackboneEntry(HfBackbone, "transformers"),
}

# The backbone that an image model's weights are put in, unless the user names another.
DEFAULT_IMAGE_BACKBONE = "late_fusion"


def list_backbones(library: Library) -> list[str]:
    """Returns the names of the backbones that take this library's weights."""
    return [name for name, entry in BACKBONES.items() if entry.library == library]
