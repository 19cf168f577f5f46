"""Holds all that a searcher can find: a prepared set, with the videos added and removed since."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vclcli.data.loading.sampling import FloatArray, spread_evenly
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.samples import Sample
from vclcli.data.store.segments import LONG_VIDEO_SECONDS
from vclcli.inference.model import VideoModel
from vclcli.inference.search.division import Division, EmbeddedSpans, SetLayout
from vclcli.inference.search.holdings import Holdings, Item, locate
from vclcli.inference.search.knn import Ids, Vectors
from vclcli.inference.search.moments import pool_spans
from vclcli.inference.search.ranking import Limits, Probe, Ranker
from vclcli.inference.search.where import Mask, Where
from vclcli.methods.cross_modal import Modality
from vclcli.support.errors import UsageError, require
from vclcli.support.reporting import format_time_range, format_truncated_list

_TOLERANCE_SECONDS = 0.06  # A printed time is rounded to a tenth of a second.


class Hit(NamedTuple):
    """An item that a query found, and the cosine similarity between the two."""

    item: Item
    score: float


class EmbeddedVideo(NamedTuple):
    """A video to add, divided in both ways."""

    path: Path
    samples: EmbeddedSpans
    windows: EmbeddedSpans


class StoredStretch(NamedTuple):
    """A stretch of a video that the catalogue holds. `is_sample` tells whether it is one whole sample."""

    rows: list[int]
    start: float
    end: float
    is_sample: bool


class Catalogue:
    """The searchable videos, as samples and as windows. It is thread-safe, and writes no change to disk."""

    def __init__(self, model: VideoModel, data: PreparedData, *, exact: bool) -> None:
        self.data = data
        self.layout = SetLayout(model, data)
        self._exact = exact
        self._lock = threading.RLock()  # FAISS allows no update during a search, nor two searches on a GPU.
        self._holdings = Holdings(self.layout)
        self._samples = Division(self.layout, of_windows=False, exact=exact)
        self._windows = Division(self.layout, of_windows=True, exact=exact)
        self._selections: dict[tuple[Where, bool], tuple[Mask, Mask]] = {}  # It holds the latest filter's.

    def __len__(self) -> int:
        with self._lock:
            return len(self._samples.live_ids)

    def search(
        self, space: Modality, probes: Sequence[Probe], limits: Limits, *, for_parts: bool = False
    ) -> tuple[list[list[Hit]], str]:
        """Returns the hits of each probe, best first, and the devices that searched.

        Args:
            space: The space that the probes are in. Its gallery is built on first use.
            probes: The queries.
            limits: What the hits must meet.
            for_parts: Whether the queries are parts of videos, which are sought inside short videos too.
        """
        with self._lock:
            division = self._choose_division(for_parts)
            passing_rows, is_allowed = self._select(limits.where, division) if limits.where else (None, None)
            ranker = Ranker(
                division=division,
                gallery=division.open_gallery(space),
                for_parts=for_parts,
                time_order=division.get_time_order(space),
                exact=self._exact,
                is_allowed=is_allowed,
                get_path=self._holdings.get_path,
            )
            results, device = ranker.rank(probes, limits)
            return [
                [
                    Hit(self._describe(division, first, stop, passing_rows), score)
                    for first, stop, score in own
                ]
                for own in results
            ], device

    def find_stretch(self, path: Path | str, span: tuple[float, float] | None) -> StoredStretch | None:
        """Looks up a stretch of the video at an absolute path, or all of it, if it is held."""
        with self._lock:
            rows = self._holdings.find_rows(path)
            spans = self._samples.spans
            ids = self._samples.find_ids(rows)
            if len(ids) == 0:
                return None
            starts, ends = spans.starts[ids], spans.ends[ids]
            start, end = span or (0.0, float(ends.max()))
            end = min(end, float(ends.max()))
            if not ((starts < (start + end) / 2) & ((start + end) / 2 <= ends)).any() or start >= end:
                return None
            errors = np.maximum(abs(starts - start), abs(ends - end))
            return StoredStretch(rows, start, end, bool(errors.min() < _TOLERANCE_SECONDS))

    def embed_stretch(self, stretch: StoredStretch, space: Modality, *, for_parts: bool) -> Vectors:
        """Returns a stretch's unit vector (D,), from the stored vectors that `search` would read."""
        with self._lock:
            division = self._choose_division(for_parts)
            ids = division.find_ids(stretch.rows)
            require(len(ids) > 0, "An example was removed from the searcher during the search. Search again.")
            ids = division.locate(ids, stretch.start, stretch.end)
            fetch = division.open_gallery(space).fetch
            vector: Vectors = pool_spans(
                fetch, ids[:1], np.array([len(ids)]), division.get_time_order(space)
            )[0]
            return vector

    def embed_stored(self, path: Path | str, start: float, end: float) -> Vectors:
        """Returns the unit vector (D,) of a stretch of a held video, to go with those of `list_stretches`."""
        stretch = self.find_stretch(path, (start, end))
        if stretch is None:
            raise UsageError(f"{path}: the set does not hold {format_time_range(start, end)} of it.")
        return self.embed_stretch(stretch, "video", for_parts=False)

    def find_sample(self, path: Path | str, start: float, end: float) -> Sample | None:
        """Returns the stored frames of a stretch, or None if they are not in the prepared set."""
        with self._lock:
            stretch = self.find_stretch(path, (start, end))
            if stretch is None:
                return None
            row = self._holdings.find_main_row(stretch.rows[0], stretch.start, stretch.end, None)
            return self._holdings.describe(row, stretch.start, stretch.end).sample

    def list_stretches(
        self, seconds: float, max_count: int | None = None
    ) -> tuple[Ids, FloatArray, FloatArray, Vectors]:
        """Tiles the prepared set with stretches: short clips whole, and long recordings in parts.

        Args:
            seconds: About how long a part of a recording is.
            max_count: The largest number of stretches to return. They are then spread over the set.

        Returns:
            Their manifest rows (N,), their starts and ends in seconds (N,), and their unit vectors (N, D).
        """
        with self._lock:
            division = self._choose_division(for_parts=False)
            spans = division.spans
            firsts = division.live_ids[spans.rows[division.live_ids] < len(self.data.paths)]
            counts = np.ones_like(firsts)
            if division.of_windows:
                take_firsts, take_stops = spans.find_take_bounds(firsts)
                is_short = spans.ends[take_stops - 1] - spans.starts[take_firsts] <= LONG_VIDEO_SECONDS
                lengths = np.where(
                    is_short, take_stops - take_firsts, max(1, round(seconds / self.layout.step))
                )
                begins = (firsts - take_firsts) % lengths == 0
                firsts, counts = firsts[begins], np.minimum(lengths, take_stops - firsts)[begins]
            kept = spread_evenly(min(max_count or len(firsts), len(firsts)), len(firsts))
            firsts, counts = firsts[kept], counts[kept]
            rows, starts, ends = spans.rows[firsts], spans.starts[firsts], spans.ends[firsts + counts - 1]
            if division.of_windows:
                stretches = zip(rows.tolist(), starts.tolist(), ends.tolist(), strict=True)
                rows = np.array([self._holdings.find_main_row(*stretch, None) for stretch in stretches])
            fetch = division.open_gallery("video").fetch
            return rows, starts, ends, pool_spans(fetch, firsts, counts, division.get_time_order("video"))

    def add(self, videos: Sequence[EmbeddedVideo]) -> None:
        """Adds videos. Each replaces any video that has its path."""
        videos = list({locate(video.path): video for video in videos}.values())
        with self._lock:
            self._remove([video.path for video in videos])
            by_row = {self._holdings.add(video.path): video for video in videos}
            self._samples.add({row: video.samples for row, video in by_row.items()})
            self._windows.add({row: video.windows for row, video in by_row.items()})

    def remove(self, paths: Sequence[Path]) -> None:
        """Removes the videos at these absolute paths. If any is unknown, it raises and removes none."""
        with self._lock:
            unknown = [path for path in paths if not self._holdings.find_rows(path)]
            require(
                not unknown,
                f"{format_truncated_list(unknown)}: the searcher holds no such video, so nothing was "
                "removed. Give each video's path as a match shows it.",
            )
            self._remove(paths)

    def _remove(self, paths: Sequence[Path]) -> None:
        self._selections.clear()
        rows = [row for path in paths for row in self._holdings.remove(path)]
        for division in (self._samples, self._windows):
            division.remove(rows)

    def _choose_division(self, for_parts: bool) -> Division:
        layout = self.layout
        uses_windows = layout.prefers_windows or (for_parts and layout.can_use_windows)
        return self._windows if uses_windows else self._samples

    def _select(self, where: Where, division: Division) -> tuple[Mask, Mask]:
        """Returns masks of the rows and of the spans that pass a filter."""
        key = (where, division.of_windows)
        if key not in self._selections:
            passing_rows = self._holdings.select(where)
            self._selections = {key: (passing_rows, division.select(passing_rows))}
        return self._selections[key]

    def _describe(self, division: Division, first: int, stop: int, passing_rows: Mask | None) -> Item:
        spans = division.spans
        row, start, end = int(spans.rows[first]), float(spans.starts[first]), float(spans.ends[stop - 1])
        if division.of_windows:
            row = self._holdings.find_main_row(row, start, end, passing_rows)
        return self._holdings.describe(row, start, end)
