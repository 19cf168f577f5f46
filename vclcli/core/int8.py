"""A linear layer that multiplies in 8-bit integers on an x86 CPU, for inference."""

import torch
from torch import Tensor, nn

_MAX_LEVEL = 127
# oneDNN has quick kernels only for unsigned inputs, so the levels are shifted by this much.
_ZERO_POINT = 128
_MIN_MAGNITUDE = 1e-20  # It keeps a row of zeros from being divided by zero.


def has_int8_kernels() -> bool:
    """Returns whether `Int8Linear` is quicker than float32 on this CPU."""
    return bool(torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2"))


class Int8Linear(nn.Module):
    """Does what a linear layer does, with one scale for each row of its weights and for each token.

    A token's scale comes from its own values, so nothing is calibrated, and no result depends on its batch.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        self._weight_scales = _compute_weight_scales(weight)[:, 0]
        levels = (weight / self._weight_scales[:, None]).round_().to(torch.int8)
        self._packed_weight = torch.ops.onednn.qlinear_prepack(levels, None)
        self._weight_zero_points = torch.zeros(len(weight), dtype=torch.int64)
        self._bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = inputs.reshape(-1, inputs.shape[-1])
        scales = _compute_scales(tokens)
        levels = (tokens * scales.reciprocal()).round_().to(torch.int8)
        products: Tensor = torch.ops.onednn.qlinear_pointwise(
            qx=levels.view(torch.uint8).add_(_ZERO_POINT),
            x_scale=1.0,
            x_zero_point=_ZERO_POINT,
            qw=self._packed_weight,
            w_scale=self._weight_scales,
            w_zero_point=self._weight_zero_points,
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
        return torch.addcmul(self._bias, products, scales, out=products).view(*inputs.shape[:-1], -1)


def _has_vnni() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_vnni") or capabilities.get("avx_vnni"))


def _compute_weight_scales(weight: Tensor) -> Tensor:
    """Returns the value (N, 1) of one level, for weights (N, D)."""
    if _has_vnni():
        return _compute_scales(weight)
    # Other CPUs add each two neighbouring products in 16 bits, and silently clip the sum. It fits if the sum
    # of the two weights has no more levels than one weight may have.
    return torch.maximum(_compute_scales(weight), _compute_scales(weight + weight.roll(1, dims=1)))


def _compute_scales(rows: Tensor) -> Tensor:
    """Returns the value (N, 1) of one level, for rows (N, D)."""
    largest = torch.maximum(rows.amax(dim=1, keepdim=True), rows.amin(dim=1, keepdim=True).neg_())
    return largest.clamp_(min=_MIN_MAGNITUDE).div_(_MAX_LEVEL)
