"""Saves the vectors of an unfinished index now and then, so that a kill loses little work.

Each save is a small file of the new vectors alone, so its cost does not grow with the size of the index.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from vclcli.data.store.samples import Sample, Samples
from vclcli.inference.search.formats import StoredVectors, read_vectors, write_vectors
from vclcli.inference.search.knn import Vectors, l2_normalize
from vclcli.support.errors import VclError
from vclcli.support.temporary import remove_stale_partials

SAVE_INTERVAL_SECONDS = 15.0


class JournalWriter:
    """Follows one pass of an embedder. With several processes, each has a copy and saves its own share.

    Args:
        index_path: The `.npz` file of the index.
        digest: The digest of the model.
    """

    def __init__(self, index_path: Path, digest: str) -> None:
        self._folder = _get_folder(index_path)
        self._digest = digest
        self._num_saved = 0
        self._last_save_time: float | None = None  # Each machine has a clock of its own.

    def __call__(self, samples: Sequence[Sample], num_done: int, fetch_sums: Callable[[], Vectors]) -> None:
        """Saves the finished vectors if it is time to. It is an `EmbeddingObserver`."""
        now = time.monotonic()
        if self._last_save_time is None:
            self._last_save_time = now
        if now - self._last_save_time < SAVE_INTERVAL_SECONDS or num_done <= self._num_saved:
            return
        rows = slice(self._num_saved, num_done)
        self._num_saved, self._last_save_time = num_done, now
        sums = fetch_sums()[rows]
        keys = np.array(Samples.from_rows(samples[rows]).sample_keys(), np.bytes_)
        is_finite = np.isfinite(sums).all(axis=1)  # The embedder computes the others again at the end.
        part = StoredVectors(self._digest, keys[is_finite], l2_normalize(sums[is_finite]))
        with suppress(VclError):  # The index itself will fail to be saved too, and that is reported.
            write_vectors(self._folder / f"{os.urandom(8).hex()}.npz", part)


def read_journal(index_path: Path) -> Iterator[StoredVectors]:
    """Yields the vectors that were saved since the index was last written, by whichever model."""
    for path in _get_folder(index_path).glob("*.npz"):
        if part := read_vectors(path):
            yield part


def delete_journal(index_path: Path) -> None:
    """Deletes the saved vectors, once the index holds them."""
    folder = _get_folder(index_path)
    remove_stale_partials(folder)
    for path in folder.glob("*.npz"):
        path.unlink(missing_ok=True)
    with suppress(OSError):  # There is none, or another command is writing to it.
        folder.rmdir()


def _get_folder(index_path: Path) -> Path:
    return index_path.with_suffix(".parts")
