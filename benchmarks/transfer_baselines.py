"""The baselines of `transfer.py`: features that learn nothing, and frozen models.

Each baseline has the advantages that a trained model has. Its features may be standardised or whitened with
the statistics of the training clips, and may keep the order of time. The validation folds choose among these.
"""

from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d
from transfer_protocol import TransferSet

from vclcli.core.encoders.whitening import compute_whitening_matrix
from vclcli.core.time_order import compute_weights_in_sequence
from vclcli.inference.evaluation.motion_histogram import compute_motion_histograms, read_small_clip
from vclcli.inference.search.knn import Vectors, l2_normalize

_DIFFERENCE_SIDE = 16
_TERM_COUNTS = (1, 3, 5, 11)
_TIME_ORDERS = (1, 3)
_SHRINKAGES = (None, 1000, 30, 3)  # None leaves the features as they are, and 1000 only standardises them.


def compute_unlearned_features(transfer_set: TransferSet) -> dict[str, Vectors]:
    """Returns the clips' features by name, each as the cosine terms (N, terms, D) of its course in time."""
    rows: dict[str, list[Tensor]] = {"Frame differences": [], "Motion histogram": []}
    for sample in transfer_set.list_samples():
        clip = read_small_clip(sample)
        for name, steps in zip(
            rows, (_compute_differences(clip), compute_motion_histograms(clip)), strict=True
        ):
            rows[name].append(compute_weights_in_sequence(steps, _TERM_COUNTS[-1]).T @ steps / len(steps))
    return {name: torch.stack(features).numpy() for name, features in rows.items()}


def tune_baseline(transfer_set: TransferSet, terms: Vectors) -> Vectors:
    """Returns unit vectors of the terms (N, terms, D), in the variant with the best validation recall."""
    variants = []
    for shrinkage in _SHRINKAGES:
        scaled = terms if shrinkage is None else _whiten_terms(terms, transfer_set.is_searched, shrinkage)
        for count, time_order in product(_TERM_COUNTS, _TIME_ORDERS):
            parts = [scaled[:, 0], time_order * scaled[:, 1:count].reshape(len(terms), -1)]
            variants.append(l2_normalize(np.concatenate(parts, axis=1)))
    return max(
        variants, key=lambda each: transfer_set.score_recall(each, transfer_set.validation_folds).value
    )


def _whiten_terms(terms: Vectors, is_training: np.ndarray, shrinkage: float) -> Vectors:
    """Centres the terms (N, terms, D), and gives them all the one whitening that suits them together."""
    centred = terms - terms[is_training].mean(axis=0)
    standardised = centred / (centred[is_training].std(axis=(0, 1)) + 1e-6)
    rows = torch.from_numpy(standardised[is_training]).flatten(0, 1)
    return standardised @ compute_whitening_matrix(rows.T @ rows / len(rows), shrinkage).numpy()


def _compute_differences(clip: Tensor) -> Tensor:
    return adaptive_avg_pool2d(clip.mean(dim=0).diff(dim=0), _DIFFERENCE_SIDE).flatten(1)
