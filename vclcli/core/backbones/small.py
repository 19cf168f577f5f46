"""A 3D net that trains in minutes on a CPU."""

from torch import nn

from vclcli.core.backbones.base import Backbone


def _stage(inputs: int, outputs: int, stride: tuple[int, int, int]) -> nn.Module:
    convolution = nn.Conv3d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


class SmallNet(Backbone):
    def __init__(self) -> None:
        stages = {
            "stem": _stage(3, 32, (1, 2, 2)),
            "layer1": _stage(32, 64, (2, 2, 2)),
            "layer2": _stage(64, 128, (2, 2, 2)),
            "layer3": _stage(128, 256, (2, 1, 1)),
        }
        super().__init__(stages, 256)
