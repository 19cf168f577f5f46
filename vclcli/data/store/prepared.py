"""Opens a prepared set: the folder that `prepare` writes, and that the other commands read."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from vclcli.data.store.entry_format import StoreSettings, read_header
from vclcli.data.store.folder import Store
from vclcli.data.store.locks import StoreReadLock
from vclcli.data.store.manifest import read_manifest
from vclcli.data.store.samples import Row, Samples, iter_segments
from vclcli.data.store.segments import list_sample_spans
from vclcli.data.store.texts import TEXT_FILE, read_texts
from vclcli.media.facts import Cue
from vclcli.media.gaps import NO_GAPS
from vclcli.support.errors import UsageError, VclError, check_format_version
from vclcli.support.workspace import DATA_MARKER

if TYPE_CHECKING:
    import pandas as pd

DATA_FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.csv"
LEFT_OUT_FILE = "left-out.csv"
UNREACHABLE_REASON = "it cannot be reached, so its stored copy is kept"  # It is a reason in that file.
STORE_DIR = "store"
_ROUNDING_SECONDS = 0.001  # The manifest gives times to this precision.


def read_metadata(folder: Path) -> dict[str, Any]:
    """Reads the JSON file that marks a folder as a prepared set, and that says how it was prepared."""
    path = folder / DATA_MARKER
    try:
        metadata = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise VclError(f"{path}: it is damaged. Run `vcl prepare` again, with --overwrite.") from error
    check_format_version(path, metadata.get("format"), DATA_FORMAT_VERSION)
    return metadata


def parse_store_settings(metadata: Mapping[str, Any]) -> StoreSettings:
    """Returns the store settings in a set's metadata, or the defaults if `prepare` stopped before them."""
    return StoreSettings.from_json(metadata["store"]) if "store" in metadata else StoreSettings()


@dataclass(frozen=True, eq=False)
class PreparedData:
    """An open prepared set. While it is open, `prepare` deletes none of its entries.

    Attributes:
        folder: The set's folder.
        metadata: How the set was prepared.
        manifest: A table with one row for each video. Rows are numbered from 0.
        read_lock: The lock that protects the entries.
    """

    folder: Path
    metadata: dict[str, Any]
    manifest: "pd.DataFrame"
    read_lock: StoreReadLock

    @classmethod
    def open(cls, folder: Path) -> "PreparedData":
        """Opens a prepared set, which may be named by its folder or by its manifest."""
        if folder.name == MANIFEST_FILE:
            folder = folder.parent
        if not folder.exists():
            raise UsageError(
                f"{folder}: no such folder. If the data has moved, give its new place as --data."
            )
        if not (folder / DATA_MARKER).is_file():
            raise UsageError(f"{folder}: this is not prepared data. Run `vcl prepare` on the videos first.")
        read_lock = StoreReadLock(folder)  # It comes first, so that every entry in the manifest stays.
        return cls(
            folder=folder,
            metadata=read_metadata(folder),
            manifest=read_manifest(folder / MANIFEST_FILE),
            read_lock=read_lock,
        )

    @cached_property
    def store(self) -> Store:
        """The decoded videos, under the keys in `entry_keys`."""
        return Store(self.folder / STORE_DIR)

    @property
    def store_settings(self) -> StoreSettings:
        """The settings with which the videos were stored."""
        return parse_store_settings(self.metadata)

    @property
    def source(self) -> str:
        """The folder or the file that the videos were taken from, or `-` for a sequence of paths."""
        return str(self.metadata.get("source", "-"))

    @property
    def index_location(self) -> Path:
        """The path that tells this set's search indexes from those of others."""
        return self.folder

    @cached_property
    def paths(self) -> list[str]:
        """The source path of each row."""
        return list(self.manifest["path"])

    @cached_property
    def file_numbers(self) -> NDArray[np.int64]:
        """A number for each row, from 0, which is the same for the rows of one file."""
        return self.manifest["path"].factorize()[0].astype(np.int64)

    @cached_property
    def labels(self) -> list[str]:
        """The label of each row, which is empty for an unlabelled video."""
        return list(self.manifest["label"])

    @cached_property
    def splits(self) -> list[str]:
        """The split of each row."""
        return list(self.manifest["split"])

    @cached_property
    def texts(self) -> dict[str, list[Cue]]:
        """The subtitles and captions under each entry key."""
        return read_texts(self.folder / TEXT_FILE)

    @cached_property
    def entry_keys(self) -> list[str]:
        """The entry key of each row."""
        return list(self.manifest["entry"])

    @cached_property
    def _content_hashes(self) -> list[str]:
        return list(self.manifest["content"])

    def get_content_hashes(self, rows: Iterable[int]) -> list[str]:
        """Returns the content hash of each of these rows.

        A manifest from vcl 0.1 records none, so they are computed from the files and cached.
        """
        rows = list(rows)
        hashes = self._content_hashes
        for row in rows:
            if not hashes[row]:
                hashes[row] = self._compute_content_hash(row)
        return [hashes[row] for row in rows]

    def _compute_content_hash(self, row: int) -> str:
        return self.store.compute_content_hash(self.entry_keys[row], Path(self.paths[row]))

    def get_labelled_rows(self, split: str) -> list[int]:
        """Returns the rows of this split that have a label."""
        return [row for row, label in enumerate(self.labels) if label and self.splits[row] == split]

    def samples(self, split: str | None = None) -> Samples:
        """Returns the samples of one split, or of all, in the order of the manifest."""
        return Samples.from_rows(self._iter_sample_rows(split))

    def _iter_sample_rows(self, split: str | None) -> Iterator[Row]:
        names = ("entry", "start", "cuts", "end", "seconds", "group", "sound")
        columns = [self.manifest[name].tolist() for name in names]
        for row, (key, start, cuts, end, seconds, group, has_audio) in enumerate(zip(*columns, strict=True)):
            if split is None or self.splits[row] == split:
                entry = self.store.get_path_text(key)
                cues = self.texts.get(key, ())
                # Opening every entry would take minutes for a large set, and few have gaps.
                has_gaps = end - start - seconds > _ROUNDING_SECONDS
                gaps = read_header(Path(entry)).gaps if has_gaps else NO_GAPS
                spans = list_sample_spans(start, cuts, end, gaps)
                yield from iter_segments(row, entry, spans, group.strip(), has_audio, cues)
