"""The sums that NT-Xent and InfoNCE need of each anchor, worked out whole or a tile at a time."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from vclcli.core.losses.base import Loss, log_sum_exp
from vclcli.core.pairing import Pairing


class RowSums(NamedTuple):
    """(N, 1) each."""

    compared: Tensor  # the log of the summed exponentials of its positives and negatives
    positives: Tensor  # likewise of its positives alone, or else the sum of their logits
    count: Tensor  # of its positives


class TiledLoss(Loss):
    """With `loss_tile`, only that many anchors and candidates meet at once, forward and backward."""

    positives_inside_log: bool

    def row_sums(self, pairing: Pairing) -> RowSums:
        side = self.tuning.loss_tile
        if not side:
            return self._tile(pairing.anchors, pairing.candidates, pairing, 0, 0)
        blocks, rows = pairing.candidates.split(side), []
        for row, anchors in enumerate(pairing.anchors.split(side)):
            tiles = [
                checkpoint(
                    self._tile, anchors, block, pairing, row * side, column * side, use_reentrant=False
                )
                for column, block in enumerate(blocks)
            ]
            compared, positives, count = map(torch.stack, zip(*tiles, strict=True))
            joined = positives.logsumexp(0) if self.positives_inside_log else positives.sum(0)
            rows.append((compared.logsumexp(0), joined, count.sum(0)))
        return RowSums(*map(torch.cat, zip(*rows, strict=True)))

    def _tile(self, anchors: Tensor, candidates: Tensor, pairing: Pairing, top: int, left: int) -> RowSums:
        positive, negative = pairing.rule(slice(top, top + len(anchors)), slice(left, left + len(candidates)))
        logits = self.similarity(anchors, candidates) / self.tuning.temperature
        if self.positives_inside_log:
            positives = log_sum_exp(logits, positive)
        else:
            positives = torch.where(positive, logits, 0).sum(dim=1, keepdim=True)
        return RowSums(log_sum_exp(logits, positive | negative), positives, positive.sum(dim=1, keepdim=True))
