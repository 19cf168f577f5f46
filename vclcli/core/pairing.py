"""Which vectors should attract, and which repel: what a method hands to a loss."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Pairing:
    """A pair that is neither positive nor negative is ignored."""

    anchors: Tensor  # (N, D)
    candidates: Tensor  # (M, D)
    positive: Tensor  # bool (N, M)
    negative: Tensor  # bool (N, M)
    mirrored: bool = False  # anchor i and candidate i are the same clip
    population: int | None = None  # how many items the negatives were drawn from, if from more than these

    @classmethod
    def within(cls, anchors: Tensor, groups: Tensor, candidates: Tensor | None = None) -> "Pairing":
        """Clips (N, D) against each other: those of equal `groups` (N,) attract, and the rest repel."""
        same = groups[:, None] == groups
        itself = torch.eye(len(groups), dtype=torch.bool, device=groups.device)
        return cls(anchors, anchors if candidates is None else candidates, same & ~itself, ~same, True)

    @classmethod
    def across(cls, anchors: Tensor, groups: Tensor, candidates: Tensor, their_groups: Tensor) -> "Pairing":
        """Two sets, (N, D) and (M, D), with the group of each vector, (N,) and (M,)."""
        same = groups[:, None] == their_groups
        return cls(anchors, candidates, same, ~same)

    def against(self, others: Tensor, negative: Tensor) -> "Pairing":
        """The same positives, but the negatives are those of `others` (K, D) marked in `negative` (N, K)."""
        return Pairing(
            self.anchors,
            torch.cat([self.candidates, others]),
            torch.cat([self.positive, torch.zeros_like(negative)], dim=1),
            torch.cat([torch.zeros_like(self.positive), negative], dim=1),
            population=self.population,
        )

    def one_way(self) -> "Pairing":
        """For losses with two sides: the first clip of each group against the other clips."""
        if not self.mirrored:
            return self
        later = self.positive.tril().any(dim=1)
        positive, negative = (mask[~later][:, later] for mask in (self.positive, self.negative))
        return Pairing(self.anchors[~later], self.candidates[later], positive, negative)

    def pairs(self) -> tuple[Tensor, Tensor]:
        """The anchor and the candidate of every positive pair, (P, D) each."""
        rows, columns = self.positive.nonzero(as_tuple=True)
        return self.anchors[rows], self.candidates[columns]
