"""A linear layer that multiplies in 8-bit integers on an x86 CPU, for inference."""

import torch
from torch import Tensor, nn

_MAX_LEVEL = 127
_ZERO_POINT = 128  # The CPU multiplies unsigned bytes by signed ones, so the inputs are shifted.


class Int8Linear(nn.Module):
    """Does what a linear layer does, with one scale for each row of its weights and for each token.

    A token's scale comes from its own values, so nothing is calibrated, and no result depends on its batch.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        self._weight_scales = _compute_scales(weight)[:, 0]
        levels = (weight / self._weight_scales[:, None]).round_().to(torch.int8)
        self._packed_weight = torch.ops.onednn.qlinear_prepack(levels, None)
        self._weight_zero_points = torch.zeros(len(weight), dtype=torch.int64)
        self._bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = inputs.reshape(-1, inputs.shape[-1])
        scales = _compute_scales(tokens)
        # The cast cuts off the fraction, so a half is added to round.
        levels = torch.addcmul(torch.tensor(_ZERO_POINT + 0.5), tokens, scales.reciprocal()).to(torch.uint8)
        products: Tensor = torch.ops.onednn.qlinear_pointwise(
            levels,
            1.0,
            _ZERO_POINT,
            self._packed_weight,
            self._weight_scales,
            self._weight_zero_points,
            None,
            1.0,
            0,
            torch.float32,
            "none",
            [],
            "",
        )
        return torch.addcmul(self._bias, products, scales, out=products).view(*inputs.shape[:-1], -1)


def _compute_scales(rows: Tensor) -> Tensor:
    """Returns the value (N, 1) of one level, for rows (N, D)."""
    largest = torch.maximum(rows.amax(dim=1, keepdim=True), rows.amin(dim=1, keepdim=True).neg_())
    return largest.clamp_(min=torch.finfo(torch.float32).tiny * _ZERO_POINT).div_(_MAX_LEVEL)
