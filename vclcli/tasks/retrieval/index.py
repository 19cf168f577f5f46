"""The saved vectors of one model on one prepared set."""

import hashlib
import os
from collections.abc import Sequence
from zipfile import BadZipFile

import numpy as np

from vclcli.data.prepared import PreparedData, Sample
from vclcli.support.errors import VclError
from vclcli.support.files import atomic_write
from vclcli.support.report import counted, log
from vclcli.tasks.retrieval.model import Model
from vclcli.tasks.retrieval.neighbours import Vectors

INDEX_FORMAT = 1


class Index:
    """Vectors are filed under their model and their pixels, so a stale one cannot be returned."""

    def __init__(self, model: Model, data: PreparedData) -> None:
        checkpoint = model.checkpoint.path
        place = hashlib.sha256(os.fsencode(data.folder / checkpoint.name)).hexdigest()[:8]
        self.path = model.indexes / f"{data.folder.name[:40]}-{place}{model.space}.npz"
        self.samples = data.samples()
        self._model = model
        self._model_key = model.checkpoint.model_key()
        self._known = self._load()

    def vectors(self) -> Vectors:
        """For all the data's samples (N, D). Only those that the index lacks are embedded."""
        if new := [sample for sample in self.samples if sample.key not in self._known]:
            log.info("Indexing %s.", counted(len(new), "sample"))
            self.add(new, self._model.vectors(new))
        return np.stack([self._known[sample.key] for sample in self.samples])

    def add(self, samples: Sequence[Sample], vectors: Vectors) -> None:
        self._known.update(zip((sample.key for sample in samples), vectors, strict=True))
        keys = [sample.key for sample in self.samples if sample.key in self._known]
        kept = np.stack([self._known[key] for key in keys])
        try:
            with atomic_write(self.path) as file:
                np.savez(
                    file, format=INDEX_FORMAT, model=self._model_key, keys=np.array(keys, "S"), vectors=kept
                )
        except VclError as error:
            log.warning("The index was not saved, so it will be built again. %s", error)

    def _load(self) -> dict[str, Vectors]:
        try:
            with self.path.open("rb") as file, np.load(file) as stored:
                if stored["format"] == INDEX_FORMAT and stored["model"] == self._model_key:
                    return dict(zip(stored["keys"].astype(str).tolist(), stored["vectors"], strict=True))
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            pass  # it holds nothing that cannot be worked out again
        return {}
