"""Crops, resizes, flips and blurs in torch. All four are linear and separable: one matrix for each axis."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vclcli.data.augment.params import AugmentParams, to_tensor
from vclcli.data.loading.sampling import FloatArray

OUT_OF_REACH = -1.0  # No output pixel takes anything from an input pixel at this position.
_MIN_BLUR_WEIGHT = 1e-6  # Subnormal numbers are slow to multiply.


class Blur(NamedTuple):
    """The Gaussian blurs of N clips whose side is S, with reflect padding.

    Attributes:
        kernels: The weights (N, 1, K) of each pixel's K neighbours along an axis.
        neighbours: The indices (S, K) of those neighbours.
    """

    kernels: Tensor
    neighbours: Tensor


class Resampling(NamedTuple):
    """What `resample` needs for N clips. An axis of length 2 stands for the rows and the columns.

    Attributes:
        input_positions: The centres (N, 1, 2, L) of the input's pixels, as `compute_resize_weights` takes
            them. L is the longer side of the input.
        output_positions: The centres (N, S, 2, 1) of the output's pixels. A flip reverses them.
        gains: The factors (N, 1, 2, 1) on the values, one for each axis.
        blur: The blurs, or None if no clip has one.
    """

    input_positions: Tensor
    output_positions: Tensor
    gains: Tensor
    blur: Blur | None


def plan_resampling(params: AugmentParams, length: int, size: int, gains: FloatArray) -> Resampling:
    """Works out on the host all that does not grow with the area of a frame.

    Args:
        params: The parameters of the N clips.
        length: The longer side of the input, in pixels.
        size: The side of the square output, in pixels.
        gains: The factor (N,) by which each clip's values are multiplied.
    """
    corner = params.corner[:, None, :, None].astype(np.float32)
    extent = params.extent[:, None, :, None].astype(np.float32)
    scale = extent / size
    reach = scale.clip(min=1)
    centres = np.arange(0.5, length, dtype=np.float32) - corner
    input_positions = np.where((centres > 0) & (centres < extent), centres / reach, OUT_OF_REACH)
    output_positions = np.arange(0.5, size, dtype=np.float32)[:, None, None] * (scale / reach)
    output_positions[params.flip, :, 1] = output_positions[params.flip, ::-1, 1]
    gains_by_axis = np.column_stack([gains, np.ones_like(gains)])
    return Resampling(
        input_positions=to_tensor(input_positions),
        output_positions=to_tensor(output_positions),
        gains=to_tensor(gains_by_axis[:, None, :, None]),
        blur=_plan_blur(params.blur_sigma, size) if params.blur_sigma.any() else None,
    )


def resample(pixels: Tensor, plan: Resampling, dtype: torch.dtype) -> Tensor:
    """Turns `pixels` (N, H, 3, T, W) into contiguous clips (N, 3, S, T, S) of this dtype."""
    num_clips, height, _, num_frames, width = pixels.shape
    weights = compute_resize_weights(plan.input_positions, plan.output_positions).mul_(plan.gains)
    size = weights.shape[1]
    if plan.blur is not None:
        blur = weights.new_zeros(num_clips, size, size).scatter_add_(
            2, plan.blur.neighbours.expand(num_clips, -1, -1), plan.blur.kernels.expand(-1, size, -1)
        )
        weights = blur.bmm(weights.flatten(2)).view(weights.shape)
    rows, columns = weights.to(dtype).unbind(2)

    values = pixels.to(dtype, memory_format=torch.contiguous_format).view(num_clips, height, -1)
    resized_rows = rows[:, :, :height].bmm(values)
    resized = resized_rows.view(num_clips, -1, width).bmm(columns[:, :, :width].mT)
    return resized.view(num_clips, size, 3, num_frames, size).transpose(1, 2).contiguous()


def compute_blur_radius(size: int) -> int:
    """Returns the radius in pixels of a blur kernel that spans a tenth of the output, as SimCLR's does."""
    return max(1, size // 20)


def compute_resize_weights(input_positions: Tensor, output_positions: Tensor) -> Tensor:
    """Returns the weights (..., L) that crop one axis and resize it, linearly and with antialiasing.

    Positions count from the start of the crop. Their unit is the filter's reach, which is a pixel of the
    input or a pixel of the output, whichever is longer.

    Args:
        input_positions: The centres (..., L) of the input's pixels, or `OUT_OF_REACH` outside the crop.
        output_positions: The centres (..., 1) of the output's pixels.
    """
    weights = (1 - (input_positions - output_positions).abs_()).clamp_(min=0)
    return weights.div_(weights.sum(dim=-1, keepdim=True))


def _plan_blur(sigmas: FloatArray, size: int) -> Blur:
    radius = compute_blur_radius(size)
    offsets = np.arange(-radius, radius + 1)
    kernels = np.exp(-0.5 * (offsets / sigmas.clip(min=1e-3)[:, None, None]) ** 2)
    kernels /= kernels.sum(axis=2, keepdims=True)
    kernels[kernels < _MIN_BLUR_WEIGHT] = 0
    positions = np.abs(np.arange(size)[:, None] + offsets)
    reflected = np.minimum(positions, 2 * (size - 1) - positions)
    return Blur(to_tensor(kernels), torch.from_numpy(reflected))
