"""Crops and resizes whole frames for a finished model. It uses only operations that ONNX can hold."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vclcli.data.augment.geometry import OUT_OF_REACH, compute_resize_weights
from vclcli.data.loading.clips import RawClips

CROP_MODES = ("square", "whole", "centre")
INTERPOLATIONS = ("bilinear", "bicubic")
_CUBIC_SHARPNESS = -0.5  # This is Keys's value, which Pillow and torchvision use.


class Framing(NamedTuple):
    """How a frame becomes a network's input.

    Attributes:
        size: The side of the square input, in pixels.
        short_side: The short side to which the mode `centre` resizes a frame before it cuts out `size`.
        mode: The value of the recipe key `test_crop`.
        interpolation: The value of the recipe key `interpolation`.
    """

    size: int
    short_side: int
    mode: str = "square"
    interpolation: str = "bilinear"

    @property
    def is_plain(self) -> bool:
        """Whether it takes the largest square and resizes that linearly, as augmentation can too."""
        return (self.mode, self.interpolation) == ("square", "bilinear")


class Crop(NamedTuple):
    """One of the squares that a framing can cut out of a frame.

    Attributes:
        position: Where the square lies along the frame's longer side, from 0 to 1.
        flip: Whether it is flipped horizontally.
    """

    position: float = 0.5
    flip: bool = False


CENTRE_CROP = Crop()


def crop_and_resize(pixels: Tensor, framing: Framing, crop: Crop = CENTRE_CROP) -> Tensor:
    """Turns clips (N, 3, T, H, W) in [0, 1] into a network's input (N, 3, T, size, size)."""
    height, width = pixels.shape[3:]
    # The lengths are computed as tensors, so that an exported graph does not fix them to the example's.
    height_tensor = pixels.new_ones(1, 1, height).sum(dim=2, keepdim=True)
    width_tensor = pixels.new_ones(1, 1, width).sum(dim=2, keepdim=True)
    side = torch.minimum(height_tensor, width_tensor)
    row_weights = _build_weights(height, height_tensor, side, framing, crop.position)[0]
    column_weights = _build_weights(width, width_tensor, side, framing, crop.position)[0]
    if crop.flip:
        column_weights = column_weights.flip(0)
    if framing.is_plain:
        return row_weights @ pixels @ column_weights.T
    # The processors of pretrained models resize bytes, one axis after the other.
    return _round_to_bytes(row_weights @ _round_to_bytes(pixels @ column_weights.T))


def crop_and_resize_raw(raw: RawClips, framing: Framing, crop: Crop = CENTRE_CROP) -> Tensor:
    """Does what `crop_and_resize` does, for decoded clips that may differ in shape."""
    parts = []
    changes = np.flatnonzero((raw.shapes[1:] != raw.shapes[:-1]).any(axis=1)) + 1
    for first, stop in zip([0, *changes], [*changes, len(raw.shapes)], strict=True):
        height, width = raw.shapes[first]
        pixels = raw.pixels[first:stop, :height, :, :, :width].permute(0, 2, 3, 1, 4)
        parts.append(crop_and_resize(pixels.contiguous() / 255, framing, crop))
    return torch.cat(parts)


def _build_weights(count: int, length: Tensor, side: Tensor, framing: Framing, position: float) -> Tensor:
    """Returns the weights (1, size, count) that crop and resize one axis.

    Args:
        count: The number of pixels along the axis.
        length: The same number, as a tensor (1, 1, 1).
        side: The frame's short side, as a tensor (1, 1, 1).
        framing: The framing.
        position: Where the crop lies along the longer side, from 0 to 1.
    """
    size = framing.size
    if framing.mode == "square":
        first, scale = ((length - side) * position).floor(), side / size
    elif framing.mode == "whole":
        first, scale = torch.zeros_like(length), length / size
    else:
        short_side = max(size, framing.short_side)
        resized = (length * short_side / side).floor()
        scale = length / resized
        first = ((short_side - size) / 2 + (resized - short_side) * position).floor() * scale

    reach = scale.clamp(min=1)
    centres = torch.arange(count, device=length.device) + 0.5 - first
    input_positions = centres / reach
    output_positions = (torch.arange(size, device=length.device)[:, None] + 0.5) * (scale / reach)
    if framing.mode == "square":  # It crops first, so nothing outside the square counts.
        input_positions = torch.where((centres > 0) & (centres < side), input_positions, 2 * OUT_OF_REACH)
    if framing.interpolation == "bilinear":
        return compute_resize_weights(input_positions, output_positions)
    return _compute_cubic_weights((input_positions - output_positions).abs())


def _round_to_bytes(pixels: Tensor) -> Tensor:
    return (pixels.clamp(0, 1) * 255).round() / 255


def _compute_cubic_weights(distances: Tensor) -> Tensor:
    near = ((_CUBIC_SHARPNESS + 2) * distances - (_CUBIC_SHARPNESS + 3)) * distances.square() + 1
    far = (((distances - 5) * distances + 8) * distances - 4) * _CUBIC_SHARPNESS
    weights = torch.where(distances < 1, near, torch.where(distances < 2, far, 0))
    return weights / weights.sum(dim=-1, keepdim=True)
