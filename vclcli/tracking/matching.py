"""Solves the assignment problem between tracks (rows) and detections (columns).

A pair whose gain is 0 or less is never matched.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from vclcli.tracking.boxes import FloatArray, IntArray
from vclcli.tracking.pairs import MAX_DENSE_ENTRIES, Pairs

_NO_ALTERNATIVE = 500.0  # A match without any alternative is compared with this distance.


def match_matrix(gains: FloatArray) -> tuple[IntArray, IntArray]:
    """Returns the rows and columns of the matching with the largest total of `gains` (N, M), all from 0."""
    rows, columns = linear_sum_assignment(gains, maximize=True)
    is_match = gains[rows, columns] > 0
    return rows[is_match], columns[is_match]


def match_hungarian(pairs: Pairs, gains: FloatArray) -> IntArray:
    """Returns the indices of the pairs in the matching with the largest total of `gains` (K,)."""
    gains = np.maximum(gains, 0)
    if pairs.shape[0] * pairs.shape[1] <= MAX_DENSE_ENTRIES:
        return _solve(pairs, gains)

    # A pair that gains more than its two best rivals together is in every best matching. In a crowd that
    # settles most pairs, and leaves a small matrix.
    is_settled = gains > sum(_find_best_rivals(pairs, gains))
    is_taken = np.isin(pairs.rows, pairs.rows[is_settled]) | np.isin(pairs.columns, pairs.columns[is_settled])
    remaining = np.flatnonzero(~is_taken & (gains > 0))
    used_rows, rows = np.unique(pairs.rows[remaining], return_inverse=True)
    used_columns, columns = np.unique(pairs.columns[remaining], return_inverse=True)
    smaller = Pairs(rows, columns, (len(used_rows), len(used_columns)))
    is_settled[remaining[_solve(smaller, gains[remaining])]] = True
    return np.flatnonzero(is_settled)


def match_greedy(pairs: Pairs, gains: FloatArray) -> IntArray:
    """Returns the indices of the pairs that result from taking the best remaining one each time."""
    chosen = []
    used_rows, used_columns = set(), set()
    order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)]
    for index, row, column in zip(
        order.tolist(), pairs.rows[order].tolist(), pairs.columns[order].tolist(), strict=True
    ):
        if row not in used_rows and column not in used_columns:
            chosen.append(index)
            used_rows.add(row)
            used_columns.add(column)
    return np.array(chosen, np.int64)


MATCHERS = {"hungarian": match_hungarian, "greedy": match_greedy}


def compute_link_confidences(pairs: Pairs, distances: FloatArray, matches: IntArray) -> FloatArray:
    """Returns the confidence of each match, from 0 to 1, after Wang et al. 2020.

    It is near 1 if the match is far closer than any other pair with the same track or the same detection.

    Args:
        pairs: The pairs of a track and a detection that were compared.
        distances: Their Mahalanobis distances (K,).
        matches: The indices of the matched pairs.
    """
    roots = np.cbrt(distances)
    best_alternatives = _NO_ALTERNATIVE - np.maximum(*_find_best_rivals(pairs, _NO_ALTERNATIVE - roots))
    return np.asarray(-np.expm1(-best_alternatives[matches] / (roots[matches] + 1e-4)))


def _solve(pairs: Pairs, gains: FloatArray) -> IntArray:
    matrix = np.zeros(pairs.shape)
    matrix[pairs.rows, pairs.columns] = gains
    rows, columns = linear_sum_assignment(matrix, maximize=True)
    matrix[rows, columns] *= -1  # This marks the matches that gain something.
    return (matrix[pairs.rows, pairs.columns] < 0).nonzero()[0]


def _find_best_rivals(pairs: Pairs, gains: FloatArray) -> list[FloatArray]:
    """Returns the best gain (K,) of the other pairs in each pair's row, and in its column, or else 0."""
    rivals = []
    for groups, count in zip((pairs.rows, pairs.columns), pairs.shape, strict=True):
        best, second_best = np.zeros((2, count))
        np.maximum.at(best, groups, gains)
        is_best = gains == best[groups]
        is_best &= np.bincount(groups, is_best, count)[groups] == 1  # A tie for the best is its own rival.
        np.maximum.at(second_best, groups, np.where(is_best, 0, gains))
        rivals.append(np.where(is_best, second_best[groups], best[groups]))
    return rivals
