"""The backbones and losses that a recipe can name: those of `core`, and those of installed packages."""

from vclcli.core.backbones import BACKBONES, BackboneEntry
from vclcli.core.backbones.base import Backbone
from vclcli.core.losses import LOSSES
from vclcli.core.losses.base import Loss
from vclcli.support.plugins import Registry

INSTALLED_BACKBONES = Registry("vclcli.backbones", BACKBONES, Backbone, BackboneEntry)
INSTALLED_LOSSES = Registry("vclcli.losses", LOSSES, Loss)
