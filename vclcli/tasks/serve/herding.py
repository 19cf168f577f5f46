"""Chooses what to label next by uncertainty herding (Bae et al., arXiv:2412.20644).

Each labelled vector covers those that are similar to it. The next choice is the candidate that adds the most
coverage, counting most where a linear classifier of the labels so far is unsure. With no labels, it takes a
typical member of each cluster in turn. With many, it goes to the borders between the classes.
"""

from collections.abc import Sequence

import numpy as np

from vclcli.inference.search.knn import Vectors, l2_normalize

_KERNEL_WIDTH = 3.0
_RIDGE_PENALTY = 0.3
_VARIANCE_FLOOR = 1e-3  # This is a fraction of the mean variance.
_MIN_DOUBT = 1e-3


def choose_by_herding(candidates: Vectors, seen: Vectors, names: Sequence[str], count: int) -> list[int]:
    """Returns the rows of up to `count` candidates, the most useful first. It takes time in N² + S³.

    Args:
        candidates: The vectors (N, D) that may be chosen. They also stand for the whole set.
        seen: The vectors (S, D) that the user has seen.
        names: The label of each of those. It is empty for one that was skipped.
        count: The number to choose.
    """
    if len(candidates) == 0:
        return []
    # The frames of a fixed camera are all alike, until what they share is taken away.
    every = np.concatenate([candidates, seen])
    variance = every.var(axis=0)
    scale = np.sqrt(variance + _VARIANCE_FLOOR * variance.mean() + np.finfo(np.float32).tiny)
    candidates, seen = np.split(l2_normalize((every - every.mean(axis=0)) / scale), [len(candidates)])

    doubt = _measure_doubt(candidates, seen, np.array(names, str))
    kernel = _compute_kernel(candidates, candidates)
    coverage = _compute_kernel(candidates, seen).max(axis=1, initial=0)
    chosen: list[int] = []
    for _ in range(min(count, len(candidates))):
        gains = np.maximum(kernel, coverage) @ doubt
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        coverage = np.maximum(coverage, kernel[chosen[-1]])
    return chosen


def _compute_kernel(first: Vectors, second: Vectors) -> Vectors:
    """Returns a Gaussian of the distances (N, M) between unit vectors (N, D) and (M, D)."""
    kernel: Vectors = np.exp((first @ second.T - 1) / _KERNEL_WIDTH)
    return kernel


def _measure_doubt(candidates: Vectors, seen: Vectors, names: np.ndarray) -> Vectors:
    """Returns one less the lead of each candidate's best class (N,), in a ridge regression on the labels.

    It is divided by the root of that class's labels, so that the classes fill up evenly.
    """
    labelled = seen[names != ""]
    classes, targets, sizes = np.unique(names[names != ""], return_inverse=True, return_counts=True)
    if len(classes) < 2:
        return np.ones(len(candidates), np.float32)
    gram = labelled @ labelled.T + _RIDGE_PENALTY * np.eye(len(labelled), dtype=np.float32)
    weights = labelled.T @ np.linalg.solve(gram, np.eye(len(classes), dtype=np.float32)[targets])
    scores = candidates @ weights
    second, best = np.sort(scores, axis=1)[:, -2:].T
    doubt: Vectors = (1 - best + second).clip(_MIN_DOUBT, 1) / np.sqrt(
        sizes[scores.argmax(axis=1)], dtype=np.float32
    )
    return doubt
