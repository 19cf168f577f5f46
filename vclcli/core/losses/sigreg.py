"""LeJEPA's loss (Balestriero and LeCun, 2025), which needs no negatives, no teacher and no stop-gradient.

Paper: <https://arxiv.org/abs/2511.08544>
"""

from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vclcli.core.losses.base import Loss, masked_mean
from vclcli.core.losses.pairing import Pairing
from vclcli.core.losses.similarity import compute_squared_distances

_NUM_FREQUENCIES = 17
_MAX_FREQUENCY = 3.0
_UNIT_TOLERANCE = 1e-2


def compute_sigreg(embeddings: Tensor, num_directions: int) -> Tensor:
    """Measures how far embeddings (N, D) are from a standard normal distribution.

    It is the Epps-Pulley statistic, averaged over random directions: N times the squared difference between
    the projections' characteristic function and the normal one, integrated under a Gaussian window. Normal
    embeddings give about 1, whatever N.
    """
    num_embeddings, size = embeddings.shape
    directions = normalize(torch.randn(size, num_directions, device=embeddings.device), dim=0)
    frequencies = torch.linspace(0, _MAX_FREQUENCY, _NUM_FREQUENCIES, device=embeddings.device)
    normal = (-frequencies.square() / 2).exp()  # This is both the target and the window.
    phases = (embeddings @ directions)[:, :, None] * frequencies
    errors = (phases.cos().mean(dim=0) - normal).square() + phases.sin().mean(dim=0).square()
    # The integrand is even, so the positive frequencies give half of the integral.
    integrals = 2 * torch.trapezoid(errors * normal, frequencies)
    return num_embeddings * integrals.mean()


class SigRegLoss(Loss):
    """The mean squared error of positive pairs, plus SIGReg, which keeps the anchors normally distributed."""

    recipe_keys: ClassVar[tuple[str, ...]] = ("sigreg_weight", "sigreg_directions")

    def compute_loss(self, pairing: Pairing) -> Tensor:
        anchors, candidates = (
            _enlarge_unit_vectors(pairing.anchors),
            _enlarge_unit_vectors(pairing.candidates),
        )
        squared_distances = compute_squared_distances(anchors, candidates)
        invariance = masked_mean(squared_distances, pairing.positive) / anchors.shape[1]
        return invariance + self.config.sigreg_weight * compute_sigreg(anchors, self.config.sigreg_directions)


def _enlarge_unit_vectors(vectors: Tensor) -> Tensor:
    """Gives vectors (N, D) the length of a normal sample if all have length 1, as in a queue or a bank."""
    are_unit = (vectors.detach().norm(dim=1) - 1).abs().amax() < _UNIT_TOLERANCE
    return vectors * torch.where(are_unit, vectors.shape[1] ** 0.5, 1.0)
