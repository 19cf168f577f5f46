"""Builds the exact FAISS index on the CPU, and scores in float32 the candidates that a GPU has found."""

from typing import Any

import numpy as np

from vclcli.inference.search.knn import Ids, Vectors

_MAX_GATHERED_VALUES = 2**18  # So many stay in the CPU's cache between being gathered and being scored.


def build_flat_index(vectors: Vectors) -> Any:
    """Builds an exact index of unit vectors (N, D), whose ids are their rows. Later ids must ascend too."""
    import faiss

    index = faiss.index_factory(vectors.shape[1], "IDMap,Flat", faiss.METRIC_INNER_PRODUCT)
    index.add_with_ids(vectors, np.arange(len(vectors), dtype=np.int64))
    return index


def view_flat_index(index: Any) -> tuple[Vectors, Ids]:
    """Returns the vectors (N, D) and ids (N,) in an index's own memory. They are valid until it changes."""
    import faiss

    storage: Any = faiss.downcast_index(index.index)
    vectors = faiss.rev_swig_ptr(storage.get_xb(), index.ntotal * index.d)
    return vectors.reshape(index.ntotal, index.d), faiss.rev_swig_ptr(index.id_map.data(), index.ntotal)


def score_candidates(index: Any, queries: Vectors, candidates: Ids) -> Vectors:
    """Returns the similarities (Q, C) of queries (Q, D) to their candidate ids. The id -1 scores -inf."""
    vectors, ids = view_flat_index(index)
    rows = ids.searchsorted(candidates)
    scores = np.empty(rows.shape, np.float32)
    batch_size = max(1, _MAX_GATHERED_VALUES // (rows.shape[1] * index.d))
    for start in range(0, len(queries), batch_size):
        batch = slice(start, start + batch_size)
        scores[batch] = np.einsum("qcd,qd->qc", vectors[rows[batch]], queries[batch])
    scores[candidates < 0] = -np.inf
    return scores


def bound_half_precision_error(queries: Vectors) -> Vectors:
    """Returns, for each query (Q, D), the most that a GPU's score of a unit vector differs from float32's.

    Half precision changes each component of both vectors by at most 2**-11 of its size. By the Cauchy-Schwarz
    inequality, that changes their product by about 2**-10 at most. The second term covers the two sums in
    float32, and components too small for half precision. A query of zeros scores 0 in any precision.
    """
    bound = 2**-10 + (queries.shape[1] + 4) * 2**-22
    return np.where(queries.any(axis=1), bound, 0).astype(np.float32)
