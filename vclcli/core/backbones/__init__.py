"""Backbones by name. Each maps clips (B, 3, T, H, W) to a feature map (B, width, t, h, w)."""

from collections.abc import Callable

from vclcli.core.backbones.base import Backbone
from vclcli.core.backbones.resnet3d import r3d_18
from vclcli.core.backbones.small import SmallNet

BACKBONES: dict[str, Callable[[], Backbone]] = {"small": SmallNet, "r3d_18": r3d_18}
