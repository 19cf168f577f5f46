"""Colour jitter and greyscale in torch, on clips of shape (N, 3, P) with values in [0, 1].

Each clip has its own order of the four jitter operations, yet all clips must go through the same tensor
operations. They therefore pass these stages, and a clip that has nothing to do in one is left as it is:

    0. the resampling    1, 2. a blend    3. the shift of hue    4, 5. a blend

A blend changes the contrast or the saturation. Brightness is a gain on the stage that comes before it.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vclcli.data.augment.params import (
    BRIGHTNESS,
    CONTRAST,
    HUE,
    LUMA_WEIGHTS,
    SATURATION,
    AugmentParams,
    to_tensor,
)
from vclcli.data.loading.sampling import FloatArray, IntArray

_NUM_STAGES = 6
_HUE_STAGE = 3
_BLEND_STAGES = [1, 2, 4, 5]
_BLENDS_BEFORE_HUE = 2
_LUMA = np.array(LUMA_WEIGHTS)
_PRIMARY_HUES = (0, 2, -2)  # These are the hues of red, green and blue, in sixths of the colour circle.
_OPPONENT_AXES = ((-1, 1, 1), (0, 1, -1))  # These weigh red, green and blue.


class Blends(NamedTuple):
    """B blends of each of N clips with its grey values, or with their mean.

    Attributes:
        grey_weights: The weights (B, N, 1, 3) of red, green and blue in the grey that is added.
        factors: Four values (B, 4, N, 1, 1): the weight of the pixel itself, 1 if the grey is averaged over
            the clip and otherwise 0, and the lowest and the highest result.
    """

    grey_weights: Tensor
    factors: Tensor


class HueShift(NamedTuple):
    """The shifts of the HSV hue of N clips.

    Attributes:
        opponent_axes: `_OPPONENT_AXES`, for each clip (N, 2, 3).
        offsets: Each clip's shift less the hue of each primary, in sixths of the colour circle (N, 3, 1).
        gains: The factor on the result (N, 1, 1).
    """

    opponent_axes: Tensor
    offsets: Tensor
    gains: Tensor


class Recolouring(NamedTuple):
    """What `recolour` needs for N clips.

    Attributes:
        blends: The blends. Without a shift of hue, there are only those before it.
        hue_shift: The shifts of hue, or None if no clip has one.
        greyscale_weights: The luma weights for a clip that is made grey, and zeros for any other (N, 1, 3).
        keeps_colour: 0 for a clip that is made grey, and 1 for any other, in float32 (N, 1, 1).
    """

    blends: Blends
    hue_shift: HueShift | None
    greyscale_weights: Tensor
    keeps_colour: Tensor


def plan_recolouring(params: AugmentParams, dtype: type[np.floating]) -> tuple[FloatArray, Recolouring]:
    """Deals each clip's operations out to the stages.

    Returns:
        The gains (N,) that the resampling must apply, and the plan of all later stages, in this dtype.
    """
    count = len(params.jitter_factors)
    shifts = params.jitter_factors[:, HUE]
    has_hue = bool(shifts.any())
    stages = _assign_stages(params.jitter_order, has_hue=has_hue)

    def by_stage(operation: int) -> FloatArray:
        """Returns the operation's factor at its stage, and 1 at the others (stages, N)."""
        is_due = np.arange(_NUM_STAGES)[:, None] == stages[:, operation]
        return np.where(is_due, params.jitter_factors[:, operation], 1.0)

    gains = by_stage(BRIGHTNESS)
    blend_stages = _BLEND_STAGES if has_hue else _BLEND_STAGES[:_BLENDS_BEFORE_HUE]
    gain, contrast = gains[blend_stages], by_stage(CONTRAST)[blend_stages]
    kept = contrast * by_stage(SATURATION)[blend_stages]
    # A gain below 1 lowers the ceiling, since the blend is clamped before the brightness changes.
    factors = np.stack([gain * kept, contrast != 1, np.zeros_like(gain), gain.clip(max=1)], axis=1)
    blends = Blends(
        grey_weights=to_tensor((gain * (1 - kept))[:, :, None, None] * _LUMA, dtype),
        factors=to_tensor(factors[..., None, None], dtype),
    )
    hue_shift = None
    if has_hue:
        hue_shift = HueShift(
            opponent_axes=to_tensor(np.tile(_OPPONENT_AXES, (count, 1, 1)), dtype),
            offsets=to_tensor(((6 * shifts[:, None] - _PRIMARY_HUES + 3) % 6 - 3)[:, :, None], dtype),
            gains=to_tensor(gains[_HUE_STAGE, :, None, None], dtype),
        )
    is_grey = params.grayscale[:, None, None]
    return gains[0], Recolouring(blends, hue_shift, to_tensor(is_grey * _LUMA, dtype), to_tensor(~is_grey))


def recolour(clips: Tensor, plan: Recolouring) -> Tensor:
    """Applies every stage after the resampling, and then greyscale. It returns float32."""
    for number, (grey_weights, factors) in enumerate(zip(*plan.blends, strict=True)):
        if number == _BLENDS_BEFORE_HUE and plan.hue_shift is not None:
            clips = _shift_hue(clips, plan.hue_shift)
        clips = _blend(clips, grey_weights, factors)
    return torch.addcmul(plan.greyscale_weights.bmm(clips), clips, plan.keeps_colour)


def _assign_stages(orders: IntArray, *, has_hue: bool) -> IntArray:
    """Returns the stage (N, 4) of each operation, given the order (N, 4) in which they are applied."""
    turns = orders.argsort(axis=1)
    follows = turns[:, :, None] > turns[:, None]  # It says whether one operation comes after another.
    follows[:, :, HUE] &= has_hue
    stages = np.zeros_like(turns)
    stages[:, HUE] = _HUE_STAGE
    for blend, other in ((CONTRAST, SATURATION), (SATURATION, CONTRAST)):
        stages[:, blend] = 1 + follows[:, blend, other] + _HUE_STAGE * follows[:, blend, HUE]
    stages[:, BRIGHTNESS] = (stages * follows[:, BRIGHTNESS]).max(axis=1)
    return stages


def _blend(clips: Tensor, grey_weights: Tensor, factors: Tensor) -> Tensor:
    pixel_weights, is_averaged, lowest, highest = factors
    grey = grey_weights.bmm(clips)
    # The mean is that of the whole clip, since one for each frame would add a flicker that the video lacks.
    grey.lerp_(grey.mean(dim=2, keepdim=True), is_averaged)
    return torch.addcmul(grey, clips, pixel_weights).clamp_(lowest, highest)


def _shift_hue(clips: Tensor, shift: HueShift) -> Tensor:
    """Shifts the hue without branching by sextant."""
    minimum, maximum = clips.aminmax(dim=1, keepdim=True)
    chroma = (maximum - minimum).clamp_(min=torch.finfo(clips.dtype).tiny)
    base = minimum - chroma
    cyan_over_red, green_over_blue = shift.opponent_axes.bmm(clips).split(1, dim=1)
    # The hue is in sixths of the circle, from -3 to 3.
    hue = (cyan_over_red - base).div_(chroma).copysign_(green_over_blue)
    # A channel is at its maximum within a sixth of its primary, and falls to its minimum over the next sixth.
    levels = (hue + shift.offsets).abs_().sub_(3).abs_().clamp_(1, 2)
    return torch.addcmul(base, levels, chroma).mul_(shift.gains).clamp_(0, 1)
