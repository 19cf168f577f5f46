"""Finds the pairs of boxes that touch, so that work in a crowd grows with the boxes and not their square."""

from typing import NamedTuple

import numpy as np

from vclcli.tracking.boxes import FloatArray, IntArray

# Up to this many entries, a whole matrix of pairs is quicker than any way round it.
MAX_DENSE_ENTRIES = 50_000


class Pairs(NamedTuple):
    """K entries of a matrix of N things by M others, ordered by row and then by column.

    Attributes:
        rows: The first thing of each pair (K,).
        columns: The second thing of each pair (K,).
        shape: N and M.
    """

    rows: IntArray
    columns: IntArray
    shape: tuple[int, int]

    def select(self, kept: np.ndarray) -> "Pairs":
        """Returns the pairs that a mask or indices select."""
        return Pairs(self.rows[kept], self.columns[kept], self.shape)


def find_touching_pairs(first: FloatArray, second: FloatArray) -> Pairs:
    """Returns the pairs of rectangles (N, 4) and (M, 4) that have a point in common."""
    shape = len(first), len(second)
    if len(first) * len(second) <= MAX_DENSE_ENTRIES:
        left, top, right, bottom = first.T[:, :, None]
        other_left, other_top, other_right, other_bottom = np.ascontiguousarray(second.T)
        meet_across = (left <= other_right) & (other_left <= right)
        rows, columns = (meet_across & (top <= other_bottom) & (other_top <= bottom)).nonzero()
        return Pairs(rows, columns, shape)

    import shapely

    tree = shapely.STRtree(shapely.linestrings(second.reshape(-1, 2, 2)))  # Only their bounds are compared.
    rows, columns = tree.query(shapely.linestrings(first.reshape(-1, 2, 2)))
    return Pairs(rows, columns, shape).select(np.argsort(rows * len(second) + columns))
