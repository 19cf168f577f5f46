"""Applies a draw to a batch."""

import torch
from torch import Tensor

from vclcli.data.augment.colour import recolour
from vclcli.data.augment.cpu import recycled_empty, single_core_threads
from vclcli.data.augment.draw import Draw, square_crop
from vclcli.data.augment.geometry import axis_matrices, resample
from vclcli.data.clips import RawClips

_CACHED_VALUES = 1_000_000


def augment(pixels: Tensor, drawn: Draw, size: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """uint8 clips (N, H, 3, T, W) to float32 RGB in [0, 1] (N, 3, T, size, size). Resamples in `dtype`."""
    count, height, _, frames, width = pixels.shape
    rows, columns = (m.to(dtype) for m in axis_matrices(drawn, height, width, size, pixels.device))
    rows /= 255
    shape = (count, 3, frames, size, size)
    out = recycled_empty(shape) if pixels.is_cpu else torch.empty(shape, device=pixels.device)

    @torch.inference_mode()
    def fill(piece: slice) -> None:
        part = drawn.part(piece)
        top, left = part.corner.min(axis=0)
        bottom, right = (part.corner + part.extent).max(axis=0)
        used = pixels[piece, top:bottom, :, :, left:right]
        clips = resample(used, rows[piece, :, top:bottom], columns[piece, :, left:right])
        torch.clamp(recolour(clips.float(), part).permute(0, 2, 3, 1, 4), 0, 1, out=out[piece])

    if pixels.is_cpu:  # several times faster on pieces that stay in its cache
        at_once = max(1, _CACHED_VALUES // out[0].numel())
        pieces = (slice(first, first + at_once) for first in range(0, count, at_once))
        list(single_core_threads(torch.get_num_threads()).map(fill, pieces))
    else:
        fill(slice(None))
    return out


def centred(raw: RawClips, size: int, device: torch.device) -> Tensor:
    """Clips as they are shown at test time (N, 3, T, size, size)."""
    return augment(raw.pixels.to(device), square_crop(raw.shapes), size)
