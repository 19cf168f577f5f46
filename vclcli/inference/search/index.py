"""Caches the vectors of one model on one prepared set, on disk, so that no sample is embedded twice."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.samples import Samples
from vclcli.inference.model import VideoModel
from vclcli.inference.search.format1 import upgrade_index
from vclcli.inference.search.formats import (
    IvfDescription,
    StoredVectors,
    read_faiss_index,
    read_ivf_description,
    read_ivf_keys,
    read_model_digest,
    read_vectors,
    write_faiss_index,
    write_ivf_description,
    write_ivf_keys,
    write_vectors,
)
from vclcli.inference.search.gallery import FaissGallery, Gallery, build_exact_gallery
from vclcli.inference.search.ivf import RECALL_K, IvfIndex
from vclcli.inference.search.journal import JournalWriter, delete_journal, read_journal
from vclcli.inference.search.knn import Ids, Vectors, can_use_faiss
from vclcli.methods.cross_modal import Modality
from vclcli.support import workspace
from vclcli.support.errors import VclError, wrap_os_error
from vclcli.support.reporting import log, pluralize
from vclcli.support.temporary import remove_stale_partials

MAX_EXACT_SAMPLES = 100_000
_CHUNK_SAMPLES = 250_000  # The embedder holds two more copies of the vectors of one call.


class EmbeddingIndex:
    """The stored vectors of a prepared set, in one embedding space of a model.

    A vector is filed under the model's digest and the key of its sample's pixels, so a stale one is never
    returned. An index in format 1 is rewritten in the current format when it is opened.

    Args:
        model: The model that computes the vectors.
        data: The prepared set.
        space: The embedding space.
        samples: The result of `data.samples()`, if the caller has it already.
        of_windows: Whether `samples` are windows in their place, which have an index of their own.
    """

    def __init__(
        self,
        model: VideoModel,
        data: PreparedData,
        space: Modality = "video",
        samples: Samples | None = None,
        *,
        of_windows: bool = False,
    ) -> None:
        self.samples = data.samples() if samples is None else samples
        self._model = model
        self._space = space = model.resolve_space(space)
        self._digest = model.digest(space)
        self._path = _choose_index_path(model, data, space, self._digest)
        self._of_windows = of_windows
        if of_windows:
            self._path = self._path.with_stem(f"{self._path.stem}-windows")
        remove_stale_partials(self._path.parent)

        # What is upgraded stays in memory as well, so that it serves even where it cannot be saved.
        self._upgraded = upgrade_index(self._path, model, space, self.samples)
        if self._upgraded.vectors is not None:
            with _warn_if_not_saved():
                if self._upgraded.ivf is not None:
                    write_ivf_keys(self._path, self._upgraded.vectors.keys)
                    write_ivf_description(self._path, self._upgraded.ivf)
                write_vectors(self._path, self._upgraded.vectors)

    def vectors(self) -> Vectors:
        """Returns a unit vector for each sample (N, D). Only those that the index lacks are embedded."""
        vectors, is_known = self._cache
        missing = np.flatnonzero(~is_known)
        if len(missing) > 0:
            log.info("Indexing %s.", pluralize(len(missing), "window" if self._of_windows else "sample"))
            for rows in _split_between_videos(missing, self.samples.video_indices[missing]):
                journal = JournalWriter(self._path, self._digest)
                new = self._model.embed_samples(self.samples[rows], self._space, journal, self._of_windows)
                self._store(rows, new)
        return vectors

    def add(self, samples: Samples, vectors: Vectors) -> None:
        """Stores vectors (M, D) that were computed elsewhere, for all the samples of some videos."""
        self._store(np.flatnonzero(np.isin(self.samples.video_indices, samples.video_indices)), vectors)

    def build_gallery(self, *, exact: bool) -> Gallery:
        """Builds a gallery whose ids are the rows of `samples`. It is approximate only for a large set."""
        if exact or len(self.samples) <= MAX_EXACT_SAMPLES or not can_use_faiss():
            return build_exact_gallery(self.vectors(), self._model.gpu)
        ivf = self._open_ivf_index()
        log.info(
            "The index is approximate, with a measured recall@%d of %.1f%%. --exact searches it all.",
            RECALL_K,
            ivf.recall,
        )
        return FaissGallery(ivf.faiss_index, self._model.gpu)

    @cached_property
    def _keys(self) -> NDArray[np.bytes_]:
        return np.array(self.samples.sample_keys(), np.bytes_)

    @cached_property
    def _cache(self) -> tuple[Vectors, NDArray[np.bool_]]:
        """A row for each sample (N, D), and a mask (N,) of the rows that hold their vector."""
        stored = self._upgraded.vectors or read_vectors(self._path)
        parts = [part for part in (stored, *read_journal(self._path)) if part and part.model == self._digest]
        if any(len(part.keys) > 0 for part in parts):
            stored = _concatenate(parts)
            rows = _find_keys(self._keys, stored.keys)
            return stored.vectors[rows], rows >= 0
        shape = (len(self.samples), self._model.get_dimensions(self._space, self._of_windows))
        return np.zeros(shape, np.float32), np.zeros(len(self.samples), bool)

    def _store(self, rows: Ids, new_vectors: Vectors) -> None:
        vectors, is_known = self._cache
        vectors[rows] = new_vectors
        is_known[rows] = True
        known = slice(None) if is_known.all() else is_known  # A slice avoids a copy of all the vectors.
        with _warn_if_not_saved():
            write_vectors(self._path, StoredVectors(self._digest, self._keys[known], vectors[known]))
            delete_journal(self._path)

    def _open_ivf_index(self) -> IvfIndex:
        """Returns the stored approximate index, which is first updated or rebuilt if the set has changed."""
        fingerprint = self.samples.fingerprint()
        ivf, stored_fingerprint = self._read_ivf_index()
        if ivf is not None and stored_fingerprint == fingerprint:
            return ivf

        if ivf is not None:
            ivf = self._update_ivf_index(ivf, stored_fingerprint)
        if ivf is None:
            vectors = self.vectors()
            log.info("Compressing the index. This is done once, and stored.")
            ivf = IvfIndex.build(vectors, self._model.gpu)
        description = IvfDescription(self._digest, fingerprint, ivf.recall)
        with _warn_if_not_saved():
            write_faiss_index(self._path, ivf.faiss_index, description)
            write_ivf_keys(self._path, self._keys)
        return ivf

    def _read_ivf_index(self) -> tuple[IvfIndex | None, str]:
        """Returns this model's stored approximate index, if there is one, and its samples' fingerprint."""
        description = self._upgraded.ivf or read_ivf_description(self._path)
        if not isinstance(description, IvfDescription) or description.model != self._digest:
            return None, ""
        index = read_faiss_index(self._path)
        if index is None:
            return None, ""
        return IvfIndex(index, description.recall), description.fingerprint

    def _update_ivf_index(self, ivf: IvfIndex, fingerprint: str) -> IvfIndex | None:
        """Fits an index of the samples with this fingerprint to the set. None means that it cannot be."""
        stored_keys = read_ivf_keys(self._path, fingerprint)
        if stored_keys is None or len(stored_keys) != ivf.faiss_index.ntotal:
            return None
        old_ids = _drop_repeated_ids(_find_keys(self._keys, stored_keys))
        return ivf.update(self.vectors(), old_ids, self._model.gpu)


def _choose_index_path(model: VideoModel, data: PreparedData, space: Modality, digest: str) -> Path:
    """Returns the path of the `.npz` file. Stored indexes are found by these names, which must stay."""

    def build_path(model_name: str) -> Path:
        location = hashlib.sha256(os.fsencode(data.index_location / model_name)).hexdigest()[:8]
        suffix = "" if space == "video" else space
        return model.index_folder / f"{data.folder.name[:40]}-{location}{suffix}.npz"

    # A run has a folder of its own, in which its new index replaces the one from before it trained on.
    by_name = build_path(model.path.name)
    if model.index_folder != workspace.home() / "indexes":
        return by_name
    # All named weights share one folder, and a name tells neither their owner nor their settings. An index
    # that an earlier vcl filed under the name alone goes on serving the model that it belongs to.
    by_digest = build_path(digest)
    if not by_digest.exists() and by_name.exists() and read_model_digest(by_name) in (digest, None):
        return by_name
    return by_digest


def _split_between_videos(rows: Ids, video_indices: Ids) -> list[Ids]:
    """Splits rows into chunks of about `_CHUNK_SAMPLES`, given the rising index of each one's video."""
    starts = np.unique(video_indices.searchsorted(video_indices[::_CHUNK_SAMPLES]))
    return np.split(rows, starts[1:])


