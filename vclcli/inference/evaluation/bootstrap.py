"""Confidence intervals from resampling the groups of test videos, and from the spread of a setting's seeds.

Clips of one recording are right or wrong together, so resampling single videos would give too narrow an
interval. Seeds are too few to resample, so their share comes from Student's t distribution.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from vclcli.data.loading.sampling import FloatArray

_NUM_RESAMPLES = 2000
_TAIL = 0.025
_MAX_GROUPS = 5000  # More are joined at random, which saves memory and leaves them independent.
# If two models differ on fewer groups, even a win on every one of them happens by chance over 5% of the time.
_MIN_DIFFERING_GROUPS = 6


@dataclass(frozen=True)
class Score:
    """A percentage of the test videos, with its 95% confidence interval.

    Attributes:
        value: The percentage. With several seeds it is their mean.
        low: The low end of the interval, from resampling the groups of test videos. The spread between
            seeds widens it.
        high: Its high end.
    """

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1f} ({self.low:.0f}-{self.high:.0f})"


class Resampled(NamedTuple):
    """A score, and what is needed to compare it with another.

    Attributes:
        score: The score.
        draws: Its value in each resample (R,).
        group_means: The mean outcome of each group (G,), which is NaN if the group is not scored.
        by_seed: The score of each seed (S,).
    """

    score: Score
    draws: FloatArray
    group_means: FloatArray
    by_seed: FloatArray

    def differs_from(self, other: "Resampled") -> bool:
        """Checks that the 95% interval of the difference, over the same resampled groups, leaves out 0."""
        if (np.abs(self.group_means - other.group_means) > 0).sum() < _MIN_DIFFERING_GROUPS:
            return False
        difference = self.by_seed.mean() - other.by_seed.mean()
        low, high = _compute_interval(difference, self.draws - other.draws, [self.by_seed, other.by_seed])
        return low > 0 or high < 0


class GroupBootstrap:
    """One fixed set of resamples of the groups of Q test videos, on which any number of models are scored.

    Args:
        groups: The name of each video's group.
    """

    def __init__(self, groups: Sequence[str]) -> None:
        rng = np.random.default_rng(0)
        names, indices = np.unique(np.asarray(groups, str), return_inverse=True)
        self._num_groups = min(len(names), _MAX_GROUPS)
        self._group_of_video = rng.permutation(len(names))[indices] % self._num_groups
        chances = np.full(self._num_groups, 1 / self._num_groups)
        self._counts = rng.multinomial(self._num_groups, chances, _NUM_RESAMPLES).astype(np.float64)

    def resample(self, outcomes: FloatArray) -> Resampled:
        """Scores one setting.

        Args:
            outcomes: For each of its S seeds, each video's outcome (S, Q): from 0 for wrong to 1 for right,
                or NaN if the video is not scored. The same videos must be scored with every seed.
        """
        is_scored = ~np.isnan(outcomes[0])
        groups = self._group_of_video[is_scored]
        sizes = np.bincount(groups, minlength=self._num_groups)
        sums = np.bincount(groups, outcomes[:, is_scored].mean(axis=0), self._num_groups)
        with np.errstate(invalid="ignore"):  # A resample may hold no group that is scored.
            draws = 100 * (self._counts @ sums) / (self._counts @ sizes)
            group_means = sums / sizes

        by_seed = 100 * outcomes[:, is_scored].mean(axis=1)
        low, high = _compute_interval(by_seed.mean(), draws, [by_seed])
        # Groups that all agree show no spread, though there may be too few to be sure of anything. This is
        # the exact lower limit for groups that are all right.
        limit = 100 * _TAIL ** (1 / np.count_nonzero(sizes))
        values = (by_seed.mean(), np.clip(low, 0, limit), np.clip(high, 100 - limit, 100))
        return Resampled(Score(*(round(float(value), 2) for value in values)), draws, group_means, by_seed)

    def score(self, outcomes: FloatArray) -> Score:
        """Scores one model by each video's outcome (Q,), as `resample` takes them."""
        return self.resample(outcomes[None]).score


def _compute_interval(value: float, draws: FloatArray, seed_sets: list[FloatArray]) -> tuple[float, float]:
    """Returns the percentile interval of the draws (R,), widened by the spread within each set of seeds.

    The widening is what Welch's interval for all sources of variance has over the normal one for the groups.
    """
    low, high = np.nanquantile(draws, [_TAIL, 1 - _TAIL])
    varied = [seeds for seeds in seed_sets if np.ptp(seeds) > 0]
    if not varied:
        return float(low), float(high)
    group_variance = np.nanvar(draws)
    seed_variances = np.array([seeds.var(ddof=1) / len(seeds) for seeds in varied])
    variance = group_variance + seed_variances.sum()
    degrees = variance**2 / (seed_variances**2 / [len(seeds) - 1 for seeds in varied]).sum()
    widening = np.sqrt(max(0, stdtrit(degrees, _TAIL) ** 2 * variance - ndtri(_TAIL) ** 2 * group_variance))
    return float(value - np.hypot(value - low, widening)), float(value + np.hypot(high - value, widening))
