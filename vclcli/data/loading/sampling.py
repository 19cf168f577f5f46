"""Decides which samples make up a training batch, and which clips stand for a sample at test time."""

from enum import IntEnum
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]


class RandomStream(IntEnum):
    """The loader's independent sources of randomness. A change of a value would change every run."""

    ORDER = 0
    CLIPS = 1
    AUGMENTATION = 2
    MASKS = 3
    PLUGIN_AUGMENTATION = 4


def make_rng(seed: int, stream: RandomStream, counter: int) -> np.random.Generator:
    """Returns a generator that depends only on the seed, the stream and a step or an epoch."""
    return np.random.default_rng([seed, stream.value, counter])


def compute_uniform_starts(num_starts: int, max_clips: int) -> IntArray:
    """Returns up to `max_clips` different starts, at the centres of equal parts of `range(num_starts)`."""
    count = min(num_starts, max_clips)
    return ((np.arange(count) + 0.5) * num_starts / count).astype(np.int64)


def spread_evenly(count: int, num_samples: int) -> IntArray:
    """Returns the indices of `count` samples that are evenly spread among `num_samples`."""
    return np.arange(count) * num_samples // count


def get_batch_indices(step: int, num_samples: int, batch_size: int, seed: int) -> IntArray:
    """Returns the indices (batch_size,) of a step's samples, which depend only on the arguments.

    Each epoch shuffles the samples anew, and drops those that do not fill a last batch.
    """
    epoch, position = divmod(step, num_samples // batch_size)
    return _shuffle(num_samples, seed, epoch)[position * batch_size : (position + 1) * batch_size]


@lru_cache(maxsize=2)
def _shuffle(num_samples: int, seed: int, epoch: int) -> IntArray:
    return make_rng(seed, RandomStream.ORDER, epoch).permutation(num_samples)
