"""Applies a draw to a batch."""

import torch
from torch import Tensor

from vclcli.data.augment.colour import recolour
from vclcli.data.augment.cpu import augment_on_cpu
from vclcli.data.augment.draw import Draw, square_crop
from vclcli.data.augment.geometry import axis_matrices, resample
from vclcli.data.clips import RawClips


def augment(pixels: Tensor, drawn: Draw, size: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """uint8 clips (N, H, 3, T, W) to float32 RGB in [0, 1] (N, 3, T, size, size).

    A GPU resamples in `dtype`.
    """
    if pixels.device.type == "cpu":
        return augment_on_cpu(pixels, drawn, size)
    return augment_with_torch(pixels, drawn, size, dtype)


def augment_with_torch(pixels: Tensor, drawn: Draw, size: int, dtype: torch.dtype = torch.float32) -> Tensor:
    rows, columns = axis_matrices(drawn, pixels.shape[1], pixels.shape[4], size, pixels.device)
    clips = resample(pixels, (rows / 255).to(dtype), columns.to(dtype))
    return recolour(clips.float(), drawn).clamp_(0, 1).permute(0, 2, 3, 1, 4)


def centred(raw: RawClips, size: int, device: torch.device) -> Tensor:
    """Clips as they are shown at test time (N, 3, T, size, size)."""
    return augment(raw.pixels.to(device), square_crop(raw.shapes), size)
