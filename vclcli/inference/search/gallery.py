"""Holds the vectors of one embedding space in memory, by id, for repeated searches and updates."""

import math
from typing import Any, Protocol

import numpy as np

from vclcli.inference.search.flat import build_flat_index, view_flat_index
from vclcli.inference.search.ivf import is_ivf
from vclcli.inference.search.knn import Ids, Neighbours, Vectors, can_use_faiss
from vclcli.inference.search.mirror import GpuMirror


class Gallery(Protocol):
    """A searchable collection of unit vectors. It is not thread-safe."""

    def search(self, queries: Vectors, k: int) -> Neighbours:
        """Returns min(k, N) neighbours of each query (Q, D)."""

    def search_among(self, queries: Vectors, k: int, ids: Ids) -> Neighbours:
        """Returns min(k, M) neighbours of each query (Q, D) among these ids (M,), all of which it holds."""

    def fetch(self, ids: Ids) -> Vectors:
        """Returns the vectors (M, D) that it holds under these ids. A compressed index has rounded them."""

    def add(self, vectors: Vectors, ids: Ids) -> None:
        """Adds vectors (M, D) under ascending ids (M,), which are above all that it has ever held."""

    def remove(self, ids: Ids) -> None:
        """Removes the vectors that have these ids."""


class FaissGallery:
    """A gallery in a FAISS index that supports ids, either flat or IVF.

    Given a GPU, it keeps a copy of the index there. The CPU answers whatever queries that copy cannot.
    """

    def __init__(self, index: Any, gpu: int | None) -> None:
        self._index = index
        self._mirror = None if gpu is None else GpuMirror(index, gpu)

    def search(self, queries: Vectors, k: int) -> Neighbours:
        k = min(k, self._index.ntotal)
        if self._mirror is None:
            return self._search_on_cpu(queries, k)
        found = self._mirror.search(queries, k)
        rows = found.find_incomplete_rows()
        return found.fill(rows, self._search_on_cpu(queries[rows], k)) if len(rows) > 0 else found

    def search_among(self, queries: Vectors, k: int, ids: Ids) -> Neighbours:
        import faiss

        # Only FAISS's indexes on the CPU take a selector.
        is_selected = np.zeros(int(ids.max()) + 1, bool)
        is_selected[ids] = True
        bitmap = np.packbits(is_selected, bitorder="little")
        selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
        return self._search_on_cpu(queries, min(k, len(ids)), selector, len(ids) / self._index.ntotal)

    def fetch(self, ids: Ids) -> Vectors:
        if not is_ivf(self._index):
            vectors, held_ids = view_flat_index(self._index)
            return vectors[held_ids.searchsorted(ids)]
        if self._index.direct_map.no():  # Of FAISS's maps from ids, only the hash table allows removals.
            self._index.set_direct_map_type(self._index.direct_map.Hashtable)
        decoded: Vectors = self._index.reconstruct_batch(ids)
        return decoded

    def add(self, vectors: Vectors, ids: Ids) -> None:
        self._index.add_with_ids(vectors, ids)
        if self._mirror is not None:
            self._mirror.add(vectors, ids)

    def remove(self, ids: Ids) -> None:
        self._index.remove_ids(ids)
        if self._mirror is not None:
            self._mirror.remove(ids)

    def _search_on_cpu(
        self, queries: Vectors, k: int, selector: Any = None, share: float = 1.0
    ) -> Neighbours:
        """Searches the vectors that a FAISS `selector` admits, which are this `share` of all."""
        import faiss

        index = self._index
        parameters: Any = faiss.SearchParametersIVF() if is_ivf(index) else faiss.SearchParameters()
        parameters.sel = selector
        if is_ivf(index):  # It probes more cells, so as to meet as many candidates as without a selector.
            parameters.nprobe = min(index.nlist, math.ceil(index.nprobe / share))
        scores, ids = index.search(queries, k, params=parameters)
        # The cells that an IVF index probes may hold fewer than k vectors. Such a query probes every cell.
        incomplete = (ids < 0).any(axis=1)
        if is_ivf(index) and incomplete.any():
            parameters.nprobe = index.nlist
            scores[incomplete], ids[incomplete] = index.search(queries[incomplete], k, params=parameters)
        return Neighbours(scores, ids, "cpu")


class ArrayGallery:
    """A gallery in a NumPy array, for platforms without FAISS."""

    def __init__(self, vectors: Vectors, ids: Ids) -> None:
        self._vectors = vectors
        self._ids = ids

    def search(self, queries: Vectors, k: int) -> Neighbours:
        import torch

        from vclcli.core.knn import find_nearest_neighbours

        scores, rows = find_nearest_neighbours(torch.from_numpy(self._vectors), torch.from_numpy(queries), k)
        return Neighbours(scores.numpy(), self._ids[rows.numpy()], "cpu")

    def search_among(self, queries: Vectors, k: int, ids: Ids) -> Neighbours:
        selected = np.isin(self._ids, ids)
        return ArrayGallery(self._vectors[selected], self._ids[selected]).search(queries, k)

    def fetch(self, ids: Ids) -> Vectors:
        return self._vectors[self._ids.searchsorted(ids)]

    def add(self, vectors: Vectors, ids: Ids) -> None:
        self._vectors = np.concatenate([self._vectors, vectors])
        self._ids = np.concatenate([self._ids, ids])

    def remove(self, ids: Ids) -> None:
        kept = np.isin(self._ids, ids, invert=True)
        self._vectors = self._vectors[kept]
        self._ids = self._ids[kept]


def build_exact_gallery(vectors: Vectors, gpu: int | None) -> Gallery:
    """Builds a gallery that searches `vectors` (N, D) exhaustively. Their ids are their rows."""
    if not can_use_faiss():
        return ArrayGallery(vectors, np.arange(len(vectors), dtype=np.int64))
    return FaissGallery(build_flat_index(vectors), gpu)


def knn_search(gallery: Vectors, queries: Vectors, k: int, gpu: int | None = None) -> Neighbours:
    """Finds the min(k, N) nearest rows of unit vectors (N, D) for each query (Q, D), in a single search."""
    return build_exact_gallery(gallery, gpu).search(queries, k)
