"""The saved vectors of one model on one prepared set."""

import hashlib
import os
from collections.abc import Callable
from functools import cached_property, partial
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from vclcli.data.prepared import PreparedData
from vclcli.data.samples import Samples
from vclcli.support.errors import VclError, explained
from vclcli.support.files import atomic_write
from vclcli.support.report import counted, log
from vclcli.support.temporary import clear_abandoned
from vclcli.tasks.retrieval.compressed import AT, Compressed
from vclcli.tasks.retrieval.model import Model
from vclcli.tasks.retrieval.neighbours import Vectors, ask, may_load_faiss, nearest

INDEX_FORMAT = 1
EXACT_UP_TO = 100_000
_LEAST_PIECE, _MOST_PIECES = 20_000, 10  # a large set is saved on the way, so that a kill loses little

Search = Callable[[Vectors, int], tuple[Vectors, NDArray[np.int64]]]


class Index:
    """Vectors are filed under their model and their pixels, so a stale one cannot be returned."""

    def __init__(self, model: Model, data: PreparedData) -> None:
        checkpoint = model.checkpoint.path
        place = hashlib.sha256(os.fsencode(data.folder / checkpoint.name)).hexdigest()[:8]
        self.path = model.indexes / f"{data.folder.name[:40]}-{place}{model.space}.npz"
        clear_abandoned(model.indexes)
        self.samples = data.samples()
        self._model = model
        self._model_key = model.checkpoint.model_key()

    def vectors(self) -> Vectors:
        """For all the data's samples (N, D). Only those that the index lacks are embedded."""
        vectors, known = self._held
        if len(new := np.flatnonzero(~known)):
            log.info("Indexing %s.", counted(len(new), "sample"))
            for piece in np.array_split(new, min(_MOST_PIECES, -(-len(new) // _LEAST_PIECE))):
                self._keep(piece, self._model.vectors(self.samples[piece]))
        return vectors

    def add(self, samples: Samples, vectors: Vectors) -> None:
        """`samples` are all those of some videos."""
        self._keep(np.flatnonzero(np.isin(self.samples.videos, samples.videos)), vectors)

    def search(self, exact: bool) -> Search:
        """From unit vectors (Q, D) and k to scores and samples' numbers (Q, k), with -1 for none."""
        if exact or len(self.samples) <= EXACT_UP_TO or not may_load_faiss():
            return partial(nearest, self.vectors(), gpu=self._model.gpu)
        path, made_from = self.path.with_suffix(".faiss"), self._model_key + self.samples.fingerprint()
        if not (compressed := Compressed.load(path, made_from)):
            vectors = self.vectors()
            log.info("Compressing the index. This is done once, and stored.")
            compressed = Compressed.build(vectors)
            _saved(partial(compressed.save, path, made_from))
        log.info(
            "The index is approximate, with a measured recall@%d of %.1f%%. --exact searches it all.",
            AT,
            compressed.recall,
        )
        return partial(ask, compressed.faiss, gpu=self._model.gpu)

    @cached_property
    def _keys(self) -> NDArray[np.bytes_]:
        return np.array(self.samples.keys(), "S")

    @cached_property
    def _held(self) -> tuple[Vectors, NDArray[np.bool_]]:
        """A row for each sample, and which rows are known."""
        try:
            with self.path.open("rb") as file, np.load(file) as stored:
                if stored["format"] == INDEX_FORMAT and stored["model"] == self._model_key:
                    keys, vectors = stored["keys"], stored["vectors"]
                    order = keys.argsort()
                    rows = order[keys.searchsorted(self._keys, sorter=order).clip(max=len(keys) - 1)]
                    return vectors[rows], keys[rows] == self._keys
        except (OSError, ValueError, LookupError, EOFError, BadZipFile):
            pass  # it holds nothing that cannot be worked out again
        count = len(self.samples)
        return np.zeros((count, self._model.encodes.width), np.float32), np.zeros(count, bool)

    def _keep(self, rows: NDArray[np.int64], new: Vectors) -> None:
        vectors, known = self._held
        vectors[rows], known[rows] = new, True
        kept = slice(None) if known.all() else known

        def write() -> None:
            with atomic_write(self.path) as file:
                np.savez(
                    file,
                    format=INDEX_FORMAT,
                    model=self._model_key,
                    keys=self._keys[kept],
                    vectors=vectors[kept],
                )

        _saved(write)


def _saved(write: Callable[[], None]) -> None:
    try:
        explained(write)()
    except VclError as error:
        log.warning("The index was not saved, so it will be built again. %s", error)
