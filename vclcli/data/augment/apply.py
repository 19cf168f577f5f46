"""Applies augmentation parameters to a batch, with Numba on a CPU and with torch on any other device.

It takes two steps. The host makes a plan, which can travel to the device with the rest of the batch. The plan
then takes uint8 RGB clips (N, H, 3, T, W), and crops, resizes, flips, blurs and recolours them, in that
order, into float32 clips (N, 3, T, size, size) with values in [0, 1].
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vclcli.core.transfer import to_device
from vclcli.data.augment.colour import Recolouring, plan_recolouring, recolour
from vclcli.data.augment.cpu import augment_on_cpu, can_use_numba
from vclcli.data.augment.geometry import Resampling, plan_resampling, resample
from vclcli.data.augment.params import AugmentParams, make_square_crop_params
from vclcli.data.loading.clips import RawClips

_FULL_SCALE = 255


class NumbaPlan(NamedTuple):
    """The augmentation of a batch on a CPU."""

    params: AugmentParams
    size: int

    def apply(self, pixels: Tensor) -> Tensor:
        """Returns the augmented clips."""
        return augment_on_cpu(pixels, self.params, self.size)


class TorchPlan(NamedTuple):
    """The augmentation of a batch in torch's operations alone, which run on any device.

    Neither the operations nor their shapes depend on what a clip has drawn, so `apply` can be compiled.

    Attributes:
        resampling: The crops, flips and blurs.
        recolouring: The changes of colour, or None if no clip has one.
        dtype: The precision of the intermediate results.
    """

    resampling: Resampling
    recolouring: Recolouring | None
    dtype: torch.dtype

    @classmethod
    def of(cls, params: AugmentParams, length: int, size: int, *, half: bool = False) -> "TorchPlan":
        """Plans on the host. The arguments are those of `plan_augmentation`."""
        gains, recolouring = np.ones(len(params.flip)), None
        if params.changes_colour:
            gains, recolouring = plan_recolouring(params, np.float16 if half else np.float32)
        resampling = plan_resampling(params, length, size, gains / _FULL_SCALE)
        return cls(resampling, recolouring, torch.float16 if half else torch.float32)

    def apply(self, pixels: Tensor) -> Tensor:
        """Returns the augmented clips. The plan must be on the device of the pixels."""
        clips = resample(pixels, self.resampling, self.dtype).clamp_(0, 1)
        if self.recolouring is not None:
            clips = recolour(clips.flatten(2), self.recolouring).view(clips.shape)
        return clips.float().transpose(2, 3)


AugmentPlan = NumbaPlan | TorchPlan


def plan_augmentation(
    params: AugmentParams, length: int, size: int, device: torch.device, dtype: torch.dtype = torch.float32
) -> AugmentPlan:
    """Returns the plan that suits a device. It is still on the host.

    Args:
        params: The parameters of each clip.
        length: The longer side of the padded frames, in pixels.
        size: The side of the square output, in pixels.
        device: The device that will hold the pixels.
        dtype: The precision of the network. Unless it is float32, a GPU augments in float16, which is eight
            times as fine as bfloat16. A CPU always uses float32.
    """
    if device.type != "cpu":
        return TorchPlan.of(params, length, size, half=dtype != torch.float32)
    return NumbaPlan(params, size) if can_use_numba() else TorchPlan.of(params, length, size)


def apply_augmentation(pixels: Tensor, params: AugmentParams, size: int) -> Tensor:
    """Plans the augmentation of clips and applies it, in float32 and on the clips' own device."""
    _, height, _, _, width = pixels.shape
    plan = plan_augmentation(params, max(height, width), size, pixels.device)
    return to_device(plan, pixels.device).apply(pixels)


def center_crop(raw: RawClips, size: int, device: torch.device) -> Tensor:
    """Returns the central square of each clip, resized to (N, 3, T, size, size), with values in [0, 1]."""
    return apply_augmentation(to_device(raw.pixels, device), make_square_crop_params(raw.shapes), size)
