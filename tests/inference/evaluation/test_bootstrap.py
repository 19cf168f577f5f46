"""Intervals from resampling the groups of test videos, held against the binomial distribution."""

import numpy as np
import pytest
from scipy.stats import binom

from vclcli.inference.evaluation.bootstrap import GroupBootstrap


def name_groups(num_groups, size):
    return [str(number) for number in range(num_groups) for _ in range(size)]


@pytest.mark.parametrize("size", [1, 7])
def test_copies_within_a_group_do_not_narrow_the_interval(size):
    score = GroupBootstrap(name_groups(50, size)).score(np.repeat(np.arange(50) < 30, size).astype(float))
    assert score.value == 60
    assert [score.low, score.high] == pytest.approx(2 * binom.ppf([0.025, 0.975], 50, 0.6), abs=2)


def test_a_perfect_score_on_few_groups_is_not_certain():
    score = GroupBootstrap(name_groups(4, 3)).score(np.ones(12))
    assert (score.low, score.high) == (pytest.approx(100 * 0.025**0.25, abs=0.01), 100)


def test_videos_that_are_not_scored_are_left_out():
    outcomes = np.array([1, 0, np.nan, np.nan] * 10)
    assert GroupBootstrap(name_groups(40, 1)).score(outcomes).value == 50


def test_seeds_that_disagree_widen_the_interval():
    bootstrap, ranks = GroupBootstrap(name_groups(400, 1)), np.arange(400)
    steady, unsteady = (
        bootstrap.resample(np.stack([ranks < count for count in counts]).astype(float)).score
        for counts in ([200, 200, 200], [120, 200, 280])
    )
    assert steady.value == unsteady.value == 50
    assert unsteady.high - unsteady.low > 2 * (steady.high - steady.low)


def test_a_small_gain_on_the_same_videos_counts_though_the_intervals_overlap():
    bootstrap, ranks = GroupBootstrap(name_groups(100, 1)), np.arange(100)
    base, superset, other = (
        bootstrap.resample(hits[None].astype(float)) for hits in (ranks < 50, ranks < 58, ranks >= 42)
    )
    assert superset.score.low < base.score.high
    assert superset.differs_from(base)
    assert not other.differs_from(base)


def test_seeds_alone_give_students_interval():
    outcomes = np.array([[0.4], [0.5], [0.6]]).repeat(1000, axis=1)
    score = GroupBootstrap(name_groups(1000, 1)).resample(outcomes).score
    assert score.high - 50 == pytest.approx(4.303 * 10 / 3**0.5, abs=0.01)


@pytest.mark.parametrize("luck", [0, 0.1])
def test_equally_good_settings_are_seldom_told_apart(luck):
    rng, bootstrap = np.random.default_rng(0), GroupBootstrap(name_groups(200, 1))

    def train_three_seeds():
        return bootstrap.resample((rng.random((3, 200)) < rng.normal(0.6, luck, (3, 1))).astype(float))

    assert np.mean([train_three_seeds().differs_from(train_three_seeds()) for _ in range(300)]) <= 0.07
