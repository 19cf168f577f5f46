"""Losses that keep negatives a margin away. They need a similarity that is a distance."""

from collections.abc import Callable

import torch
from torch import Tensor

from vclcli.core.losses.base import LOWEST, Loss, log_sum_exp, mean_over
from vclcli.core.pairing import Pairing
from vclcli.core.similarity import Metric


def _random(near: Tensor, far: Tensor) -> Tensor:
    return torch.rand_like(far)


def _hard(near: Tensor, far: Tensor) -> Tensor:
    return -far


def _semi_hard(near: Tensor, far: Tensor) -> Tensor:
    """The nearest negative beyond the positive; if there is none, the farthest."""
    return torch.where(far > near, 1 / (1 + far), far - near - 1)


# From the positive's distance (P, 1) and the others' (P, M) to how much each is wanted as the negative.
MINING: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "random": _random,
    "semi_hard": _semi_hard,
    "hard": _hard,
}


class MarginLoss(Loss):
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

    def measure(self, pairing: Pairing) -> Tensor:
        squares = self.distances(pairing).square()
        rows, columns = pairing.positive.nonzero(as_tuple=True)
        near, far, allowed = squares[rows, columns, None], squares[rows], pairing.negative[rows]
        wanted = MINING[self.tuning.mining](near.detach(), far.detach()).masked_fill(~allowed, LOWEST)
        mined = far.gather(1, wanted.argmax(dim=1, keepdim=True))
        return mean_over((near - mined + self.tuning.margin).relu(), allowed.any(dim=1, keepdim=True))


class Lifted(MarginLoss):
    """Song et al. 2016: each positive pair against all negatives of both its members."""

    def measure(self, pairing: Pairing) -> Tensor:
        distances = self.distances(pairing)
        of_anchor, of_candidate = (
            log_sum_exp(self.tuning.margin - distances, pairing.negative, dim) for dim in (1, 0)
        )
        violations = (distances + torch.logaddexp(of_anchor, of_candidate)).relu()
        return mean_over(violations.square(), pairing.positive) / 2
