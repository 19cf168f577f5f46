"""Adds up a network's outputs for the clips of each sample, without waiting for the device at each batch."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vclcli.core.time_order import NUM_SAMPLE_TERMS, compute_cosine_weights, expand_in_time
from vclcli.core.transfer import to_device
from vclcli.data.loading.sampling import IntArray

_MAX_PENDING_VALUES = 2**23


class SampleSums:
    """One sum of D values for each of N samples. Rows wait on the device, and are fetched many at a time."""

    def __init__(self, num_samples: int, width: int) -> None:
        self._sums = np.zeros((num_samples, width), np.float32)
        self._sample_indices: list[IntArray] = []
        self._rows: list[Tensor] = []
        self._num_pending_values = 0

    def add(self, sample_indices: IntArray, rows: Tensor) -> None:
        """Adds float32 rows (M, D) to the sums of these samples (M,)."""
        self._sample_indices.append(sample_indices)
        self._rows.append(rows)
        self._num_pending_values += rows.numel()
        if self._num_pending_values >= _MAX_PENDING_VALUES:
            self.fetch()

    def fetch(self) -> NDArray[np.float32]:
        """Waits for the device, and returns the sums (N, D)."""
        if self._rows:
            np.add.at(self._sums, np.concatenate(self._sample_indices), torch.cat(self._rows).cpu().numpy())
            self._sample_indices, self._rows, self._num_pending_values = [], [], 0
        return self._sums


class ClipOrder:
    """Follows the clips of N samples as they come, and expands their vectors so that a sum keeps their order.

    Args:
        counts: The number of clips of each sample (N,).
        time_order: The value of the recipe key `time_order`.
    """

    def __init__(self, counts: IntArray, time_order: float) -> None:
        self._counts = counts
        self._first_clips = counts.cumsum() - counts
        self._time_order = time_order
        self._num_seen = 0

    def expand(self, sample_indices: IntArray, vectors: list[Tensor]) -> list[Tensor]:
        """Returns the rows to add up, given the samples (M,) of the next clips and some vectors (M, D)."""
        ranks = self._num_seen + np.arange(len(sample_indices)) - self._first_clips[sample_indices]
        self._num_seen += len(sample_indices)
        counts = torch.from_numpy(self._counts[sample_indices])
        weights = compute_cosine_weights(torch.from_numpy(ranks), counts, NUM_SAMPLE_TERMS)
        weights = to_device(weights, vectors[0].device)
        return [expand_in_time(rows, weights, self._time_order) for rows in vectors]
