"""Reads and writes the files of a stored index.

An index has up to four files of one name. The `.npz` file holds every sample's vector. A large set also has a
`.faiss` file with the approximate index, a `.json` file that describes it, and a `.keys` file that lists its
samples, which is read only to update it. All of this can be computed again, so a reader returns None for a
file that is missing, damaged or of another format.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from vclcli.data.store.samples import compute_fingerprint
from vclcli.inference.search.knn import Vectors
from vclcli.support.files import atomic_write, write_text

# Format 2 identifies the model by `VideoModel.digest`. Format 1 has a digest of the whole recipe instead.
INDEX_FORMAT = 2
_READ_ERRORS = (OSError, ValueError, LookupError, EOFError, BadZipFile)


class StoredVectors(NamedTuple):
    """The contents of an index's `.npz` file, which has the same arrays in formats 1 and 2.

    Attributes:
        model: The digest of the model that computed the vectors.
        keys: The key (N,) of each vector's sample.
        vectors: Unit vectors (N, D).
    """

    model: str
    keys: NDArray[np.bytes_]
    vectors: Vectors


class IvfDescription(NamedTuple):
    """The contents of an index's `.json` file.

    Attributes:
        model: The digest of the model that computed the vectors.
        fingerprint: The fingerprint of the samples, in the order of their ids in the `.faiss` file.
        recall: The measured recall of the approximate index, in per cent.
    """

    model: str
    fingerprint: str
    recall: float


class Format1IvfDescription(NamedTuple):
    """The contents of an index's `.json` file in format 1.

    Attributes:
        source: The digest of the model, followed by the fingerprint of the samples.
        recall: The measured recall of the approximate index, in per cent.
    """

    source: str
    recall: float


def read_vectors(path: Path, version: int = INDEX_FORMAT) -> StoredVectors | None:
    """Returns the vectors of the index at `path`, if they are stored in the format `version`."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            if arrays["format"] != version:
                return None
            stored = StoredVectors(str(arrays["model"]), arrays["keys"], arrays["vectors"])
    except _READ_ERRORS:
        return None
    if stored.vectors.ndim != 2 or stored.keys.shape != stored.vectors.shape[:1]:
        return None
    return stored


def read_model_digest(path: Path) -> str | None:
    """Returns the model's digest from the index at `path`, or None if that is not in the current format."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return str(arrays["model"]) if arrays["format"] == INDEX_FORMAT else None
    except _READ_ERRORS:
        return None


def write_vectors(path: Path, stored: StoredVectors) -> None:
    """Writes the `.npz` file of the index at `path`."""
    with atomic_write(path) as file:
        np.savez(file, format=INDEX_FORMAT, model=stored.model, keys=stored.keys, vectors=stored.vectors)


def read_ivf_description(path: Path) -> IvfDescription | Format1IvfDescription | None:
    """Returns the description of the approximate index that goes with the index at `path`."""
    try:
        fields = json.loads(path.with_suffix(".json").read_bytes())
        if fields["format"] == INDEX_FORMAT:
            return IvfDescription(fields["model"], fields["fingerprint"], float(fields["recall"]))
        if fields["format"] == 1:
            return Format1IvfDescription(fields["of"], float(fields["recall"]))
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return None


def write_ivf_description(path: Path, description: IvfDescription) -> None:
    """Writes the `.json` file of the index at `path`."""
    write_text(path.with_suffix(".json"), json.dumps({"format": INDEX_FORMAT, **description._asdict()}))


def read_ivf_keys(path: Path, fingerprint: str) -> NDArray[np.bytes_] | None:
    """Returns the sample key of each id in the approximate index, if the keys have this fingerprint."""
    try:
        keys = path.with_suffix(".keys").read_text("ascii").split()
    except (OSError, ValueError):
        return None
    return np.array(keys, np.bytes_) if compute_fingerprint(keys) == fingerprint else None


def write_ivf_keys(path: Path, keys: NDArray[np.bytes_]) -> None:
    """Writes the `.keys` file of the index at `path`, with one key on each line."""
    with atomic_write(path.with_suffix(".keys")) as file:
        file.write(b"\n".join(keys.tolist()))


def read_faiss_index(path: Path) -> Any | None:
    """Returns the FAISS index that goes with the index at `path`. Its file is the same in both formats."""
    import faiss

    try:
        with path.with_suffix(".faiss").open("rb") as file:
            return faiss.read_index(faiss.PyCallbackIOReader(file.read))  # type: ignore[attr-defined]
    except (OSError, RuntimeError):
        return None


def write_faiss_index(path: Path, index: Any, description: IvfDescription) -> None:
    """Writes the `.faiss` and `.json` files of the index at `path`."""
    import faiss

    # The description goes first, so that an interruption cannot leave it beside another index.
    path.with_suffix(".json").unlink(missing_ok=True)
    with atomic_write(path.with_suffix(".faiss")) as file:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))  # type: ignore[attr-defined]
    write_ivf_description(path, description)
