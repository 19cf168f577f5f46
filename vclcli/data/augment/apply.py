"""Applies a draw to a batch."""

import torch
from torch import Tensor

from vclcli.data.augment.colour import recolour_
from vclcli.data.augment.draw import Draw
from vclcli.data.augment.geometry import axis_matrices, resample

_CACHED_VALUES = 1_000_000


def augment(pixels: Tensor, drawn: Draw, size: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """uint8 clips (N, H, 3, T, W) to float32 RGB in [0, 1] (N, 3, T, size, size). Resamples in `dtype`."""
    count, height, _, frames, width = pixels.shape
    rows, columns = (m.to(dtype) for m in axis_matrices(drawn, height, width, size, pixels.device))
    out = torch.empty((count, 3, frames, size, size), device=pixels.device)
    # A GPU takes the batch at once. A CPU is several times faster on pieces that stay in its cache.
    at_once = max(1, _CACHED_VALUES // out[0].numel()) if pixels.is_cpu else count
    for first in range(0, count, at_once):
        piece = slice(first, first + at_once)
        part = drawn.part(piece)
        top, left = part.corner.min(axis=0)
        bottom, right = (part.corner + part.extent).max(axis=0)
        used = pixels[piece, top:bottom, :, :, left:right]
        clips = resample(used, rows[piece, :, top:bottom], columns[piece, :, left:right])
        clips = clips.float().mul_(1 / 255).clamp_(max=1)
        recolour_(clips, part)
        out[piece] = clips.permute(0, 2, 3, 1, 4)
    return out
