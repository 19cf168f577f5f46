"""Samples, which training draws from and a search returns: whole videos, or the segments of long ones."""

import hashlib
import os
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from vclcli.data.store.entries import ENTRY_SUFFIX, Entry, MemoryEntry
from vclcli.data.store.texts import trim_cues
from vclcli.media.facts import Cue
from vclcli.media.gaps import Span

if TYPE_CHECKING:
    from vclcli.data.store.reader import StoredVideo


class Sample(NamedTuple):
    """A stretch of one video.

    Attributes:
        video_index: The video's row in the manifest.
        entry: Where the decoded video is. Read it with `open`.
        start: The time in the video at which the sample begins, in seconds.
        end: The time at which it ends, in seconds.
        group: A name that is shared by cameras that filmed together.
        has_audio: Whether the manifest says that the video has audio.
        cues: The subtitles or captions that fall within the sample.
    """

    video_index: int
    entry: Entry
    start: float
    end: float
    group: str = ""
    has_audio: bool = False
    cues: tuple[Cue, ...] = ()

    def open(self) -> "StoredVideo":
        """Opens the whole video that the sample is cut from. Use the result in a `with` block."""
        from vclcli.data.store.reader import StoredVideo  # It loads PyAV, which `prepare` does without.

        return StoredVideo(self.entry)


# A row holds the fields of a `Sample` in a plain tuple, which is much quicker to build.
Row = tuple[int, Entry | str, float, float, str, bool, tuple[Cue, ...]]


class Samples(Sequence[Sample]):
    """A sequence of samples that is held as one array for each field.

    A million are built in seconds, and forked loader workers share them without copying. Indexing with a
    slice, a mask or an array of indices gives another `Samples`.

    Attributes:
        video_indices: Each sample's row in the manifest (N,).
        starts: The time at which each sample begins, in seconds (N,).
        ends: The time at which each sample ends, in seconds (N,).
    """

    def __init__(self, columns: Iterable[NDArray[Any]]) -> None:
        self._columns = tuple(columns)
        self.video_indices, self._entries, self.starts, self.ends = self._columns[:4]

    @classmethod
    def from_rows(cls, rows: Iterable[Row]) -> "Samples":
        """Builds the sequence from samples or rows. A `Samples` is returned as it is."""
        if isinstance(rows, Samples):
            return rows
        fields = list(zip(*rows, strict=True)) or [()] * len(Sample._fields)
        video_indices, entries, starts, ends, groups, has_audio, cues = fields
        columns = [
            np.fromiter(video_indices, np.int64),
            _build_entry_column(entries),
            np.fromiter(starts, np.float64),
            np.fromiter(ends, np.float64),
            np.fromiter(groups, object),
            np.fromiter(has_audio, np.bool_),
            np.fromiter(cues, object),
        ]
        return cls(columns)

    def __len__(self) -> int:
        return len(self.video_indices)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice | NDArray[Any]) -> "Samples": ...
    def __getitem__(self, index: int | slice | NDArray[Any]) -> "Sample | Samples":
        if isinstance(index, slice | np.ndarray):
            return Samples(column[index] for column in self._columns)
        video_index, entry, *other_fields = [column.item(index) for column in self._columns]
        if isinstance(entry, bytes):
            entry = Path(os.fsdecode(entry))
        return Sample(video_index, entry, *other_fields)

    def __add__(self, other: "Samples") -> "Samples":
        return Samples(np.concatenate(pair) for pair in zip(self._columns, other._columns, strict=True))

    def with_times(self, starts: NDArray[np.float64], ends: NDArray[np.float64]) -> "Samples":
        """Returns other stretches of the same videos, given their starts and ends (N,) in seconds."""
        return Samples([*self._columns[:2], starts, ends, *self._columns[4:]])

    def select_videos(self, rows: Iterable[int]) -> "Samples":
        """Returns the samples of the videos in these manifest rows."""
        return self[np.isin(self.video_indices, list(rows))]

    def entry_keys(self) -> list[str]:
        """Returns the key of each sample's entry."""
        separator = os.sep.encode()
        names = (
            os.fsdecode(entry.rpartition(separator)[2]) if isinstance(entry, bytes) else entry.name
            for entry in self._entries.tolist()
        )
        return [name.removesuffix(ENTRY_SUFFIX) for name in names]

    def sample_keys(self) -> list[str]:
        """Returns a name for each sample that identifies its pixels, wherever the store has been moved."""
        spans = zip(self.entry_keys(), self.starts.tolist(), self.ends.tolist(), strict=True)
        return [f"{key}:{start:.3f}:{end:.3f}" for key, start, end in spans]

    def fingerprint(self) -> str:
        """Returns a digest that changes whenever the samples or their order do."""
        return compute_fingerprint(self.sample_keys())


def compute_fingerprint(sample_keys: Iterable[str]) -> str:
    """Returns the fingerprint of the samples that have these keys."""
    return hashlib.sha256(" ".join(sample_keys).encode()).hexdigest()[:24]


def _build_entry_column(entries: Sequence[Entry | str]) -> NDArray[Any]:
    """Packs paths as bytes, which have no reference counts for a forked worker to write to."""
    values = [entry if isinstance(entry, MemoryEntry) else os.fsencode(entry) for entry in entries]
    any_in_memory = MemoryEntry in set(map(type, values))
    return np.array(values, object if any_in_memory else np.bytes_)


def iter_segments(
    video_index: int,
    entry: Entry | str,
    spans: Sequence[Span],
    group: str = "",
    has_audio: bool = False,
    cues: Sequence[Cue] = (),
) -> Iterator[Row]:
    """Yields the samples of one video, one for each of the rising `spans`, which are in seconds."""
    cues_by_segment: dict[int, list[Cue]] = defaultdict(list)
    for cue in cues:
        first_segment = max(0, bisect(spans, cue.start, key=itemgetter(0)) - 1)
        for segment in range(first_segment, bisect(spans, cue.end, key=itemgetter(0))):
            cues_by_segment[segment].append(cue)
    for segment, (start, end) in enumerate(spans):
        own_cues = trim_cues(cues_by_segment[segment], start, end) if cues else ()
        yield video_index, entry, start, end, group, has_audio, own_cues
