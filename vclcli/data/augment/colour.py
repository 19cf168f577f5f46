"""Colour jitter in place, on clips (N, H, 3, T, W) in [0, 1]."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vclcli.data.augment.draw import BRIGHTNESS, CONTRAST, HUE, SATURATION, Draw


def recolour_(clips: Tensor, drawn: Draw) -> None:
    for changes in drawn.order.T:
        amounts = drawn.colour[np.arange(len(changes)), changes]
        brightness, contrast, saturation = (
            np.where(changes == change, amounts, 1.0) for change in (BRIGHTNESS, CONTRAST, SATURATION)
        )
        _blend_(clips, brightness * contrast * saturation, 1 - saturation, 1 - contrast)
        turned = np.flatnonzero((changes == HUE) & (amounts != 0))
        if len(turned) == len(clips):
            _turn_hue_(clips, amounts)
        elif len(turned):
            chosen = torch.from_numpy(turned).to(clips.device, non_blocking=True)
            clips[chosen] = _turn_hue_(clips[chosen], amounts[turned])
    grey = drawn.grey.astype(np.float64)
    _blend_(clips, 1 - grey, grey, np.zeros(len(clips)))


def _per_clip(values: NDArray[np.float64], clips: Tensor) -> Tensor:
    """(N,) or (N, 3), shaped to broadcast over `clips`."""
    tensor = torch.from_numpy(values.astype(np.float32)).to(clips.device, non_blocking=True)
    return tensor.view(len(clips), 1, -1, 1, 1)


def _blend_(
    clips: Tensor, own: NDArray[np.float64], grey: NDArray[np.float64], mean: NDArray[np.float64]
) -> None:
    """Mix each pixel with its grey and the clip's mean grey, by these weights (N,).

    The mean is the whole clip's: one for each frame would add a flicker that the video does not have.
    """
    if (own == 1).all():
        return
    if grey.any() or mean.any():
        red, green, blue = clips.split(1, dim=2)
        luma = (red * 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)
        level = luma.mean(dim=(1, 2, 3, 4), keepdim=True) * _per_clip(mean, clips)
        clips.mul_(_per_clip(own, clips)).add_(luma.mul_(_per_clip(grey, clips)).add_(level))
    else:
        clips.mul_(_per_clip(own, clips))
    clips.clamp_(0, 1)


def _turn_hue_(clips: Tensor, turns: NDArray[np.float64]) -> Tensor:
    """HSV's hue, turned by `turns` (N,) of the circle, with no branch for each sixth of it."""
    red, green, blue = clips.split(1, dim=2)
    low = torch.minimum(torch.minimum(red, green), blue)
    chroma = torch.maximum(torch.maximum(red, green), blue).sub_(low)
    # In sixths of the circle: red is 0, green 2 and blue -2.
    hue = (green + blue).sub_(red).sub_(low).div_(chroma + 1e-12).add_(1).copysign_(green - blue)
    from_primaries = (6 * turns[:, None] - (0, 2, -2) + 3) % 6 - 3
    # A channel is full within a sixth of its primary, and falls to nothing over the next.
    torch.add(hue, _per_clip(from_primaries, clips), out=clips)
    return clips.abs_().sub_(3).abs_().sub_(1).clamp_(0, 1).mul_(chroma).add_(low)
