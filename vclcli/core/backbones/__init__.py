"""Backbones by name. Each maps clips (B, 3, T, H, W) to a feature map (B, width, t, h, w)."""

from collections.abc import Callable
from functools import partial

from vclcli.core.backbones.base import Backbone, BackboneSpec
from vclcli.core.backbones.frames import early_fusion, late_fusion, lstm
from vclcli.core.backbones.inflated import inflated
from vclcli.core.backbones.motion import motion
from vclcli.core.backbones.objects import pointnet, small_2d
from vclcli.core.backbones.p3d import p3d
from vclcli.core.backbones.resnet3d import assembled, published
from vclcli.core.backbones.s3d import s3d
from vclcli.core.backbones.small import small
from vclcli.core.backbones.streams import image_motion, two_stream
from vclcli.core.backbones.swin import swin3d_t

IMAGE_BACKBONES = {
    "early_fusion": early_fusion,
    "late_fusion": late_fusion,
    "lstm": lstm,
    "inflated": inflated,
    "image_motion": image_motion,
}

TORCHVISION_BACKBONES: dict[str, Callable[[BackboneSpec], Backbone]] = {
    "r3d_18": partial(published, "r3d_18"),
    "r3d_34": partial(assembled, "BasicBlock", (3, 4, 6, 3), 0),
    "r3d_50": partial(assembled, "Bottleneck", (3, 4, 6, 3), 0),
    "r2d3d_18": partial(assembled, "BasicBlock", (2, 2, 2, 2), 2),
    "r2plus1d_18": partial(published, "r2plus1d_18"),
    "mc3_18": partial(published, "mc3_18"),
    "s3d": s3d,
    "swin3d_t": swin3d_t,
}

BACKBONES: dict[str, Callable[[BackboneSpec], Backbone]] = {
    "small": small,
    "motion": motion,
    "two_stream": two_stream,
    "small_2d": small_2d,
    "pointnet": pointnet,
    "p3d": p3d,
    **TORCHVISION_BACKBONES,
    **IMAGE_BACKBONES,
}
