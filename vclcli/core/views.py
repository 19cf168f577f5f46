"""Views, which are the input representations that a backbone can take, such as RGB or frame differences.

A view in this sense is not an augmented copy of a clip.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_RGB_TO_XYZ = ((0.412453, 0.357580, 0.180423), (0.212671, 0.715160, 0.072169), (0.019334, 0.119193, 0.950227))
_DEFAULT_MEAN = (0.45, 0.45, 0.45)
_DEFAULT_STD = (0.225, 0.225, 0.225)
_DISPLAY_RANGE = 8  # Inputs from -4 to 4 are displayed from black to white.
_DIFFERENCE_FLOOR = 0.005  # It keeps the noise of a still clip from being magnified.
_ORDINARY_LEVEL = 0.35
_LEVEL_FLOOR = 0.005  # It keeps the noise of a black clip from being magnified without limit.
_MID_LIGHTNESS = 50
_FLOW_SCALE = 10


class View(nn.Module):
    """Maps clips (B, 3, T + extra_frames, H, W) in [0, 1] to a backbone's input (B, 3, T, H, W).

    Attributes:
        extra_frames: How many more frames the view takes than it gives.
        reads_flow: Whether the clips must be stored optical flow in place of RGB.
    """

    extra_frames = 0
    reads_flow = False

    def to_rgb(self, inputs: Tensor) -> Tensor:
        """Returns a backbone's input (3, T, H, W) as colours in [0, 1] for display, with zero as grey."""
        return (inputs / _DISPLAY_RANGE + 0.5).clamp(0, 1)


class RgbView(View):
    """RGB, normalised by a mean and a standard deviation for each channel."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.set_normalization(_DEFAULT_MEAN, _DEFAULT_STD)

    def set_normalization(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        """Sets the mean and standard deviation of red, green and blue. They are saved with the weights."""
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1, 1))
        self.register_buffer("deviation", torch.tensor(deviation).view(3, 1, 1, 1))

    def forward(self, clips: Tensor) -> Tensor:
        return (clips - self.mean).div_(self.deviation)

    def to_rgb(self, inputs: Tensor) -> Tensor:
        return (inputs * self.deviation + self.mean).clamp(0, 1)


class BrightenedView(RgbView):
    """RGB, with each dark clip made as bright as an ordinary one. A brighter clip is left as it is."""

    def forward(self, clips: Tensor) -> Tensor:
        level = clips.mean(dim=(1, 2, 3, 4), keepdim=True)
        gain = (_ORDINARY_LEVEL / (level + _LEVEL_FLOOR)).clamp(min=1)
        return super().forward((clips * gain).clamp(max=1))


class DifferenceView(View):
    """Each frame minus the one before. A still background vanishes, so it cannot serve to match clips."""

    extra_frames = 1

    def forward(self, clips: Tensor) -> Tensor:
        change = clips[:, :, 1:] - clips[:, :, :-1]
        # Dividing by the clip's own mean change hides its contrast.
        return change.div_(change.abs().mean(dim=(1, 2, 3, 4), keepdim=True) + _DIFFERENCE_FLOOR)


class LabView(View):
    """The CIELAB colour space, with each channel centred and scaled."""

    channel_scales = (1 / 25, 1 / 20, 1 / 20)

    def forward(self, clips: Tensor) -> Tensor:
        lightness, a, b = rgb_to_lab(clips).unbind(1)
        channels = zip((lightness - _MID_LIGHTNESS, a, b), self.channel_scales, strict=True)
        return torch.stack([channel * scale for channel, scale in channels], dim=1)


class LightnessView(LabView):
    """CIELAB's channel L, with the other two set to zero."""

    channel_scales = (1 / 25, 0, 0)


class ChromaView(LabView):
    """CIELAB's channels a and b, with L set to zero."""

    channel_scales = (0, 1 / 20, 1 / 20)


class FlowView(View):
    """Stored optical flow, as a horizontal channel, a vertical channel and a channel of zeros."""

    reads_flow = True

    def forward(self, clips: Tensor) -> Tensor:
        flow = (clips - 0.5).mul_(_FLOW_SCALE)
        flow[:, 2] = 0
        return flow


def rgb_to_lab(clips: Tensor) -> Tensor:
    """Converts sRGB (B, 3, ...) in [0, 1] to CIELAB under D65. The channels are L, from 0 to 100, a and b."""
    # The constants are those of the sRGB and CIELAB standards.
    red, green, blue = torch.where(clips > 0.04045, ((clips + 0.055) / 1.055) ** 2.4, clips / 12.92).unbind(1)
    # Each row is divided by its sum, which is the white point. As plain numbers, the weights need no upload.
    xyz = torch.stack([(r * red + g * green + b * blue) / (r + g + b) for r, g, b in _RGB_TO_XYZ], dim=1)
    x, y, z = torch.where(xyz > 0.008856, xyz ** (1 / 3), 7.787 * xyz + 4 / 29).unbind(1)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], dim=1)


def cut_jigsaw_tiles(clips: Tensor) -> Tensor:
    """Cuts clips (B, 3, T, S, S) into 3x3 tiles in reading order (B, 9, 3, T, S / 4, S / 4).

    Each tile lies at a random position within its cell, so that the edges of neighbours do not line up.
    """
    cell_size = clips.shape[-1] // 3
    tile_size = clips.shape[-1] // 4
    corners = torch.cartesian_prod(torch.arange(3), torch.arange(3)) * cell_size
    corners += torch.randint(cell_size - tile_size + 1, (9, 2))
    tiles = [clips[..., y : y + tile_size, x : x + tile_size] for y, x in corners.tolist()]
    return torch.stack(tiles, dim=1)


VIEWS: dict[str, type[View]] = {
    "rgb": RgbView,
    "brightened": BrightenedView,
    "difference": DifferenceView,
    "lab": LabView,
    "lightness": LightnessView,
    "chroma": ChromaView,
    "flow": FlowView,
}
