"""The parts of a timeline's model, against values that are worked out by hand or by brute force."""

from itertools import product

import numpy as np
import pytest

from vclcli.inference.timelines.activity import describe_regions
from vclcli.inference.timelines.markov import count_transitions, smooth
from vclcli.inference.timelines.masks import keep_largest_region, match_exposure
from vclcli.inference.timelines.steps import gather_context


@pytest.mark.parametrize("seed", range(3))
def test_smoothing_sums_over_every_path(seed):
    rng = np.random.default_rng(seed)
    scores, transitions = rng.normal(size=(5, 3)), rng.dirichlet(np.ones(3), 3)
    expected = np.zeros((5, 3))
    for path in product(range(3), repeat=5):
        expected[range(5), path] += (
            np.exp(scores[range(5), path].sum()) * transitions[path[:-1], path[1:]].prod()
        )
    assert smooth(scores, transitions) == pytest.approx(expected / expected.sum(axis=1, keepdims=True))


def test_a_label_that_ends_in_unknown_time_counts_as_a_change_of_class():
    transitions = count_transitions([np.array([0, 0, 0, 1, 1, -1, -1, 0])], 2)
    assert transitions == pytest.approx(np.array([[2.3, 2.3], [1.3, 1.3]]) / [[4.6], [2.6]])
    assert count_transitions([np.array([0, 0, 0, 0, -1])], 3)[0] == pytest.approx(
        np.array([3.3, 0.8, 0.8]) / 4.9
    )


def test_the_context_holds_means_before_and_after_and_repeats_the_ends():
    middle, first = gather_context(np.arange(100, dtype=np.float32)[:, None], np.array([50, 0]))
    offsets = [1, 2.5, 5, 8.5, 13, 19.5]
    assert middle == pytest.approx([50, *(50 + sign * offset for offset in offsets for sign in (1, -1))])
    assert first == pytest.approx([0, *(value for offset in offsets for value in (offset, 0))])


def test_a_region_is_described_by_its_size_and_shape_whichever_way_it_lies():
    masks = np.zeros((3, 61, 61), np.float32)
    masks[0, 28:33, 15:46] = masks[1, 15:46, 28:33] = 1
    lying, standing, empty = describe_regions(masks)
    assert lying == pytest.approx(standing, abs=1e-4)
    # n pixels that lie 1/30 apart have a variance of (n * n - 1) / 12 / 900.
    assert lying[:3] == pytest.approx([155**0.5 / 61, (80 / 900) ** 0.5, (2 / 900) ** 0.5], rel=0.04)
    assert not empty.any()


def test_a_figure_in_two_parts_is_kept_and_a_speck_is_not():
    masks = np.zeros((3, 30, 40), np.float32)
    masks[0, 5:10, 5:12] = masks[0, 5:10, 15:20] = masks[1, 6:8, 6:8] = 1
    figures = masks.copy()
    masks[0, 22:26, 30:34] = 1
    assert (keep_largest_region(masks) == figures).all()


def test_a_change_of_exposure_is_undone_whatever_stands_in_the_picture():
    picture = np.random.default_rng(0).uniform(40, 200, (3, 36, 48)).astype(np.float32)
    frame = picture.copy()
    frame[:, :18, :16] = 10
    assert match_exposure(0.6 * frame[None] + 15, picture)[0] == pytest.approx(frame, abs=3)
