"""A 3D net that trains in minutes on a CPU."""

from torch import nn

from vclcli.core.backbones.base import Backbone

_Extent = tuple[int, int, int]  # time, height, width


def _stage(inputs: int, outputs: int, kernel: _Extent, stride: _Extent = (1, 1, 1)) -> nn.Module:
    padding = (kernel[0] // 2, kernel[1] // 2, kernel[2] // 2)
    convolution = nn.Conv3d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU(inplace=True))


class SmallNet(Backbone):
    """Shrinks the clip at once, since on a CPU large feature maps cost more than wide ones."""

    def __init__(self) -> None:
        stages = {
            "stem": _stage(3, 32, (3, 5, 5), (2, 3, 3)),
            "layer1": _stage(32, 64, (3, 3, 3), (2, 2, 2)),
            "layer2": _stage(64, 128, (3, 3, 3), (2, 2, 2)),
            "layer3": _stage(128, 128, (1, 3, 3)),
            "layer4": _stage(128, 512, (1, 1, 1)),
        }
        super().__init__(stages, 512)