def _concatenate(parts: list[StoredVectors]) -> StoredVectors:
    if len(parts) == 1:
        return parts[0]
    keys = np.concatenate([part.keys for part in parts])
    return StoredVectors(parts[0].model, keys, np.concatenate([part.vectors for part in parts]))


def _find_keys(wanted: NDArray[np.bytes_], stored: NDArray[np.bytes_]) -> Ids:
    """Returns the position in `stored` of each wanted key, or -1 for a key that is not there."""
    order = stored.argsort()
    positions = order[stored.searchsorted(wanted, sorter=order).clip(max=len(stored) - 1)]
    return np.where(stored[positions] == wanted, positions, -1)


def _drop_repeated_ids(ids: Ids) -> Ids:
    """Replaces each id with -1 after its first occurrence. A manifest may list one sample several times."""
    unique_ids, first_positions = np.unique(ids, return_index=True)
    result = np.full_like(ids, -1)
    result[first_positions] = unique_ids
    return result


@contextmanager
def _warn_if_not_saved() -> Iterator[None]:
    """Turns a failure to write into a warning, since the index is only a cache."""
    try:
        yield
    except (OSError, VclError) as error:
        cause = wrap_os_error(error) if isinstance(error, OSError) else error
        log.warning("The index was not saved, so it will be built again. %s", cause)
