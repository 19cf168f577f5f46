"""Keeps a copy of a changing FAISS index on the GPUs, and gets the CPU's answers from it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vclcli.inference.search.flat import bound_half_precision_error, score_candidates
from vclcli.inference.search.gpus import report_gpu_errors
from vclcli.inference.search.ivf import is_ivf
from vclcli.inference.search.knn import Ids, Neighbours, Vectors
from vclcli.inference.search.shards import ShardedIndex, get_max_gpu_k

# A search for k neighbours first takes k + k // 2 candidates, and this many more.
_EXTRA_CANDIDATES = 16
_WIDENING_FACTOR = 8
_MAX_CANDIDATES_AT_ONCE = 2**22
_MAX_REMOVED_SHARE = 0.1  # The copy is made afresh once more than this share of it has been removed.
_RETRY_SECONDS = 60  # A GPU that has failed is tried again after this time, since it may have been full.


class GpuMirror:
    """The copy of a flat or IVF index on the GPUs. It is uploaded by the first search, and then stays.

    The copy only proposes candidates. Removed vectors are dropped from them, and those of a flat index are
    scored again in float32. A query takes more candidates until no other vector can be among its neighbours.

    Args:
        index: The index on the CPU. Each change to it must be followed by `add` or `remove`.
        gpu: The index of the GPU to fill first.
    """

    def __init__(self, index: Any, gpu: int) -> None:
        self._index = index
        self._gpu = gpu
        self._copy: ShardedIndex | None = None
        self._removed_ids = np.empty(0, np.int64)  # These are still in the copy, and are sorted.
        self._retry_time = -np.inf

    def search(self, queries: Vectors, k: int) -> Neighbours:
        """Finds k neighbours of each query (Q, D). One that the GPUs cannot answer gets only the id -1."""
        found = Neighbours.create_empty(len(queries), k)
        max_candidates = get_max_gpu_k(self._index)
        if k > max_candidates or time.monotonic() < self._retry_time:
            return found

        pending = np.arange(len(queries))
        num_candidates = k + k // 2 + _EXTRA_CANDIDATES
        with self._drop_copy_on_error():
            if self._copy is None:
                self._copy = ShardedIndex(self._index, self._gpu)
                self._removed_ids = np.empty(0, np.int64)
            max_candidates = min(max_candidates, len(self._copy))
            while len(pending) > 0:
                num_candidates = min(num_candidates, max_candidates)
                batch_size = _MAX_CANDIDATES_AT_ONCE // num_candidates
                for rows in np.split(pending, range(batch_size, len(pending), batch_size)):
                    best, is_settled = self._search_once(self._copy, queries[rows], k, num_candidates)
                    found = found.fill(rows[is_settled], best.select(is_settled))
                if num_candidates == max_candidates:
                    break
                pending = found.find_incomplete_rows()
                num_candidates *= _WIDENING_FACTOR
        return found

    def add(self, vectors: Vectors, ids: Ids) -> None:
        """Adds vectors (M, D) under ids (M,), and uploads only those."""
        if self._copy is not None:
            with self._drop_copy_on_error():
                self._copy.add(vectors, ids)

    def remove(self, ids: Ids) -> None:
        """Stops searches from finding these ids."""
        if self._copy is not None:
            self._removed_ids = np.union1d(self._removed_ids, ids)
            if len(self._removed_ids) > _MAX_REMOVED_SHARE * len(self._copy):
                self._copy = None

    def _search_once(
        self, copy: ShardedIndex, queries: Vectors, k: int, num_candidates: int
    ) -> tuple[Neighbours, NDArray[np.bool_]]:
        """Returns each query's k best candidates, and a mask (Q,) of where those are its neighbours."""
        gpu_scores, gpu_ids, device = copy.search(queries, num_candidates)
        ids = np.where(np.isin(gpu_ids, self._removed_ids), -1, gpu_ids)
        if is_ivf(self._index):
            scores = np.where(ids >= 0, gpu_scores, -np.inf)
        else:
            scores = score_candidates(self._index, queries, ids)
        order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        best = Neighbours(np.take_along_axis(scores, order, 1), np.take_along_axis(ids, order, 1), device)

        is_settled = best.ids[:, -1] >= 0
        if not is_ivf(self._index) and num_candidates < len(copy):
            # On the GPU, no other vector scored above the last candidate.
            is_settled &= best.scores[:, -1] >= gpu_scores[:, -1] + bound_half_precision_error(queries)
        return best, is_settled

    @contextmanager
    def _drop_copy_on_error(self) -> Iterator[None]:
        with report_gpu_errors(self._gpu):
            try:
                yield
            except BaseException as error:
                self._copy = None  # Even an interrupt may leave it changed by half.
                if isinstance(error, RuntimeError):
                    self._retry_time = time.monotonic() + _RETRY_SECONDS
                raise
