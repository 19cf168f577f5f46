"""Confidence intervals from resampling the groups of test videos, and the seeds of a setting.

Clips of one recording are right or wrong together, so resampling single videos would give too narrow an
interval. Seeds are resampled with the groups, as in Sellam et al. (2022), <https://arxiv.org/abs/2106.16163>.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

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
        low: The low end of the interval, from resampling the groups of test videos, and any seeds.
        high: Its high end.
    """

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.1f} ({self.low:.0f}-{self.high:.0f})"


class Resampled(NamedTuple):
    """A score, its value in each resample (R,), and the mean outcome of each group (G,), NaN if unscored."""

    score: Score
    draws: FloatArray
    group_means: FloatArray

    def differs_from(self, other: "Resampled") -> bool:
        """Checks that the 95% interval of the difference, over the same resampled groups, leaves out 0."""
        if (np.abs(self.group_means - other.group_means) > 0).sum() < _MIN_DIFFERING_GROUPS:
            return False
        low, high = np.nanquantile(self.draws - other.draws, [_TAIL, 1 - _TAIL])
        return bool(low > 0 or high < 0)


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
        self._counts = _draw_counts(rng, self._num_groups)

    def resample(self, outcomes: FloatArray, seed: int = 0) -> Resampled:
        """Scores one setting.

        Args:
            outcomes: For each of its S seeds, each video's outcome (S, Q): from 0 for wrong to 1 for right,
                or NaN if the video is not scored. The same videos must be scored with every seed.
            seed: Decides how the seeds are resampled. Settings that are compared need different ones.
        """
        is_scored = ~np.isnan(outcomes[0])
        groups = self._group_of_video[is_scored]
        sizes = np.bincount(groups, minlength=self._num_groups)
        sums = np.stack([np.bincount(groups, row[is_scored], self._num_groups) for row in outcomes], axis=1)
        seed_shares = _draw_counts(np.random.default_rng([1, seed]), len(outcomes)) / len(outcomes)
        with np.errstate(invalid="ignore"):  # A resample may hold no group that is scored.
            draws = 100 * (self._counts @ sums * seed_shares).sum(axis=1) / (self._counts @ sizes)
            group_means = sums.mean(axis=1) / sizes

        low, high = np.nanquantile(draws, [_TAIL, 1 - _TAIL])
        # Groups that all agree show no spread, though there may be too few to be sure of anything. This is
        # the exact lower limit for groups that are all right.
        limit = 100 * _TAIL ** (1 / np.count_nonzero(sizes))
        values = (100 * outcomes[:, is_scored].mean(), min(low, limit), max(high, 100 - limit))
        return Resampled(Score(*(round(float(value), 2) for value in values)), draws, group_means)

    def score(self, outcomes: FloatArray) -> Score:
        """Scores one model by each video's outcome (Q,), as `resample` takes them."""
        return self.resample(outcomes[None]).score


def _draw_counts(rng: np.random.Generator, num_items: int) -> FloatArray:
    """Returns how often each item is drawn in each resample (R, items)."""
    return rng.multinomial(num_items, np.full(num_items, 1 / num_items), _NUM_RESAMPLES).astype(np.float64)
