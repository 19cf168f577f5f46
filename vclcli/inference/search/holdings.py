"""Keeps track of the videos that a searcher holds: those of a prepared set, and those added since."""

import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.samples import Sample
from vclcli.inference.search.division import SetLayout
from vclcli.inference.search.where import Mask, Where


class Item(NamedTuple):
    """A sample or a moment that was found.

    Attributes:
        path: The path of its video.
        start: Its start in the video, in seconds.
        end: Its end in the video, in seconds.
        label: The video's label, if it has one.
        split: The video's split, if it is in the prepared set.
        sample: Its stored frames. It is None for an added video, whose frames are not kept.
    """

    path: str
    start: float
    end: float
    label: str = ""
    split: str = ""
    sample: Sample | None = None


class Holdings:
    """The videos by row. Added videos take the rows after those of the manifest. It is not thread-safe."""

    def __init__(self, layout: SetLayout) -> None:
        self._layout = layout
        self._data = layout.data
        self._num_set_rows = self._next_row = len(layout.data.paths)
        self._removed_rows: set[int] = set()
        self._added_paths: dict[int, str] = {}
        self._added_rows: dict[str, int] = {}  # Its keys are locations.

    def add(self, path: Path) -> int:
        """Gives a video that it does not hold a new row, and returns that."""
        row = self._added_rows[locate(path)] = self._next_row
        self._added_paths[row] = str(path)
        self._next_row += 1
        return row

    def remove(self, path: Path) -> list[int]:
        """Forgets a video, and returns the rows that it had."""
        rows = self.find_rows(path)
        if locate(path) in self._added_rows:
            del self._added_paths[self._added_rows.pop(locate(path))]
        else:
            self._removed_rows.update(rows)
        return rows

    def find_rows(self, path: Path | str) -> list[int]:
        """Returns the rows of the video at an absolute path, or none if it is not held."""
        location = locate(path)
        if location in self._added_rows:
            return [self._added_rows[location]]
        rows = self._rows_by_name.get(os.path.basename(location), [])
        same = {path for path in {self._data.paths[row] for row in rows} if locate(path) == location}
        return [row for row in rows if self._data.paths[row] in same and row not in self._removed_rows]

    def get_path(self, row: int) -> str:
        """Returns the path of a row's video."""
        return self._data.paths[row] if row < self._num_set_rows else self._added_paths[row]

    def select(self, where: Where) -> Mask:
        """Returns a mask of the rows that pass a filter."""
        data, added = self._data, self._added_paths
        blanks = [""] * len(added)
        paths = [*data.paths, *added.values()]
        passes = where.select(paths, data.labels + blanks, data.splits + blanks, data.source)
        mask = np.zeros(self._next_row, bool)
        mask[: self._num_set_rows] = passes[: self._num_set_rows]
        mask[list(added)] = passes[self._num_set_rows :]
        return mask

    def describe(self, row: int, start: float, end: float) -> Item:
        """Describes a stretch of a row's video."""
        if row >= self._num_set_rows:
            return Item(self._added_paths[row], start, end)
        samples = self._layout.samples
        sample = samples[int(samples.video_indices.searchsorted(row))]
        return build_item(self._data, sample._replace(start=start, end=end))

    def find_main_row(self, row: int, start: float, end: float, passes: Mask | None) -> int:
        """Returns the row that covers most of a stretch, among those of the same file that pass a filter."""
        if row >= self._num_set_rows:
            return row
        rows = np.array(self._rows_by_name[os.path.basename(self._data.paths[row])])
        rows = rows[self._data.file_numbers[rows] == self._data.file_numbers[row]]
        rows = rows if passes is None else rows[passes[rows]]
        overlaps = np.minimum(self._row_ends[rows], end) - np.maximum(self._row_starts[rows], start)
        return int(rows[overlaps.argmax()])

    @cached_property
    def _row_starts(self) -> np.ndarray:
        return self._data.manifest["start"].to_numpy()

    @cached_property
    def _row_ends(self) -> np.ndarray:
        return self._data.manifest["end"].to_numpy()

    @cached_property
    def _rows_by_name(self) -> dict[str, list[int]]:
        """The manifest rows by file name, which spares resolving the links in every path of a large set."""
        rows = defaultdict(list)
        for row, path in enumerate(self._data.paths):
            rows[os.path.basename(path)].append(row)
        return rows


def build_item(data: PreparedData, sample: Sample) -> Item:
    """Describes a sample of a prepared set."""
    row = sample.video_index
    return Item(
        path=data.paths[row],
        start=sample.start,
        end=sample.end,
        label=data.labels[row],
        split=data.splits[row],
        sample=sample,
    )


def locate(path: Path | str) -> str:
    """Resolves links in a file's folder but not in its name, since two links to a file are two videos."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)
