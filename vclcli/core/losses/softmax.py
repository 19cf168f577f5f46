"""Losses that pick the positive from among the negatives."""

import math
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import softplus

from vclcli.core.losses.base import Loss, log_sum_exp, mean_over
from vclcli.core.losses.tiled import TiledLoss
from vclcli.core.pairing import Pairing


class NtXent(TiledLoss):
    """Chen et al. 2020. With several positives, the logs are averaged."""

    positives_inside_log = False

    def measure(self, pairing: Pairing) -> Tensor:
        compared, positives, count = self.row_sums(pairing)
        return (count * compared - positives).sum() / count.sum().clamp(min=1)


class InfoNce(TiledLoss):
    """Van den Oord et al. 2018. Several positives are summed inside the log, so one good match is enough."""

    positives_inside_log = True

    def measure(self, pairing: Pairing) -> Tensor:
        compared, positives, count = self.row_sums(pairing)
        return mean_over(compared - positives, count > 0)


class NPair(Loss):
    """Sohn 2016: each pair's first member against the second members. The paper has `dot` and t = 1."""

    def measure(self, pairing: Pairing) -> Tensor:
        pairing = pairing.one_way()
        logits = self.logits(pairing)
        return mean_over(softplus(log_sum_exp(logits, pairing.negative) - logits), pairing.positive)


class MilNce(Loss):
    """Miech et al. 2020: an anchor matches a bag of candidates, in both directions. Never below log 2."""

    def measure(self, pairing: Pairing) -> Tensor:
        pairing = pairing.one_way()
        logits, positive = self.logits(pairing), pairing.positive
        compared = positive | pairing.negative
        anchor_to_all = log_sum_exp(logits, compared)
        all_to_bag = log_sum_exp(log_sum_exp(logits, compared, dim=0).expand_as(logits), positive)
        losses = torch.logaddexp(anchor_to_all, all_to_bag) - log_sum_exp(logits, positive)
        return mean_over(losses, positive.any(dim=1, keepdim=True))


class Decoupled(Loss):
    """Yeh et al. 2022: the positive is left out of the denominator, so the loss may be negative."""

    def measure(self, pairing: Pairing) -> Tensor:
        logits, negative = self.logits(pairing), pairing.negative
        counted = pairing.positive & negative.any(dim=1, keepdim=True)
        return mean_over(log_sum_exp(logits, negative) - logits, counted)


class Debiased(Loss):
    """Chuang et al. 2020: discounts the share `class_prior` of negatives that are positives in truth."""

    recipe_keys: ClassVar[tuple[str, ...]] = (*Loss.recipe_keys, "class_prior")

    def measure(self, pairing: Pairing) -> Tensor:
        scores, negative = self.scores(pairing), pairing.negative
        temperature, prior = self.tuning.temperature, self.tuning.class_prior
        logits = scores / temperature
        count = negative.sum(dim=1, keepdim=True).clamp(min=1)
        # All in logs, as multiples of the positive's term.
        excess = self.log_mean_negative(logits, negative, count) - logits
        floor = scores.detach().min().clamp(max=-1) / temperature - logits
        gap = (math.log(prior) if prior else -math.inf) - excess
        corrected = excess + torch.log1p(-gap.clamp(max=-1e-6).exp()) - math.log(1 - prior)
        estimate = torch.where(gap < 0, torch.maximum(corrected, floor), floor) + count.log()
        return mean_over(softplus(estimate), pairing.positive & negative.any(dim=1, keepdim=True))

    def log_mean_negative(self, logits: Tensor, negative: Tensor, count: Tensor) -> Tensor:
        return log_sum_exp(logits, negative) - count.log()


class HardNegative(Debiased):
    """Robinson et al. 2021: as debiased, with each negative weighted by its own term to the `hardness`."""

    recipe_keys: ClassVar[tuple[str, ...]] = (*Debiased.recipe_keys, "hardness")

    def log_mean_negative(self, logits: Tensor, negative: Tensor, count: Tensor) -> Tensor:
        weights = self.tuning.hardness * logits
        return log_sum_exp(weights + logits, negative) - log_sum_exp(weights, negative)
