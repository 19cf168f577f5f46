"""The ResNets of particular papers, most of which differ from torchvision's in their strides and kernels."""

from collections.abc import Sequence
from typing import Any, TypeVar

from torch import Tensor, nn

from vclcli.core.backbones.base import Backbone, BackboneSpec
from vclcli.core.backbones.image_models import ImageModel
from vclcli.core.backbones.resnet3d import build_torchvision_resnet
from vclcli.core.backbones.small import build_conv_block
from vclcli.core.backbones.staged import StagedBackbone

_Size3d = tuple[int, int, int]  # The order is time, height, width.
_STEM_WIDTH = 64
_Network = TypeVar("_Network", bound=nn.Module)
_EXPANSION = 4


class _Residual(nn.Module):
    """Adds its input to the output of some convolution blocks, whose last ReLU moves behind the sum."""

    def __init__(self, blocks: Sequence[nn.Sequential], inputs: int, outputs: int, stride: _Size3d) -> None:
        super().__init__()
        self.branch = nn.Sequential(*blocks[:-1], blocks[-1][:-1])
        self.shortcut: nn.Module = nn.Identity()
        if inputs != outputs or max(stride) > 1:
            self.shortcut = build_conv_block(inputs, outputs, (1, 1, 1), stride)[:-1]
        self.activation: nn.Module = nn.ReLU(inplace=True)

    def forward(self, maps: Tensor) -> Tensor:
        summed: Tensor = self.activation(self.branch(maps) + self.shortcut(maps))
        return summed


def build_slow_r50(stem_frames: int, stem_stride: int, spec: BackboneSpec) -> Backbone:
    """Builds the Slow pathway of SlowFast (Feichtenhofer et al., 2019), or CVRL's R3D-50.

    It is a ResNet-50 that never downsamples time after the stem. Only the first convolution of each block in
    the last two stages looks across frames.

    Paper: <https://arxiv.org/abs/1812.03982>

    Args:
        stem_frames: The length in time of the first kernel, which is 1 in Slow-R50 and 5 in R3D-50.
        stem_stride: Its stride in time, which is 1 in Slow-R50 and 2 in R3D-50.
        spec: The clip's shape, which this network does not need.
    """
    stages = {"stem": _build_stem(stem_frames, stem_stride)}
    channels = _STEM_WIDTH
    for number, (depth, width, frames) in enumerate([(3, 64, 1), (4, 128, 1), (6, 256, 3), (3, 512, 3)], 1):
        stages[f"layer{number}"] = layer = nn.Sequential()
        for index in range(depth):
            stride = (1, 2, 2) if number > 1 and index == 0 else (1, 1, 1)
            blocks = [
                build_conv_block(channels, width, (frames, 1, 1)),
                build_conv_block(width, width, (1, 3, 3), stride),
                build_conv_block(width, _EXPANSION * width, (1, 1, 1)),
            ]
            layer.append(_Residual(blocks, channels, _EXPANSION * width, stride))
            channels = _EXPANSION * width
    return _initialize(StagedBackbone(stages, channels))


def build_dpc_resnet(depths: Sequence[int], spec: BackboneSpec) -> Backbone:
    """Builds DPC's 2D3D-ResNet (Han et al., 2019), with `depths` blocks in its two 2D and two 3D stages.

    The last stage is only 256 wide, and lacks its last ReLU, so that predicted features may be negative.

    Paper: <https://arxiv.org/abs/1909.04656>
    """
    stages = {"stem": _build_stem(1, 1)}
    channels = _STEM_WIDTH
    shapes = [(64, 1, (1, 1, 1)), (128, 1, (1, 2, 2)), (256, 3, (2, 2, 2)), (256, 3, (2, 2, 2))]
    for number, (depth, (width, frames, first_stride)) in enumerate(zip(depths, shapes, strict=True), 1):
        stages[f"layer{number}"] = layer = nn.Sequential()
        for index in range(depth):
            stride = first_stride if index == 0 else (1, 1, 1)
            kernel = (frames, 3, 3)
            blocks = [
                build_conv_block(channels, width, kernel, stride),
                build_conv_block(width, width, kernel),
            ]
            block = _Residual(blocks, channels, width, stride)
            layer.append(block)
            channels = width
    block.activation = nn.Identity()
    return _initialize(StagedBackbone(stages, channels))


def build_slic_r3d_18(spec: BackboneSpec) -> Backbone:
    """Builds SLIC's R3D-18, whose first kernel is 7x7x7."""
    backbone = build_torchvision_resnet("r3d_18", spec)
    backbone.set_submodule("stem", _initialize(build_conv_block(3, _STEM_WIDTH, (7, 7, 7), (1, 2, 2))))
    return backbone


def build_tclr_r3d_18(spec: BackboneSpec) -> Backbone:
    """Builds TCLR's R3D-18, whose last stage dilates in time where torchvision's strides."""
    backbone = build_torchvision_resnet("r3d_18", spec)
    first: Any = backbone.get_submodule("layer4.0")
    dilated = nn.Conv3d(256, 512, 3, stride=(1, 2, 2), padding=(2, 1, 1), dilation=(2, 1, 1), bias=False)
    first.conv1[0] = _initialize(dilated)
    first.downsample[0].stride = (1, 2, 2)
    return backbone


def build_lvs_resnet(spec: BackboneSpec) -> Backbone:
    """Builds one of timm's ResNets without its last stride, as LVS does. 224 pixels give 14x14 cells."""
    model = ImageModel(spec, 1)
    if not hasattr(model.net, "layer4"):
        raise NotImplementedError("it is not a plain ResNet")
    for layer in model.net.layer4.modules():
        if isinstance(layer, nn.AvgPool2d):
            raise NotImplementedError("it is not a plain ResNet")
        if isinstance(layer, nn.Conv2d):
            layer.stride = (1, 1)
    return StagedBackbone({"frames": model}, model.width, model.net)


def _build_stem(frames: int, stride: int) -> nn.Sequential:
    return nn.Sequential(
        build_conv_block(3, _STEM_WIDTH, (frames, 7, 7), (stride, 2, 2)),
        nn.MaxPool3d((1, 3, 3), (1, 2, 2), (0, 1, 1)),
    )


def _initialize(network: _Network) -> _Network:
    """Draws the kernels as He et al. (2015) do, and returns the network."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv3d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return network
