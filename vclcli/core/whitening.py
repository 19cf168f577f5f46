"""Partial whitening, which keeps a few strong directions from deciding every cosine."""

from typing import Self

import torch
from torch import Tensor, nn

_SHRINKAGE = 3.0  # directions with less variance than this are left much as they are
_MOMENTUM = 0.03


def whitening_matrix(correlation: Tensor) -> Tensor:
    """(C + 3 I)^(-1/2), for the correlation C (D, D) of standardised features."""
    variances, axes = torch.linalg.eigh(correlation.cpu().double().nan_to_num(0, 0, 0))
    matrix: Tensor = axes * (variances.clamp(min=0) + _SHRINKAGE).rsqrt() @ axes.T
    return matrix.to(correlation)


class Whitening(nn.Module):
    """In training it only watches standardised features (B, D). From `eval()` on, it whitens them."""

    correlation: Tensor
    matrix: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.momentum = _MOMENTUM
        self.register_buffer("correlation", torch.eye(width))
        self.register_buffer("matrix", torch.eye(width), persistent=False)

    def train(self, mode: bool = True) -> Self:
        if not mode:
            self.matrix = whitening_matrix(self.correlation)
        return super().train(mode)

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return features @ self.matrix
        if self.momentum:
            seen = features.detach().float()
            self.correlation.addmm_(seen.T, seen, beta=1 - self.momentum, alpha=self.momentum / len(seen))
        return features
