"""Crop, resize, flip and blur are linear and separable: together they are one matrix for each axis."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vclcli.data.augment.draw import Draw, on_device

_BAND = 28


def axis_matrices(drawn: Draw, height: int, width: int, size: int, device: torch.device) -> list[Tensor]:
    """The weights of the input's rows (N, size, height) and columns (N, size, width) in each output line."""

    def column(values: NDArray[np.generic]) -> Tensor:
        return on_device(values, device)[:, None, None]

    rows, columns = (
        resize_weights(column(drawn.corner[:, axis]), column(drawn.extent[:, axis]), length, size)
        for axis, length in enumerate((height, width))
    )
    columns = torch.where(column(drawn.flip) > 0, columns.flip(1), columns)
    if not drawn.sigma.any():
        return [rows, columns]
    blur = _blur(column(drawn.sigma), size)
    return [blur @ rows, blur @ columns]


def resample(pixels: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Apply the two matrices to `pixels` (N, H, 3, T, W), giving (N, size, 3, T, size)."""
    count, height, _, frames, width = pixels.shape
    size = rows.shape[1]
    lines = pixels.to(rows.dtype).reshape(count, height, -1)
    shortened = lines.new_empty(count, size, lines.shape[2])
    for outputs, inputs in _bands(rows):
        torch.bmm(rows[:, outputs, inputs], lines[:, inputs], out=shortened[:, outputs])
    lines = shortened.view(count, -1, width)
    out = lines.new_empty(count, lines.shape[1], size)
    for outputs, inputs in _bands(columns):
        torch.bmm(lines[:, :, inputs], columns[:, outputs, inputs].mT, out=out[:, :, outputs])
    return out.view(count, size, 3, frames, size)


def blur_radius(size: int) -> int:
    """SimCLR's kernel spans a tenth of the picture."""
    return max(1, size // 20)


def _bands(matrix: Tensor) -> Iterator[tuple[slice, slice]]:
    """Runs of output lines, each with the input lines that it needs. One clip's matrix is mostly zeros."""
    if len(matrix) > 1 or not matrix.is_cpu or matrix.dtype != torch.float32:
        yield slice(None), slice(None)
        return
    weights = matrix.numpy()[0]
    firsts = range(0, len(weights), _BAND)
    needed = np.add.reduceat(weights, firsts) > 0
    for first, inputs in zip(firsts, map(np.flatnonzero, needed), strict=True):
        yield slice(first, first + _BAND), slice(inputs[0], inputs[-1] + 1)


def resize_weights(first: Tensor, extent: Tensor, length: int, size: int) -> Tensor:
    """Antialiased linear interpolation of the lines from `first` on (N, size, length)."""
    scale = extent / size
    inputs = torch.arange(length, device=first.device) + 0.5 - first
    outputs = (torch.arange(size, device=first.device)[:, None] + 0.5) * scale
    weights = (1 - (inputs - outputs).abs_() / scale.clamp(min=1)).clamp_(min=0)
    weights *= (inputs > 0) & (inputs < extent)
    return weights.div_(weights.sum(dim=2, keepdim=True))


def _blur(sigma: Tensor, size: int) -> Tensor:
    """A Gaussian, reflected at the edges (N, size, size)."""
    radius = blur_radius(size)
    offsets = torch.arange(-radius, radius + 1, device=sigma.device)
    kernel = (-0.5 * (offsets / sigma.clamp(min=1e-3)) ** 2).softmax(dim=2)
    kernel *= kernel > 1e-6  # subnormal numbers are slow to multiply
    reached = (torch.arange(size, device=sigma.device)[:, None] + offsets).abs()
    reflected = torch.minimum(reached, 2 * (size - 1) - reached)
    matrix = sigma.new_zeros(len(sigma), size, size)
    return matrix.scatter_add_(2, reflected.expand(len(sigma), -1, -1), kernel.expand(-1, size, -1))
