"""The hidden Markov model that joins the steps of a recording: its transitions, and its smoothing."""

from collections.abc import Sequence

import numpy as np

from vclcli.data.loading.sampling import FloatArray, IntArray

_PRIOR_COUNT = 0.3  # No change of class is impossible, even if the labels never show it.


def count_transitions(labels: Sequence[IntArray], num_classes: int) -> FloatArray:
    """Returns the chance (classes, classes) that a step of one class is followed by one of another.

    Args:
        labels: The class of each step of some takes, or -1 where it is not known.
        num_classes: The number of classes.
    """
    counts = np.zeros((num_classes + 1, num_classes + 1))
    for own in labels:
        np.add.at(counts, (own, np.r_[own[1:], -1]), 1)
    # Where a label just ends, some other class began.
    others = (1 - np.eye(num_classes)) / (num_classes - 1)
    counts = counts[:-1, :-1] + counts[:-1, -1:] * others + _PRIOR_COUNT
    transitions: FloatArray = counts / counts.sum(axis=1, keepdims=True)
    return transitions


def smooth(log_likelihoods: FloatArray, transitions: FloatArray) -> FloatArray:
    """Returns each step's class probabilities (N, classes) given all steps, by the forward-backward pass."""
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))
    forward, backward = likelihoods.copy(), np.ones_like(likelihoods)
    for step in range(1, len(likelihoods)):
        forward[step] *= forward[step - 1] @ transitions
        forward[step] /= forward[step].sum()
    for step in reversed(range(len(likelihoods) - 1)):
        backward[step] = transitions @ (backward[step + 1] * likelihoods[step + 1])
        backward[step] /= backward[step].sum()
    joint = forward * backward
    probabilities: FloatArray = joint / joint.sum(axis=1, keepdims=True)
    return probabilities
