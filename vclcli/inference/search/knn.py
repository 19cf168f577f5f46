"""Defines what all searches for nearest neighbours share: their unit vectors, their k and their results."""

import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vclcli.support.errors import require

Vectors = NDArray[np.float32]
Ids = NDArray[np.int64]

MAX_K = 1_000_000
_MIN_NORM = 1e-12


class Neighbours(NamedTuple):
    """The result of a search.

    Attributes:
        scores: The cosine similarities (Q, K), best first.
        ids: The ids (Q, K) of the neighbours, or -1 where there is none.
        device: The devices that searched, as `join_devices` lists them.
    """

    scores: Vectors
    ids: Ids
    device: str

    @classmethod
    def create_empty(cls, num_queries: int, k: int) -> "Neighbours":
        """Returns a result in which no query has been answered yet."""
        shape = (num_queries, k)
        return cls(np.full(shape, -np.inf, np.float32), np.full(shape, -1, np.int64), "")

    def find_incomplete_rows(self) -> Ids:
        """Returns the rows of the queries that have fewer than K neighbours."""
        return np.flatnonzero((self.ids < 0).any(axis=1))

    def select(self, mask: NDArray[np.bool_]) -> "Neighbours":
        """Returns the answers to the queries in a mask (Q,)."""
        return Neighbours(self.scores[mask], self.ids[mask], self.device)

    def fill(self, rows: Ids, answers: "Neighbours") -> "Neighbours":
        """Writes answers into these rows in place, and returns the result with their device listed too."""
        if len(rows) == 0:
            return self
        self.scores[rows] = answers.scores
        self.ids[rows] = answers.ids
        return self._replace(device=join_devices([self.device, answers.device]))


def join_devices(devices: Iterable[str]) -> str:
    """Lists devices, or such lists of them, once each and with commas between, as in `cuda:0,cuda:1,cpu`."""
    names = (name for listed in devices for name in listed.split(",") if name)
    return ",".join(dict.fromkeys(names))


def check_k_values(ks: Sequence[int]) -> None:
    """Checks that `--k` has at least one value, and that each is in range."""
    require(len(ks) > 0 and 1 <= min(ks) <= max(ks) <= MAX_K, f"--k must be from 1 to {MAX_K:,}.")


def can_use_faiss() -> bool:
    """Returns False on macOS, where FAISS and torch each load their own OpenMP and crash together."""
    return sys.platform != "darwin"


def l2_normalize(vectors: Vectors) -> Vectors:
    """Scales each row of `vectors` (N, D) to unit length. A row of zeros stays zero."""
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.ascontiguousarray(vectors / norms.clip(_MIN_NORM), np.float32)
