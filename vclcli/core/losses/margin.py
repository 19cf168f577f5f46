"""Losses that keep negatives a margin away. They need a similarity that is a distance."""

from collections.abc import Callable
from typing import ClassVar

import torch
from torch import Tensor

from vclcli.core.losses.base import LOWEST, Loss, log_sum_exp, mean_over
from vclcli.core.pairing import Pairing
from vclcli.core.similarity import Metric


def _random(squares: Tensor, rising: Tensor, counts: Tensor) -> Tensor:
    return (torch.rand_like(squares) * counts).long()


def _hard(squares: Tensor, rising: Tensor, counts: Tensor) -> Tensor:
    return torch.zeros_like(squares, dtype=torch.long)


def _semi_hard(squares: Tensor, rising: Tensor, counts: Tensor) -> Tensor:
    """The nearest negative beyond the positive; if there is none, the farthest."""
    return torch.searchsorted(rising, squares, right=True)


# From all distances (N, M), each anchor's negative ones in rising order (N, M) and their number (N, 1), to
# the place in that order of each pair's negative.
MINING: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "random": _random,
    "semi_hard": _semi_hard,
    "hard": _hard,
}


class MarginLoss(Loss):
    recipe_keys: ClassVar[tuple[str, ...]] = ("similarity", "margin")
    similarity: Metric

    def distances(self, pairing: Pairing) -> Tensor:
        return self.similarity.distance(self.scores(pairing))


class Pair(MarginLoss):
    """Hadsell et al. 2006. The two kinds of pair are averaged apart, or the many would drown the few."""

    def measure(self, pairing: Pairing) -> Tensor:
        distances = self.distances(pairing)
        pushed = (self.tuning.margin - distances).relu().square()
        return (mean_over(distances.square(), pairing.positive) + mean_over(pushed, pairing.negative)) / 2


class Triplet(MarginLoss):
    """Schroff et al. 2015, on squared distances, with one mined negative for each positive pair."""

    recipe_keys: ClassVar[tuple[str, ...]] = (*MarginLoss.recipe_keys, "mining")

    def measure(self, pairing: Pairing) -> Tensor:
        squares = self.distances(pairing).square()
        rising = squares.masked_fill(~pairing.negative, -LOWEST).sort(dim=1).values
        counts = pairing.negative.sum(dim=1, keepdim=True)
        places = MINING[self.tuning.mining](squares.detach(), rising.detach(), counts)
        mined = rising.gather(1, places.minimum(counts - 1).clamp(min=0))
        return mean_over((squares - mined + self.tuning.margin).relu(), pairing.positive & (counts > 0))


class Lifted(MarginLoss):
    """Song et al. 2016: each positive pair against all negatives of both its members."""

    def measure(self, pairing: Pairing) -> Tensor:
        distances = self.distances(pairing)
        of_anchor, of_candidate = (
            log_sum_exp(self.tuning.margin - distances, pairing.negative, dim) for dim in (1, 0)
        )
        violations = (distances + torch.logaddexp(of_anchor, of_candidate)).relu()
        return mean_over(violations.square(), pairing.positive) / 2
