import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from vclcli.tracking.matching import compute_link_confidences, match_greedy, match_hungarian
from vclcli.tracking.pairs import Pairs, find_touching_pairs


def list_entries(matrix):
    rows, columns = np.nonzero(matrix)
    return Pairs(rows, columns, matrix.shape), matrix[rows, columns]


def test_greedy_takes_the_best_pair_and_hungarian_the_best_sum():
    pairs, gains = list_entries(np.array([[5.0, 4], [4, -1]]))
    assert match_greedy(pairs, gains).tolist() == [0]
    assert match_hungarian(pairs, gains).tolist() == [1, 2]


@pytest.mark.parametrize("seed", range(6))
def test_a_crowd_gets_a_best_matching_even_with_ties(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.integers(-1, 3 + 20 * (seed % 2), (300, 280)) * (rng.random((300, 280)) < 0.003 * (1 + seed))
    pairs, gains = list_entries(matrix.astype(float))
    matches = match_hungarian(pairs, gains)
    assert len(set(pairs.rows[matches])) == len(set(pairs.columns[matches])) == len(matches)
    assert gains[matches].min() > 0
    assert gains[matches].sum() == matrix.clip(0)[linear_sum_assignment(matrix.clip(0), maximize=True)].sum()


@pytest.mark.parametrize("count", [0, 20, 250])
def test_touching_pairs_are_those_that_share_a_point(count):
    rng = np.random.default_rng(count)
    first, second = (rng.integers((60, 60, 9, 9), size=(count + extra, 4)) for extra in (0, 3))
    for boxes in (first, second):
        boxes[:, 2:] += boxes[:, :2]
    wanted = [
        (row, column)
        for row, a in enumerate(first.tolist())
        for column, b in enumerate(second.tolist())
        if max(a[0], b[0]) <= min(a[2], b[2]) and max(a[1], b[1]) <= min(a[3], b[3])
    ]
    rows, columns, _ = find_touching_pairs(first.astype(float), second.astype(float))
    assert list(zip(rows.tolist(), columns.tolist(), strict=True)) == wanted


def test_a_links_confidence_comes_from_its_best_alternative():
    pairs, distances = list_entries(np.array([[1.0, 27, 1e3], [8, 1e3, 1e3], [1e3, 1e3, 8]]))
    found = compute_link_confidences(pairs, distances, np.array([0, 8]))
    assert found == pytest.approx(1 - np.exp([-2 / 1, -10 / 2]), abs=1e-4)
