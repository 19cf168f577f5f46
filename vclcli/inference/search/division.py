"""Divides a set into its samples or into windows, and holds the vectors of those spans."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.samples import Samples
from vclcli.data.store.segments import DEFAULT_SEGMENT_SECONDS
from vclcli.inference.model import VideoModel
from vclcli.inference.search.gallery import Gallery
from vclcli.inference.search.index import EmbeddingIndex
from vclcli.inference.search.knn import Ids, Vectors
from vclcli.inference.search.spans import (
    Spans,
    count_windows,
    divide_into_windows,
    find_recordings,
    find_takes,
    list_sample_spans,
)
from vclcli.inference.search.where import Mask
from vclcli.methods.cross_modal import Modality
from vclcli.support.reporting import log

MAX_WINDOWS = 2_000_000  # A set that would have more is searched by its samples.
_STEP_SECONDS = 1.0
_SHORT_CLIP_STEP_SECONDS = 0.5


class SetLayout:
    """How the samples of a set lie in its files, and which windows a model divides them into.

    Attributes:
        samples: All the samples of the set.
        takes: One sample for each take.
        take_of_sample: The take that each sample lies in.
        step: The length of a window, in seconds.
        can_use_windows: Whether the set is small enough for windows.
        prefers_windows: Whether it is, and holds a long recording.
    """

    def __init__(self, model: VideoModel, data: PreparedData) -> None:
        self.model = model
        self.data = data
        self.samples = data.samples()
        self.takes, self.take_of_sample = find_takes(
            self.samples, data.file_numbers[self.samples.video_indices]
        )
        self.step = _choose_step(model, data)
        self._min_windows = max(1, data.store_settings.sampled_frames)  # A short clip keeps all its pictures.
        self.can_use_windows = int(count_windows(self.takes, self.step).sum()) <= MAX_WINDOWS
        is_recording = find_recordings(self.takes, self.take_of_sample)
        if is_recording.any() and not self.can_use_windows:
            log.info("The set has over %s windows, so it is searched by its segments.", f"{MAX_WINDOWS:,}")
        self.prefers_windows = self.can_use_windows and bool(is_recording.any())

    def divide(self, takes: Samples) -> tuple[Spans, Samples]:
        """Returns the windows of some takes, and the sample that the model reads for each."""
        return divide_into_windows(takes, self.step, self.model.clip_seconds, self._min_windows)


class EmbeddedSpans(NamedTuple):
    """The spans of an added video, and their vectors (S, D) in every space."""

    spans: Spans
    vectors: Mapping[Modality, Vectors]


class Division:
    """The spans of a set and of the videos added to it, with a gallery for each space that was searched.

    It is not thread-safe. A span keeps its id, which is the same in every gallery, and those of the set come
    first. The set is divided only when that is first needed.

    Attributes:
        of_windows: Whether the spans are windows. Otherwise they are the samples.
    """

    def __init__(self, layout: SetLayout, *, of_windows: bool, exact: bool) -> None:
        self.of_windows = of_windows
        self._layout = layout
        self._exact = exact
        self._added_spans: list[Spans] = []
        self._added_vectors: dict[int, Mapping[Modality, Vectors]] = {}  # Its keys are rows.
        self._removed_rows: list[int] = []
        self._galleries: dict[Modality, Gallery] = {}

    @cached_property
    def spans(self) -> Spans:
        """Every span that it has ever held."""
        return self._set[0].extend(self._added_spans)

    @cached_property
    def live_ids(self) -> Ids:
        """The ids of the spans that have not been removed."""
        return np.flatnonzero(np.isin(self.spans.rows, self._removed_rows, invert=True))

    @property
    def has_long_takes(self) -> bool:
        """Whether any take has several spans."""
        return bool(self.spans.takes[-1] + 1 < len(self.spans.takes))

    def get_time_order(self, space: Modality) -> float:
        """Returns the weight that the order of the spans has in a stretch's vector."""
        model = self._layout.model
        return model.settings.time_order if self.of_windows and model.resolve_space(space) == "video" else 0

    def find_ids(self, rows: Sequence[int]) -> Ids:
        """Returns the ids of the spans of some rows, which must be all the rows of some files."""
        order, sorted_rows = self._ids_by_row
        bounds = zip(
            sorted_rows.searchsorted(rows), sorted_rows.searchsorted(rows, side="right"), strict=True
        )
        return np.sort(np.concatenate([order[:0], *(order[first:stop] for first, stop in bounds)]))

    def locate(self, ids: Ids, start: float, end: float) -> Ids:
        """Returns the successive spans that stand for a stretch of a file, given the ids of all its spans."""
        starts, ends = self.spans.starts[ids], self.spans.ends[ids]
        centres = (starts + ends) / 2
        nearest = ids[[(abs(starts - start) + abs(ends - end)).argmin()]]
        in_take = self.spans.takes[ids] == self.spans.takes[nearest]
        inside = ids[in_take & (start <= centres) & (centres < end)]
        return inside if len(inside) > 0 else nearest

    def select(self, passing_rows: Mask) -> Mask:
        """Returns a mask of the spans that are held, and that lie in these rows."""
        spans, layout = self.spans, self._layout
        passes = passing_rows[spans.rows]
        if self.of_windows:  # A take runs across rows, so the times decide.
            samples = layout.samples
            is_chosen = passing_rows[samples.video_indices]
            takes = layout.take_of_sample[is_chosen]
            take_firsts, take_stops = (spans.takes.searchsorted(takes, side) for side in ("left", "right"))
            offsets, steps = spans.starts[take_firsts], (spans.ends - spans.starts)[take_firsts]
            firsts = take_firsts + np.round((samples.starts[is_chosen] - offsets) / steps).astype(int)
            stops = take_firsts + np.round((samples.ends[is_chosen] - offsets) / steps).astype(int)
            firsts = firsts.clip(max=take_stops - 1)
            stops = stops.clip(firsts + 1, take_stops)
            size = len(self._set[1])
            depths = np.bincount(firsts, minlength=size + 1) - np.bincount(stops, minlength=size + 1)
            passes[:size] = depths.cumsum()[:size] > 0
        selected: Mask = passes & np.isin(spans.rows, self._removed_rows, invert=True)
        return selected

    def open_gallery(self, space: Modality) -> Gallery:
        """Returns the gallery of a space. The first call embeds the spans that the stored index lacks."""
        model = self._layout.model
        space = model.resolve_space(space)
        if space not in self._galleries:
            spans, samples = self._set
            index = EmbeddingIndex(model, self._layout.data, space, samples, of_windows=self.of_windows)
            gallery = index.build_gallery(exact=self._exact)
            removed = np.flatnonzero(np.isin(spans.rows, self._removed_rows))
            if len(removed) > 0:
                gallery.remove(removed)
            self._fill(gallery, space, list(self._added_vectors))
            self._galleries[space] = gallery
        return self._galleries[space]

    def add(self, videos: Mapping[int, EmbeddedSpans]) -> None:
        """Adds videos under their new rows, which must rise."""
        for row, (spans, vectors) in videos.items():
            self._added_spans.append(spans._replace(rows=np.full_like(spans.rows, row)))
            self._added_vectors[row] = vectors
        self._forget("spans", "live_ids", "_ids_by_row")
        for space, gallery in self._galleries.items():
            self._fill(gallery, space, list(videos))

    def remove(self, rows: Sequence[int]) -> None:
        """Removes the spans of some rows that it holds, which must be all the rows of some files."""
        if not rows:
            return
        self._removed_rows += rows
        self._forget("live_ids")
        for row in rows:
            self._added_vectors.pop(row, None)
        for gallery in self._galleries.values():
            gallery.remove(self.find_ids(rows))

    @cached_property
    def _set(self) -> tuple[Spans, Samples]:
        """The spans of the set, and the sample that the model reads for each."""
        layout = self._layout
        if self.of_windows:
            return layout.divide(layout.takes)
        return list_sample_spans(layout.samples), layout.samples

    @cached_property
    def _ids_by_row(self) -> tuple[Ids, Ids]:
        """The ids in order of their rows, and those rows."""
        order = self.spans.rows.argsort(kind="stable")
        return order, self.spans.rows[order]

    def _forget(self, *names: str) -> None:
        for name in names:
            vars(self).pop(name, None)

    def _fill(self, gallery: Gallery, space: Modality, rows: list[int]) -> None:
        if rows:
            gallery.add(
                np.concatenate([self._added_vectors[row][space] for row in rows]), self.find_ids(rows)
            )


def _choose_step(model: VideoModel, data: PreparedData) -> float:
    if sampled_frames := data.store_settings.sampled_frames:  # A window then has one of the stored pictures.
        return float(data.metadata.get("segment") or DEFAULT_SEGMENT_SECONDS) / sampled_frames
    has_short_clips = not model.settings.reads_single_frames and model.clip_seconds < _STEP_SECONDS
    return _SHORT_CLIP_STEP_SECONDS if has_short_clips else _STEP_SECONDS
