"""The base class of losses, their settings, and the masked reductions that they share."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from vclcli.core.losses.pairing import Pairing
from vclcli.core.losses.similarity import Similarity
from vclcli.core.precision import disable_autocast

# This stands for minus infinity, which would make the gradient of a fully masked row NaN.
MASK_VALUE = -1e30


@dataclass(frozen=True)
class LossConfig:
    """The settings of all losses, named as the recipe keys are. Each loss reads those in its `recipe_keys`.

    Attributes:
        temperature: The number by which similarities are divided to give logits.
        margin: The margin of the margin losses, in units of their distance.
        mining: How the triplet loss picks a negative, as a name in `MINERS`.
        class_prior: The probability that a negative is really a positive (tau+).
        hardness: How strongly hard negatives are weighted (beta).
        invariance_weight: The weight of VICReg's invariance term.
        variance_weight: The weight of VICReg's variance term.
        covariance_weight: The weight of VICReg's covariance term.
        sigreg_weight: The weight of SIGReg (lambda).
        sigreg_directions: The number of random directions along which SIGReg tests the embeddings.
        loss_tile: The side of the tiles in which the similarity matrix is computed, or 0 for all at once.
    """

    temperature: float = 0.1
    margin: float = 0.5
    mining: str = "semi_hard"
    class_prior: float = 0.1
    hardness: float = 1.0
    invariance_weight: float = 25.0
    variance_weight: float = 25.0
    covariance_weight: float = 1.0
    sigreg_weight: float = 0.05
    sigreg_directions: int = 1024
    loss_tile: int = 0


class Loss(nn.Module):
    """Base class of losses, which turn a `Pairing` into a scalar. A subclass implements `compute_loss`.

    Attributes:
        recipe_keys: The built-in recipe keys that this loss reads, so that `--set` refuses the others. By
            default they are `similarity` and `temperature`.
        config: The values of the built-in keys of all losses, such as `config.margin`.
        Options: The `Settings` class that declares the recipe keys that this loss adds, if any.
        options: The values of those keys. They are set after `__init__`.
    """

    Options: ClassVar[Any] = None
    options: Any = None
    recipe_keys: ClassVar[tuple[str, ...]] = ("similarity", "temperature")

    def __init__(self, similarity: Similarity, config: LossConfig) -> None:
        super().__init__()
        self.similarity = similarity
        self.config = config

    def forward(self, pairing: Pairing) -> Tensor:
        # Half precision is too coarse for similarities that a small temperature then magnifies.
        with disable_autocast(pairing.anchors.device):
            pairing = replace(pairing, anchors=pairing.anchors.float(), candidates=pairing.candidates.float())
            return self.compute_loss(pairing)

    def compute_loss(self, pairing: Pairing) -> Tensor:
        """Computes the loss.

        Args:
            pairing: The embeddings, in float32, and which pairs of them are positive and negative.

        Returns:
            A scalar.
        """
        raise NotImplementedError

    def compute_similarities(self, pairing: Pairing) -> Tensor:
        """Applies the recipe's `similarity`.

        Args:
            pairing: N anchors and M candidates.

        Returns:
            The similarity (N, M) of each anchor to each candidate.
        """
        scores: Tensor = self.similarity(pairing.anchors, pairing.candidates)
        return scores

    def compute_logits(self, pairing: Pairing) -> Tensor:
        """Returns the similarities (N, M) divided by the temperature."""
        return self.compute_similarities(pairing) / self.config.temperature


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Averages some of the values, without making the host wait for the GPU as indexing would.

    Args:
        values: A tensor of any shape.
        mask: A boolean tensor of the same shape.

    Returns:
        The mean of the values where the mask is true, or 0 if it is true nowhere.
    """
    return torch.where(mask, values, 0).sum() / mask.sum().clamp(min=1)


def masked_logsumexp(logits: Tensor, mask: Tensor, dim: int = 1) -> Tensor:
    """Returns the log-sum-exp of the logits (N, M) where the mask is true. The axis `dim` is kept."""
    return torch.where(mask, logits, MASK_VALUE).logsumexp(dim, keepdim=True)
