"""Lists the videos of the served set. A path from a client counts only if it is found in this list."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from vclcli.data.build.layouts.listing import ListRow
from vclcli.data.build.layouts.match import PathMatcher
from vclcli.data.store.entry_format import EntryHeader, read_header
from vclcli.data.store.prepared import PreparedData
from vclcli.media.gaps import Span
from vclcli.support.errors import UsageError, require, translate_os_errors
from vclcli.support.reporting import escape_control_chars, format_time_range

HELD_OUT_SPLITS = ("test", "val")
MIN_STRETCH_SECONDS = 0.01


class UnknownVideoError(UsageError):
    """A client has named a file that is not one of the set's."""


class Stretch(NamedTuple):
    """A part of one of the set's videos, or all of it. Its times are in seconds, to the millisecond."""

    path: str
    start: float
    end: float


class Recording(NamedTuple):
    """One source file, which may have several rows in the manifest.

    Attributes:
        path: The path of the file.
        start: The time at which its first row begins, in seconds.
        end: The time at which its last row ends, in seconds.
        split: The split of its held-out rows if it has any, and otherwise `train`.
        entry: The key of its stored frames.
    """

    path: str
    start: float
    end: float
    split: str
    entry: str

    def cut(self, start: float | None, end: float | None) -> Stretch:
        """Returns the part of a time range that lies in the recording. None stands for either of its ends."""
        first = self.start if start is None else max(start, self.start)
        last = self.end if end is None else min(end, self.end)
        return Stretch(self.path, round(first, 3), round(last, 3))


class Recordings:
    """The recordings of a set, in the order of its manifest.

    Clients know one by its public path. That is its path, with escapes for what JSON or a page cannot hold.

    Attributes:
        root: The deepest folder that holds all the recordings.
        longest: The length of the longest recording, in seconds.
    """

    def __init__(self, data: PreparedData) -> None:
        self._store = data.store
        by_path: dict[str, Recording] = {}
        columns = [data.manifest[name].tolist() for name in Recording._fields]
        for path, start, end, split, entry in zip(*columns, strict=True):
            known = by_path.get(path) or Recording(path, start, end, "train", entry)
            split = split if split in HELD_OUT_SPLITS else known.split
            by_path[path] = Recording(path, min(start, known.start), max(end, known.end), split, entry)
        self._by_public_path = {escape_control_chars(path): each for path, each in by_path.items()}
        self.root = os.path.commonpath(list({os.path.dirname(path) for path in by_path}))
        self._public_prefix = escape_control_chars(os.path.join(self.root, ""))
        self.longest = round(max(each.end - each.start for each in self), 3)

    def __len__(self) -> int:
        return len(self._by_public_path)

    def __iter__(self) -> Iterator[Recording]:
        return iter(self._by_public_path.values())

    def get(self, path: str) -> Recording:
        """Returns the recording with this path or public path, and raises if the set has none."""
        public_path = escape_control_chars(path)
        if public_path not in self._by_public_path:
            raise UnknownVideoError(
                f"{public_path}: this is not a video of the set. Give its path as a search returns it."
            )
        return self._by_public_path[public_path]

    def get_name(self, path: str) -> str:
        """Returns the part of a recording's public path that lies below `root`."""
        return escape_control_chars(path).removeprefix(self._public_prefix)

    def select(self, text: str) -> list[Recording]:
        """Returns the recordings whose names hold a text, in any letter case."""
        if not text:
            return list(self)
        wanted, prefix_length = text.casefold(), len(self._public_prefix)
        return [
            each for path, each in self._by_public_path.items() if wanted in path[prefix_length:].casefold()
        ]

    @translate_os_errors
    def read_header(self, path: str) -> EntryHeader:
        """Returns the header of a recording's stored frames, which describes its source too."""
        return read_header(self._store.get_path(self.get(path).entry))

    def read_spans(self, stretch: Stretch) -> list[Span]:
        """Returns the parts of a stretch that have pictures. It has several if the video's clock jumps."""
        return self.read_header(stretch.path).gaps.split(stretch.start, stretch.end)

    def resolve(self, path: str, start: float | None, end: float | None) -> Stretch:
        """Returns the stretch that a client has named, and raises if that is no footage of the set."""
        recording = self.get(path)
        stretch = recording.cut(start, end)
        require(
            round(stretch.end - stretch.start, 3) >= MIN_STRETCH_SECONDS,
            f"{self.get_name(path)}: the stretch is empty. Give a start and a later end within "
            f"{format_time_range(recording.start, recording.end)}.",
        )
        return stretch

    def find_listed(self, row: ListRow) -> Recording | None:
        """Returns the recording that a row of a list names, which is matched as `prepare` matches it."""
        recording = self._by_public_path.get(escape_control_chars(row.name))
        if recording:
            return recording
        path = self._matcher.find(row)
        return self.get(str(path)) if path else None

    @cached_property
    def _matcher(self) -> PathMatcher:
        return PathMatcher(Path(self.root), (Path(recording.path) for recording in self))
