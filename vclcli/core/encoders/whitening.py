"""Partial whitening, which keeps a few directions of high variance from deciding every cosine similarity."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

_SHRINKAGE = 3.0  # Directions with less variance than this are all scaled nearly alike.
_MOMENTUM = 0.03
_RIDGE_PENALTY = 10.0


def compute_whitening_matrix(correlation: Tensor, shrinkage: float = _SHRINKAGE) -> Tensor:
    """Returns (C + shrinkage I)^(-1/2), for the correlation matrix C (D, D) of standardised features."""
    eigenvalues, eigenvectors = torch.linalg.eigh(correlation.cpu().double().nan_to_num(0, 0, 0))
    scales = (eigenvalues.clamp(min=0) + shrinkage).rsqrt()
    matrix: Tensor = (eigenvectors * scales) @ eigenvectors.T
    return matrix.to(correlation)


class Whitening(nn.Module):
    """Whitens standardised features (B, D) in eval mode. In training it only measures their correlation.

    Attributes:
        correlation: The running estimate of the features' correlation matrix (D, D).
        matrix: The whitening matrix, which each call of `eval()` computes from that estimate.
        momentum: The weight of a new batch in the estimate, as in batch norm.
    """

    correlation: Tensor
    matrix: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.momentum = _MOMENTUM
        self.register_buffer("correlation", torch.eye(width))
        self.register_buffer("matrix", torch.eye(width), persistent=False)

    def train(self, mode: bool = True) -> Self:
        if not mode:
            self.matrix = self.compute_matrix()
        return super().train(mode)

    def compute_matrix(self) -> Tensor:
        """Returns the matrix that `whiten` applies, for the current estimate of the correlation."""
        return compute_whitening_matrix(self.correlation)

    def whiten(self, features: Tensor) -> Tensor:
        """Returns the whitened features (B, D)."""
        return features @ self.matrix

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return self.whiten(features)
        if self.momentum > 0:
            rows = features.detach().float()
            self.correlation.addmm_(rows.T, rows, beta=1 - self.momentum, alpha=self.momentum / len(rows))
        return features


class FusionConfig(NamedTuple):
    """How a two-stream backbone's motion and appearance features are combined.

    Attributes:
        motion_weight: The weight of motion.
        appearance_shrinkage: The shrinkage of the appearance features' whitening. More whitens less.
        predicted_motion_weight: The weight of the motion that is predicted from the appearance, where that
            of the observed motion is 1.
        appearance_weight: The weight of appearance.
        head_width: The number of features that follow those of appearance. They are not whitened, because
            they were trained for the directions that they have.
        head_weight: The weight of those features.
    """

    motion_weight: float
    appearance_shrinkage: float
    predicted_motion_weight: float
    appearance_weight: float = 1
    head_width: int = 0
    head_weight: float = 0


class FusionWhitening(Whitening):
    """Whitens, normalises and weights the motion features and the appearance features separately.

    It also predicts motion from appearance, by a ridge regression over the training videos. Adding that
    prediction draws together scenes in which things move alike.

    Args:
        widths: The number of motion features, which come first, and the number of appearance features.
        fusion: How the parts are weighted.
    """

    def __init__(self, widths: tuple[int, int], fusion: FusionConfig) -> None:
        super().__init__(sum(widths))
        self.motion_width, self.appearance_width = widths
        self.fusion = fusion
        self.momentum = _MOMENTUM / 3  # More directions need more batches to measure.
        self.matrix = torch.zeros(sum(widths), sum(widths) + self.motion_width)

    def compute_matrix(self) -> Tensor:
        """Returns the matrix whose outputs are motion, appearance and predicted motion, in that order."""
        correlation = self.correlation.cpu().nan_to_num(0, 0, 0)
        motion = slice(0, self.motion_width)
        appearance = slice(self.motion_width, None)
        appearance_correlation = correlation[appearance, appearance]
        whiten_motion = compute_whitening_matrix(correlation[motion, motion])
        whiten_appearance = compute_whitening_matrix(appearance_correlation, self.fusion.appearance_shrinkage)
        predict_motion = torch.linalg.solve(
            appearance_correlation + _RIDGE_PENALTY * torch.eye(self.appearance_width),
            correlation[appearance, motion] @ whiten_motion,
        )
        from_appearance = torch.cat([whiten_appearance, predict_motion], dim=1)
        matrix: Tensor = torch.block_diag(whiten_motion, from_appearance)
        return matrix.to(self.correlation)

    def whiten(self, features: Tensor) -> Tensor:
        widths = [self.motion_width, self.appearance_width, self.motion_width]
        observed, appearance, predicted = (features @ self.matrix).float().split(widths, dim=1)
        motion = normalize(observed) + self.fusion.predicted_motion_weight * normalize(predicted)
        return torch.cat(
            [self.fusion.motion_weight * motion, self.fusion.appearance_weight * normalize(appearance)], dim=1
        )

    def forward(self, features: Tensor) -> Tensor:
        if not self.fusion.head_width:
            return super().forward(features)
        streams, head = features.split([len(self.correlation), self.fusion.head_width], dim=1)
        head = head if self.training else self.fusion.head_weight * normalize(head.float())
        return torch.cat([super().forward(streams), head], dim=1)
