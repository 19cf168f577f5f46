"""Keeps NaN and infinite gradients out of the weights, in a few operations for all parameters together."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_ALIGNMENT = 16  # In elements. Fused optimisers are slower on a gradient that does not start at a multiple.


class GradientCleaner:
    """Replaces each gradient by a copy in which zeros stand for the values that are not finite.

    Testing for such values would stall a GPU. The copies are views of one buffer for each dtype, so that one
    operation cleans them all.
    """

    def __init__(self, parameters: Sequence[nn.Parameter]) -> None:
        self._buffers: list[Tensor] = []
        self._views: dict[nn.Parameter, Tensor] = {}
        for dtype in dict.fromkeys(parameter.dtype for parameter in parameters):
            group = [parameter for parameter in parameters if parameter.dtype == dtype]
            sizes = [parameter.numel() + -parameter.numel() % _ALIGNMENT for parameter in group]
            buffer = group[0].new_zeros(sum(sizes))
            self._buffers.append(buffer)
            for parameter, part in zip(group, buffer.split(sizes), strict=True):
                # A gradient has the memory layout of its parameter, such as channels-last.
                layout = torch.empty_like(parameter, device="meta")
                self._views[parameter] = part.as_strided(layout.shape, layout.stride())

    def clean(self) -> None:
        """Cleans the gradients of the last backward pass. A parameter that has none is left without."""
        gradients = {parameter: parameter.grad for parameter in self._views if parameter.grad is not None}
        if not gradients:
            return
        torch._foreach_copy_([self._views[parameter] for parameter in gradients], list(gradients.values()))
        for buffer in self._buffers:
            buffer.nan_to_num_(nan=0, posinf=0, neginf=0)
        for parameter in gradients:
            parameter.grad = self._views[parameter]
