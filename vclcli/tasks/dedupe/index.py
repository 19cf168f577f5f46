"""Searches descriptors on disk for the nearest ones of other videos, at a cost that ignores their number.

It is an inverted file whose cells have a fixed size, so a query always scans about as many vectors. FAISS's
indexes would keep all vectors in memory, could not leave out a query's own video, and do not load on macOS.
"""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from vclcli.inference.search.knn import Ids, Vectors, l2_normalize

_Scalar = TypeVar("_Scalar", bound=np.generic)

_CELL_SIZE = 256
_MAX_CELL_SIZE = (
    8 * _CELL_SIZE
)  # Only vectors that are all alike fill a larger cell, so some may be left out.
_NUM_PROBES = 8
_MAX_FLAT_CENTROIDS = 4096  # More centroids than this get an index of their own.
_ROWS_PER_BLOCK = 2048
_ROWS_PER_BATCH = 65_536


class CellIndex:
    """An inverted file of unit vectors (N, D), which may be memory-mapped. Each has an owner (N,)."""

    def __init__(self, vectors: NDArray[np.floating], owners: NDArray[np.integer]) -> None:
        self._vectors = vectors
        self._owners = owners
        # Centroids that are drawn from the vectors are densest where those are, as for a fixed camera.
        num_cells = -(-len(vectors) // _CELL_SIZE)
        drawn = np.sort(np.random.default_rng(0).choice(len(vectors), num_cells, replace=False))
        self._set_centroids(vectors[drawn].astype(np.float32))
        sums = np.zeros_like(self._centroids)
        for batch, cells in self._assign():  # One step of k-means follows.
            np.add.at(sums, cells, batch)
        self._set_centroids(l2_normalize(sums))
        cells = np.concatenate([cells for _, cells in self._assign()])
        self._members = {cell: rows[:: -(-len(rows) // _MAX_CELL_SIZE)] for cell, rows in _group(cells)}

    def search(
        self, queries: Vectors, owners: NDArray[np.integer], hits_per_cell: int
    ) -> tuple[Vectors, Ids]:
        """Finds near vectors for queries (Q, D), apart from those of each query's owner (Q,).

        Each cell that a query probes gives `hits_per_cell` hits, all of different owners.

        Returns:
            The cosine similarities (Q, K) and the rows (Q, K), in no order. A missing hit scores -inf.
        """
        probes = self._find_cells(queries, _NUM_PROBES)
        scores = np.full((probes.size, hits_per_cell), -np.inf, np.float32)
        rows = np.zeros(scores.shape, np.int64)
        for cell, all_slots in _group(probes.ravel()):
            if (members := self._members.get(cell)) is None:
                continue
            vectors, member_owners = self._vectors[members].astype(np.float32), self._owners[members]
            for slots in _split(all_slots, _ROWS_PER_BLOCK):
                asking = slots // probes.shape[1]
                similarities = queries[asking] @ vectors.T
                excluded = owners[asking]
                for rank in range(hits_per_cell):
                    np.putmask(similarities, excluded[:, None] == member_owners, -np.inf)
                    best = similarities.argmax(axis=1)
                    scores[slots, rank] = similarities[np.arange(len(best)), best]
                    rows[slots, rank] = members[best]
                    excluded = member_owners[best]
        return scores.reshape(len(queries), -1), rows.reshape(len(queries), -1)

    def _set_centroids(self, centroids: Vectors) -> None:
        self._centroids = centroids
        is_large = len(centroids) > _MAX_FLAT_CENTROIDS
        self._quantiser = CellIndex(centroids, np.arange(len(centroids))) if is_large else None

    def _assign(self) -> Iterator[tuple[Vectors, Ids]]:
        """Yields the vectors in batches (B, D), each with its cells (B,)."""
        for stored in _split(self._vectors, _ROWS_PER_BATCH):
            batch = stored.astype(np.float32)
            yield batch, self._find_cells(batch, 1)[:, 0]

    def _find_cells(self, queries: Vectors, count: int) -> Ids:
        """Returns the nearest cells (Q, count) of queries (Q, D), or all cells if there are fewer."""
        if self._quantiser is not None:
            scores, cells = self._quantiser.search(queries, np.full(len(queries), -1), count)
            return np.take_along_axis(cells, _find_highest(scores, count), axis=1)
        blocks = _split(queries, _ROWS_PER_BLOCK)
        return np.concatenate([_find_highest(block @ self._centroids.T, count) for block in blocks])


def _find_highest(scores: Vectors, count: int) -> Ids:
    """Returns the columns (Q, count) of the highest scores (Q, N) in each row. It overwrites those."""
    columns = np.empty((len(scores), min(count, scores.shape[1])), np.int64)
    for rank in range(columns.shape[1]):  # For so few, this is faster than a partition.
        columns[:, rank] = scores.argmax(axis=1)
        scores[np.arange(len(scores)), columns[:, rank]] = -np.inf
    return columns


def _group(keys: Ids) -> Iterator[tuple[int, Ids]]:
    """Yields each distinct key, with the positions that hold it."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=True)


def _split(array: NDArray[_Scalar], size: int) -> Iterator[NDArray[_Scalar]]:
    return (array[start : start + size] for start in range(0, len(array), size))
