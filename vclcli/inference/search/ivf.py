"""Builds and updates the approximate index of a large set.

It is a FAISS inverted file (IVF) with 8-bit scalar quantisation. The vectors are clustered into cells, and a
query probes only the `nprobe` nearest cells.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from vclcli.inference.search.gpus import report_gpu_errors, reserve_gpu
from vclcli.inference.search.knn import Ids, Vectors

RECALL_K = 10
TARGET_RECALL = 97.0  # In per cent.
_RECALL_TOLERANCE = 1.0  # Two measurements of one index can differ by about this many points.
_NUM_TRIAL_QUERIES = 500
_TRAINING_VECTORS_PER_CELL = 64
_INITIAL_NPROBE = 8
_TIE_TOLERANCE = 1e-6
_MAX_SIZE_RATIO = 2  # The cells are trained again once the set has grown or shrunk by this factor.
_GPU_CHUNK_BYTES = 2**28  # A GPU encodes this much at a time, so it can fill an index larger than itself.


class IvfIndex(NamedTuple):
    """An approximate index whose ids are the rows of the vectors that it holds.

    Attributes:
        faiss_index: The FAISS index, with its `nprobe` set.
        recall: The percentage of a stored vector's `RECALL_K` nearest neighbours that a search finds.
    """

    faiss_index: Any
    recall: float

    @classmethod
    def build(cls, vectors: Vectors, gpu: int | None = None) -> "IvfIndex":
        """Builds an index of unit vectors (N, D) that probes as few cells as reach `TARGET_RECALL`.

        It is trained and filled on the GPU with the index `gpu`, if there is one. The result is on the CPU.
        """
        num_cells = math.isqrt(len(vectors))
        order = _shuffle_rows(len(vectors))
        index = _train(vectors[order[: _TRAINING_VECTORS_PER_CELL * num_cells]], num_cells, gpu)
        _fill(index, vectors, np.arange(len(vectors), dtype=np.int64), gpu)

        benchmark = _RecallBenchmark(vectors)
        index.nprobe = min(_INITIAL_NPROBE, num_cells)
        recall = benchmark.measure(index)
        while recall < TARGET_RECALL and index.nprobe < num_cells:
            index.nprobe = min(2 * index.nprobe, num_cells)
            recall = benchmark.measure(index)
        return cls(index, round(recall, 1))

    def update(self, vectors: Vectors, old_ids: Ids, gpu: int | None = None) -> "IvfIndex | None":
        """Brings the index up to date with a changed set, and measures its recall again.

        The FAISS index is changed in place, so this object must not be used afterwards.

        Args:
            vectors: All unit vectors (N, D) of the changed set.
            old_ids: The id (N,) that each vector has in this index, or -1 for a new one. No id may repeat.
            gpu: The index of a GPU that may encode the new vectors.

        Returns:
            The updated index, or None if the cells do not fit the changed set and it needs a new index.
        """
        index = self.faiss_index
        kept_rows = np.flatnonzero(old_ids >= 0)
        new_rows = np.flatnonzero(old_ids < 0)
        size_ratio = len(vectors) / index.nlist**2  # The ratio is about 1 when the index is built.
        if len(new_rows) > len(kept_rows) or not 1 / _MAX_SIZE_RATIO <= size_ratio <= _MAX_SIZE_RATIO:
            return None

        new_ids = np.full(index.ntotal, -1, np.int64)
        new_ids[old_ids[kept_rows]] = kept_rows
        index.remove_ids(np.flatnonzero(new_ids < 0))
        _renumber_ids(index, new_ids)
        _fill(index, vectors[new_rows], new_rows, gpu)

        required_recall = TARGET_RECALL
        if index.nprobe == index.nlist:  # Only the quantisation limits the recall, perhaps below the target.
            required_recall = min(TARGET_RECALL, self.recall)
        recall = _RecallBenchmark(vectors).measure(index)
        if recall < required_recall - _RECALL_TOLERANCE:
            return None
        return IvfIndex(index, round(recall, 1))


def is_ivf(index: Any) -> bool:
    """Tells an approximate FAISS index from a flat one."""
    import faiss

    return isinstance(index, faiss.IndexIVF)


def select_ivf_rows(index: Any, rows: slice) -> Any:
    """Returns an index of about as many vectors as `rows`, taken evenly from all cells of a trained one.

    Slices that divide `range(index.ntotal)` among them also divide the vectors.
    """
    import faiss

    if rows == slice(0, index.ntotal):
        return index
    part = _copy_without_vectors(index)
    part.nprobe = index.nprobe
    # FAISS's `copy_subset_to` rounds so that a vector can fall into two parts, if a small one lies between.
    for cell in range(index.nlist):
        size = index.invlists.list_size(cell)
        start, stop = size * rows.start // index.ntotal, size * rows.stop // index.ntotal
        if stop > start:
            ids = faiss.rev_swig_ptr(index.invlists.get_ids(cell), size)[start:stop]
            all_codes = faiss.rev_swig_ptr(index.invlists.get_codes(cell), size * index.code_size)
            codes = all_codes.reshape(size, index.code_size)[start:stop]
            part.invlists.add_entries(cell, len(ids), faiss.swig_ptr(ids), faiss.swig_ptr(codes))
            part.ntotal += len(ids)
    return part


def _copy_without_vectors(index: Any) -> Any:
    """Returns an empty index with the cells and the quantisation of a trained one, which must outlive it."""
    import faiss

    empty = faiss.IndexIVFScalarQuantizer(
        index.quantizer, index.d, index.nlist, index.sq.qtype, index.metric_type, index.by_residual
    )
    empty.sq = index.sq
    empty.is_trained = True
    return empty


def _train(vectors: Vectors, num_cells: int, gpu: int | None) -> Any:
    """Returns an empty index on the CPU, whose cells and quantisation are fitted to these vectors (M, D)."""
    import faiss

    def train(index: Any) -> Any:
        index.cp.min_points_per_centroid = 1  # Otherwise FAISS prints a warning for a small set.
        index.train(vectors)
        return index

    untrained = faiss.index_factory(vectors.shape[1], f"IVF{num_cells},SQ8", faiss.METRIC_INNER_PRODUCT)
    if gpu is not None:
        with report_gpu_errors(gpu):
            device = reserve_gpu(gpu, 2 * vectors.nbytes)  # It holds the vectors and their residuals.
            with device.activate():
                return faiss.index_gpu_to_cpu(train(device.upload_ivf_index(untrained)))
    return train(untrained)


def _fill(index: Any, vectors: Vectors, ids: Ids, gpu: int | None) -> None:
    """Adds vectors (M, D) under ids (M,) to an index on the CPU. A GPU encodes all that it can."""
    import faiss

    num_added = 0
    if gpu is not None and len(vectors) > 0:
        chunk_size = min(len(vectors), _GPU_CHUNK_BYTES // index.code_size)
        with report_gpu_errors(gpu):
            device = reserve_gpu(gpu, 2 * chunk_size * index.code_size)  # A cell doubles when it is full.
            while num_added < len(vectors):
                chunk = slice(num_added, num_added + chunk_size)
                with device.activate():
                    encoded = device.upload_ivf_index(_copy_without_vectors(index))
                    encoded.add_with_ids(vectors[chunk], ids[chunk])
                    index.merge_from(faiss.index_gpu_to_cpu(encoded), 0)
                num_added += chunk_size
    if num_added < len(vectors):
        index.add_with_ids(vectors[num_added:], ids[num_added:])


class _RecallBenchmark:
    """Measures the recall of an index against an exact search, with random stored vectors as the queries."""

    def __init__(self, vectors: Vectors) -> None:
        import faiss

        self._vectors = vectors
        # `build` trains the cells on the other end of this order.
        self._queries = vectors[_shuffle_rows(len(vectors))[-_NUM_TRIAL_QUERIES:]]
        # Each query finds itself as well, so one more neighbour is asked for.
        exact_scores, _ = faiss.knn(self._queries, vectors, RECALL_K + 1, faiss.METRIC_INNER_PRODUCT)
        self._lowest_scores = exact_scores[:, -1:]

    def measure(self, index: Any) -> float:
        """Returns the recall in per cent. It compares scores, so either of two equal vectors is correct."""
        _, ids = index.search(self._queries, RECALL_K + 1)
        true_scores = np.einsum("qkd,qd->qk", self._vectors[ids], self._queries)
        is_correct = (true_scores >= self._lowest_scores - _TIE_TOLERANCE) & (ids >= 0)
        others_found = (is_correct.sum(axis=1) - 1).clip(0)
        return 100 * float(others_found.mean()) / RECALL_K


def _shuffle_rows(count: int) -> Ids:
    return np.random.default_rng(0).permutation(count)


def _renumber_ids(index: Any, new_ids: Ids) -> None:
    """Replaces each id `i` in an IVF index with `new_ids[i]`."""
    import faiss

    for cell in range(index.nlist):
        size = index.invlists.list_size(cell)
        if size > 0:
            ids = faiss.rev_swig_ptr(index.invlists.get_ids(cell), size)  # This is a view, not a copy.
            ids[:] = new_ids[ids]
