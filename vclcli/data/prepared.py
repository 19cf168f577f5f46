"""A prepared set, as the other commands open it."""

import hashlib
import json
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from vclcli.data.manifest import read_manifest
from vclcli.data.store import StoreSettings, entry_path
from vclcli.data.texts import TEXT, read_texts, within
from vclcli.media.facts import Cue
from vclcli.support.errors import UsageError, VclError, check_format
from vclcli.support.workspace import DATA_MARKER

if TYPE_CHECKING:
    import pandas as pd

DATA_FORMAT = 1
MANIFEST = "manifest.csv"
LEFT_OUT = "left-out.csv"
STORE = "store"


class Sample(NamedTuple):
    """What training draws from and a search returns: a video, or one segment of a long one."""

    video: int  # its row in the manifest
    entry: Path
    start: float
    end: float
    group: str = ""  # shared by cameras that filmed together
    sound: bool = False
    cues: tuple[Cue, ...] = ()

    @property
    def key(self) -> str:
        """Names the pixels, wherever the folder has moved."""
        return f"{self.entry.stem}:{self.start:.3f}:{self.end:.3f}"


def samples_of(
    video: int,
    entry: Path,
    bounds: Sequence[float],
    group: str = "",
    sound: bool = False,
    cues: Sequence[Cue] = (),
) -> list[Sample]:
    inside: dict[int, list[Cue]] = defaultdict(list)
    for cue in cues:
        for piece in range(max(0, bisect(bounds, cue.start) - 1), bisect(bounds, cue.end)):
            inside[piece].append(cue)
    return [
        Sample(video, entry, start, end, group, sound, within(inside.get(piece, ()), start, end))
        for piece, (start, end) in enumerate(pairwise(bounds))
    ]


def fingerprint(samples: Iterable[Sample]) -> str:
    return hashlib.sha256(" ".join(sample.key for sample in samples).encode()).hexdigest()[:24]


def read_description(folder: Path) -> dict[str, Any]:
    path = folder / DATA_MARKER
    try:
        description = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise VclError(f"{path}: it is damaged. Run `vcl prepare` again, with --overwrite.") from error
    check_format(path, description.get("format"), DATA_FORMAT)
    return description


@dataclass(frozen=True, eq=False)
class PreparedData:
    folder: Path
    description: dict[str, Any]
    manifest: "pd.DataFrame"

    @classmethod
    def open(cls, folder: Path) -> "PreparedData":
        if folder.name == MANIFEST:
            folder = folder.parent
        if not folder.exists():
            raise UsageError(
                f"{folder}: no such folder. If the data has moved, give its new place as --data."
            )
        if not (folder / DATA_MARKER).is_file():
            raise UsageError(f"{folder}: this is not prepared data. Run `vcl prepare` on the videos first.")
        return cls(folder, read_description(folder), read_manifest(folder / MANIFEST))

    @property
    def store_settings(self) -> StoreSettings:
        return StoreSettings(**self.description.get("store", {}))

    @cached_property
    def paths(self) -> list[str]:
        return list(self.manifest["path"])

    @cached_property
    def labels(self) -> list[str]:
        return list(self.manifest["label"])

    @cached_property
    def splits(self) -> list[str]:
        return list(self.manifest["split"])

    @cached_property
    def texts(self) -> dict[str, list[Cue]]:
        return read_texts(self.folder / TEXT)

    def labelled(self, split: str) -> list[int]:
        """The manifest rows of this split that have a label."""
        return [row for row, label in enumerate(self.labels) if label and self.splits[row] == split]

    def samples(self, split: str | None = None) -> list[Sample]:
        rows = self.manifest[["entry", "start", "cuts", "end", "group", "sound"]].itertuples(index=False)
        store = self.folder / STORE
        return [
            sample
            for video, (entry, start, cuts, end, group, sound) in enumerate(rows)
            if split in (None, self.splits[video])
            for sample in samples_of(
                video,
                entry_path(store, entry),
                [start, *cuts, end],
                group.strip(),
                sound,
                self.texts.get(entry, ()),
            )
        ]
