"""Which samples make a batch, and where their clips start."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
# From the number of possible starts in each sample (B,) to the starts of its clips (B, clips).
ClipSampler = Callable[[Integers, np.random.Generator], Integers]


def anywhere(choices: Integers, rng: np.random.Generator) -> Integers:
    """Two independent starts."""
    return rng.integers(choices[:, None], size=(len(choices), 2))


def decreasing_gap(choices: Integers, rng: np.random.Generator) -> Integers:
    """CVRL's two starts: the chance of a gap falls linearly with its length."""
    gaps = (choices * (1 - np.sqrt(1 - rng.random(len(choices))))).astype(np.int64)
    first = rng.integers(choices - gaps)
    return rng.permuted(np.stack([first, first + gaps], axis=1), axis=1)


SAMPLERS: dict[str, ClipSampler] = {"anywhere": anywhere, "gap": decreasing_gap}


def evenly_spread(choices: int, most: int) -> Integers:
    """Up to `most` different starts, each in the middle of its share of the sample."""
    count = min(choices, most)
    return ((np.arange(count) + 0.5) * choices / count).astype(np.int64)


def batch_at(step: int, samples: int, batch_size: int, seed: int) -> Integers:
    """The samples of one step (batch_size,), none twice. They depend on nothing else, so a run can resume."""
    epoch, position = divmod(step, samples // batch_size)
    return _order(samples, seed, epoch)[position * batch_size : (position + 1) * batch_size]


@lru_cache(maxsize=2)
def _order(samples: int, seed: int, epoch: int) -> Integers:
    return np.random.default_rng([seed, 0, epoch]).permutation(samples)
