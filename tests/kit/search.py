"""What the tests of search share, whether the GPU is real or a stand-in."""

from types import SimpleNamespace

import numpy as np
import pytest

from vclcli.inference.search import gpus
from vclcli.inference.search.flat import build_flat_index
from vclcli.inference.search.gallery import knn_search
from vclcli.inference.search.shards import ShardedIndex

both_kinds = pytest.mark.parametrize("kind", ["flat", "ivf"])


def record_gpu_warnings(monkeypatch):
    """Returns a list that receives each warning about a GPU from now on."""
    logged = []
    monkeypatch.setattr(gpus, "log", SimpleNamespace(warning=lambda text, *args: logged.append(text % args)))
    gpus._warn_once.cache_clear()
    return logged


def assert_ranked_as_in_float32(vectors, queries, tolerance, device):
    """Half precision alone must confuse these neighbours. Returns the scores found, and the true ones."""
    true_scores = queries.astype(np.float64) @ vectors.T
    best_scores = -np.sort(-true_scores)[:, :10]

    def measure_error(found):
        return np.abs(np.take_along_axis(true_scores, found.ids, 1) - best_scores).max()

    assert measure_error(ShardedIndex(build_flat_index(vectors), 0).search(queries, 10)) > 1e-5
    found = knn_search(vectors, queries, 10, 0)
    assert (measure_error(found) < tolerance, found.device) == (True, device)
    return found.scores, best_scores
