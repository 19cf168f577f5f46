"""Keeps the order of time in a mean, by the first terms of a discrete cosine transform.

The plain mean of a sequence is the same backwards. Its mean under half a cosine says how the start differs
from the end, and under a whole cosine how the middle differs from both. The terms do not depend on the
sequence's length, so a slow action still matches a quick one.
"""

import math

import torch
from torch import Tensor

NUM_SAMPLE_TERMS = 3  # A sample's vector holds the mean of its clips' vectors and two cosine terms.


def compute_cosine_weights(ranks: Tensor, counts: Tensor, num_terms: int) -> Tensor:
    """Returns each item's weight (N, num_terms) in each term. The first term is the plain mean.

    Args:
        ranks: Each item's place in its sequence (N,), from 0.
        counts: The length of each item's sequence (N,). A sequence has no more terms than items, and the
            further terms are zero.
        num_terms: The number of terms.
    """
    terms = torch.arange(num_terms, device=ranks.device)
    weights = torch.cos(math.pi * terms * ((ranks + 0.5) / counts)[:, None])
    return weights * (terms < counts[:, None])


def compute_weights_in_sequence(items: Tensor, num_terms: int) -> Tensor:
    """Does what `compute_cosine_weights` does for the items (N, ...) of one sequence."""
    # The length is computed as a tensor, so that an exported graph does not fix it to the example's.
    ones = torch.ones(items.shape[0], device=items.device)
    return compute_cosine_weights(ones.cumsum(dim=0) - 1, ones * ones.sum(), num_terms)


def expand_in_time(vectors: Tensor, weights: Tensor, time_order: float) -> Tensor:
    """Turns clips' vectors (N, D) into rows (N, terms x D) whose sum over a sample is that sample's vector.

    Args:
        vectors: The unit vectors of the clips.
        weights: The result of `compute_cosine_weights` for the clips.
        time_order: The weight of the cosine terms, where that of the mean is 1.
    """
    scaled = torch.cat([weights[:, :1], time_order * weights[:, 1:]], dim=1)
    return (scaled[:, :, None] * vectors[:, None]).flatten(1)


def expand_sample_in_time(vectors: Tensor, time_order: float) -> Tensor:
    """Does what `expand_in_time` does for all the clips of one sample. At 0, it changes nothing."""
    if not time_order:
        return vectors
    return expand_in_time(vectors, compute_weights_in_sequence(vectors, NUM_SAMPLE_TERMS), time_order)
