"""Measures how far the values and gradients of vcl's losses lie from those of lightly, on random input."""

import sys
from collections import defaultdict
from collections.abc import Callable
from itertools import product

import torch
from measure import check_at_most, import_lightly_losses
from torch import Tensor
from torch.nn.functional import normalize

from vclcli.core.losses import LOSSES
from vclcli.core.losses.base import LossConfig
from vclcli.core.losses.pairing import Pairing
from vclcli.core.losses.similarity import CosineSimilarity
from vclcli.core.projections.prototypes import compute_swapped_prediction_loss
from vclcli.core.projections.sinkhorn import sinkhorn

SHAPES = [(2, 3), (7, 16), (64, 128), (256, 32)]  # Each is a batch size B and a number of dimensions D.
TEMPERATURES = (0.07, 0.5)
QUEUE_SIZE = 512
SINKHORN_EPSILON = 0.05  # This is lightly's default.

LossFunction = Callable[[Tensor, Tensor], Tensor]  # It takes the embeddings (B, D) of two views.


def build_vcl_losses(batch_size: int, temperature: float, queue: Tensor) -> dict[str, LossFunction]:
    """Builds vcl's losses by name. `queue` holds unit vectors (QUEUE_SIZE, D), which are negatives."""
    video_ids = torch.arange(batch_size)

    def pair_within_batch(first: Tensor, second: Tensor) -> Pairing:
        return Pairing.within(torch.cat([first, second]), video_ids.repeat(2))

    def pair_across_views(first: Tensor, second: Tensor) -> Pairing:
        return Pairing.across(first, video_ids, second, video_ids)

    def pair_with_queue(first: Tensor, second: Tensor) -> Pairing:
        queue_ids = torch.full((len(queue),), -1)
        return pair_across_views(first, second).with_negatives(queue, video_ids, queue_ids)

    def build_loss(name: str, pair: Callable[[Tensor, Tensor], Pairing]) -> LossFunction:
        loss = LOSSES[name](CosineSimilarity(queue.shape[1]), LossConfig(temperature=temperature))
        return lambda first, second: loss(pair(first, second))

    def swav(first: Tensor, second: Tensor) -> Tensor:
        scores = [normalize(first), normalize(second)]
        codes = [sinkhorn(view_scores, SINKHORN_EPSILON) for view_scores in scores]
        return compute_swapped_prediction_loss(
            torch.stack(scores, dim=1), torch.stack(codes, dim=1), temperature
        )

    def sigreg(first: Tensor, second: Tensor) -> Tensor:
        """Takes the first view for the global one, as `levjepa` does."""
        terms = []
        for view in (first, second):
            torch.manual_seed(0)  # lightly draws the same directions from this seed.
            terms.append(build_loss("sigreg", pair_across_views)(view, first))
        return torch.stack(terms).mean()

    return {
        "nt_xent": build_loss("nt_xent", pair_within_batch),
        "info_nce with a queue": build_loss("info_nce", pair_with_queue),
        "decoupled": build_loss("decoupled", pair_within_batch),
        "simsiam": build_loss("simsiam", pair_across_views),
        "byol": build_loss("byol", pair_across_views),
        "vicreg": build_loss("vicreg", pair_within_batch),
        "swav": swav,
        "sigreg": sigreg,
    }


def build_lightly_losses(temperature: float, queue: Tensor) -> dict[str, LossFunction]:
    """Builds lightly's counterparts of `build_vcl_losses`, under the same names."""
    lightly = import_lightly_losses()

    def info_nce(first: Tensor, second: Tensor) -> Tensor:
        loss = lightly.NTXentLoss(temperature, memory_bank_size=tuple(queue.shape))
        loss.memory_bank.bank = queue.clone()
        return loss(first, second)

    def simsiam(first: Tensor, second: Tensor) -> Tensor:
        return lightly.NegativeCosineSimilarity()(first, second.detach())

    def byol(first: Tensor, second: Tensor) -> Tensor:
        return 4 + 4 * simsiam(first, second)  # BYOL adds 2 - 2 cos for each of its two directions.

    def swav(first: Tensor, second: Tensor) -> Tensor:
        return lightly.SwaVLoss(temperature)([normalize(first), normalize(second)], [])

    def sigreg(first: Tensor, second: Tensor) -> Tensor:
        # lightly's weights add up to 1, where vcl gives the invariance term a weight of 1.
        total_weight = 1 + LossConfig.sigreg_weight
        torch.manual_seed(0)
        loss = lightly.LeJEPALoss(LossConfig.sigreg_weight / total_weight)
        return total_weight * loss(global_proj=first[None], local_proj=second[None])

    return {
        "nt_xent": lightly.NTXentLoss(temperature),
        "info_nce with a queue": info_nce,
        "decoupled": lightly.DCLLoss(temperature),
        "simsiam": simsiam,
        "byol": byol,
        "vicreg": lightly.VICRegLoss(),
        "swav": swav,
        "sigreg": sigreg,
    }


def compute_value_and_gradient(loss: LossFunction, views: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the loss of two views' embeddings (2, B, D), and its gradient with respect to them."""
    views = views.clone().requires_grad_()
    value = loss(views[0], views[1])
    (gradient,) = torch.autograd.grad(value, views)
    return value.detach(), gradient


def compute_relative_error(actual: Tensor, expected: Tensor) -> float:
    """Returns the L2 norm of the difference, as a fraction of that of `expected`."""
    return float((actual - expected).norm() / expected.norm())


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    torch.manual_seed(0)
    errors: dict[str, list[float]] = defaultdict(list)
    for (batch_size, dimensions), temperature in product(SHAPES, TEMPERATURES):
        views = torch.randn(2, batch_size, dimensions)
        queue = normalize(torch.randn(QUEUE_SIZE, dimensions))
        lightly_losses = build_lightly_losses(temperature, queue)
        for name, vcl_loss in build_vcl_losses(batch_size, temperature, queue).items():
            value, gradient = compute_value_and_gradient(vcl_loss, views)
            expected_value, expected_gradient = compute_value_and_gradient(lightly_losses[name], views)
            errors[f"{name}, value"].append(compute_relative_error(value, expected_value))
            errors[f"{name}, gradient"].append(compute_relative_error(gradient, expected_gradient))
    met = []
    for name, values in errors.items():
        met.append(check_at_most(f"{name}, error in millionths", 1e6 * max(values), 100))
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
