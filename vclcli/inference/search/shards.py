"""Copies a FAISS index to as many GPUs as it needs, and searches the copies as one."""

from typing import Any, NamedTuple

import numpy as np

from vclcli.inference.search.flat import view_flat_index
from vclcli.inference.search.gpus import SCRATCH_BYTES, Gpu, plan_shards
from vclcli.inference.search.ivf import is_ivf, select_ivf_rows
from vclcli.inference.search.knn import Ids, Neighbours, Vectors, join_devices
from vclcli.support.threads import map_in_threads

_MAX_SELECTION = 2048  # FAISS's limit on a GPU, both for k and for nprobe.
_MAX_TILE_VECTORS = 2**19  # A flat index in half precision scores this many of its vectors at once.
_MAX_BATCH_QUERIES = 4096
_SHARED_MEMORY_BYTES = 48 * 2**10  # This is what a kernel gets on every CUDA GPU, unless it asks for more.


def get_max_gpu_k(index: Any) -> int:
    """Returns the most neighbours that a GPU can find in a copy of this index. It is 0 if there is none."""
    if not is_ivf(index):
        return _MAX_SELECTION
    if index.nprobe > _MAX_SELECTION:
        return 0
    # The kernel that scans a cell keeps 8 bytes in shared memory for each dimension, and 48 for each
    # neighbour, with k rounded up to a power of two. FAISS checks only the former, and aborts if both do not
    # fit.
    fitting = [k for k in (32, 64, 128, 256, 512) if 8 * index.d + 48 * k <= _SHARED_MEMORY_BYTES]
    return max(fitting, default=0)


class _IndexWithIds:
    """Gives ids to a flat index.

    FAISS's `IndexIDMap` wakes a thread on every core to look them up. On a busy machine, that takes longer
    than a GPU's search.
    """

    def __init__(self, index: Any) -> None:
        self._index = index
        self._ids = np.empty(0, np.int64)

    @property
    def ntotal(self) -> int:
        return len(self._ids)

    def add_with_ids(self, vectors: Vectors, ids: Ids) -> None:
        self._index.add(vectors)
        self._ids = np.concatenate([self._ids, ids])

    def search(self, queries: Vectors, k: int) -> tuple[Vectors, Ids]:
        scores, rows = self._index.search(queries, k)
        return scores, np.where(rows >= 0, self._ids.take(rows, mode="clip"), -1)


class _Shard(NamedTuple):
    gpu: Gpu
    index: Any

    def search(self, queries: Vectors, k: int) -> tuple[Vectors, Ids]:
        with self.gpu.activate():
            scores, ids = self.index.search(queries, k)
        return scores, ids


class ShardedIndex:
    """A copy of a flat or IVF index on one or more GPUs. Any failure of a GPU raises a `RuntimeError`.

    A flat index is held in half precision. Vectors can be added, but FAISS cannot remove any from a GPU.

    Args:
        index: The index to copy, which must not be empty.
        first_gpu: The index of the GPU to fill first.
    """

    def __init__(self, index: Any, first_gpu: int) -> None:
        self._source = index
        # Each vector has an id of 8 bytes in an IVF index, and a norm of 4 in a flat one.
        bytes_per_vector = index.code_size + 8 if is_ivf(index) else 2 * index.d + 4
        plan = plan_shards(first_gpu, index.ntotal, bytes_per_vector)
        self._shards = [self._upload(gpu, rows) for gpu, rows in plan]
        self._added: _Shard | None = None

    def __len__(self) -> int:
        added = self._added.index.ntotal if self._added else 0
        return int(sum(shard.index.ntotal for shard in self._shards) + added)

    def add(self, vectors: Vectors, ids: Ids) -> None:
        """Adds vectors (M, D) under ids (M,)."""
        # They get a shard of their own, since FAISS moves a whole flat index to make room in it.
        if self._added is None:
            self._added = self._upload(self._shards[-1].gpu, slice(0, 0))
        with self._added.gpu.activate():
            self._added.index.add_with_ids(vectors, ids)

    def search(self, queries: Vectors, k: int) -> Neighbours:
        """Finds k neighbours of each query (Q, D), where k is at most `get_max_gpu_k`. Some ids may be -1."""
        scores = np.empty((len(queries), k), np.float32)
        ids = np.empty((len(queries), k), np.int64)
        batch_size = self._choose_batch_size(k)
        for start in range(0, len(queries), batch_size):
            batch = slice(start, start + batch_size)
            scores[batch], ids[batch] = self._search_batch(queries[batch], k)
        return Neighbours(scores, ids, join_devices(f"cuda:{shard.gpu.number}" for shard in self._shards))

    def _upload(self, gpu: Gpu, rows: slice) -> _Shard:
        with gpu.activate():
            if is_ivf(self._source):
                return _Shard(gpu, gpu.upload_ivf_index(select_ivf_rows(self._source, rows)))
            vectors, ids = view_flat_index(self._source)
            index = _IndexWithIds(gpu.create_flat_index(self._source.d))
            index.add_with_ids(vectors[rows], ids[rows])
            return _Shard(gpu, index)

    def _choose_batch_size(self, k: int) -> int:
        """Returns how many queries fit in FAISS's scratch memory. More would need an allocation."""
        source = self._source
        bytes_per_query = 8 * source.d + 12 * k  # The query itself, and its scores and ids.
        if is_ivf(source):
            bytes_per_query += source.nprobe * (4 * source.d + 12 * k + 12)  # A centroid and results by cell.
        else:
            # There are two streams. Each holds the scores of one tile, and the results of all tiles.
            num_tiles = len(self) // _MAX_TILE_VECTORS + 1
            bytes_per_query += 2 * (4 * min(len(self), _MAX_TILE_VECTORS) + 12 * k * num_tiles)
        return int(np.clip(SCRATCH_BYTES // bytes_per_query - 1, 1, _MAX_BATCH_QUERIES))

    def _search_batch(self, queries: Vectors, k: int) -> tuple[Vectors, Ids]:
        import faiss

        results = list(
            map_in_threads(lambda shard: shard.search(queries, k), self._shards, len(self._shards))
        )
        if self._added:  # It shares its GPU's scratch memory with another shard, so it waits for that one.
            results.append(self._added.search(queries, k))
        if len(results) == 1:
            return results[0]
        all_scores, all_ids = zip(*results, strict=True)
        scores, ids = faiss.merge_knn_results(np.stack(all_scores), np.stack(all_ids), keep_max=True)
        return scores, ids
