"""Keeps track of what a searcher can find: a prepared set, with the videos added and removed since."""

import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property, partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.samples import Sample
from vclcli.inference.model import VideoModel
from vclcli.inference.search.gallery import Gallery
from vclcli.inference.search.index import EmbeddingIndex
from vclcli.inference.search.knn import Ids, Vectors, join_devices
from vclcli.inference.search.where import Where
from vclcli.methods.cross_modal import Modality
from vclcli.support.errors import require
from vclcli.support.reporting import format_truncated_list

# A query's own file is left out of its results, so a search asks for more neighbours than it needs. It asks
# again for this many times as many, if that file filled too many of the places.
_EXTRA_NEIGHBOURS = 16
_RETRY_FACTOR = 4


class Item(NamedTuple):
    """A sample that can be found.

    Attributes:
        path: The path of its video.
        start: Its start in the video, in seconds.
        end: Its end in the video, in seconds.
        label: The video's label, if it has one.
        split: The video's split, if it is in the prepared set.
        sample: The stored sample. It is None for an added video, whose frames are not kept.
    """

    path: str
    start: float
    end: float
    label: str = ""
    split: str = ""
    sample: Sample | None = None


class Hit(NamedTuple):
    """An item that a query found, and the cosine similarity between the two."""

    item: Item
    score: float


class EmbeddedVideo(NamedTuple):
    """A video to add: one item for each of its segments, and their vectors (S, D) in every space."""

    path: Path
    items: list[Item]
    vectors: dict[Modality, Vectors]


class Catalogue:
    """The searchable samples, with a gallery for each space that has been searched. It is thread-safe.

    A sample has the same id in every gallery. The samples of the prepared set have their rows as ids, and
    added samples take the ids after those. Additions and removals are never written to disk.
    """

    def __init__(self, model: VideoModel, data: PreparedData, *, exact: bool) -> None:
        self.data = data
        self._model = model
        self._exact = exact
        self._samples = data.samples()
        self._lock = threading.Lock()  # FAISS allows no update during a search, nor two searches on a GPU.
        self._galleries: dict[Modality, Gallery] = {}
        self._is_removed = np.zeros(len(self._samples), bool)
        self._added_videos: dict[str, tuple[Ids, EmbeddedVideo]] = {}
        self._added_items: dict[int, Item] = {}
        self._next_id = len(self._samples)
        self._size = len(self._samples)
        self._selections: dict[Where, Ids] = {}  # It holds at most the latest filter's ids.

    def __len__(self) -> int:
        with self._lock:
            return self._size

    def search(
        self, space: Modality, queries: Vectors, own_files: Sequence[str], k: int, where: Where
    ) -> tuple[list[list[Hit]], str]:
        """Returns up to `k` hits for each query, best first, and the devices that searched.

        Args:
            space: The space that the queries are in. Its gallery is built on first use.
            queries: Unit vectors (Q, D).
            own_files: For each query, the real path of a file that it must not find, or an empty string.
            k: The number of hits wanted for each query.
            where: The filter that a hit must pass.
        """
        results: list[list[Hit]] = [[] for _ in queries]
        devices = []
        real_path = cache(os.path.realpath)
        with self._lock:
            selected = self._select(where) if where else None
            size = self._size if selected is None else len(selected)
            gallery = self._open_gallery(space)
            search = gallery.search if selected is None else partial(gallery.search_among, ids=selected)
            pending = list(range(len(queries))) if size > 0 else []
            num_neighbours = k + _EXTRA_NEIGHBOURS
            while pending:
                scores, ids, device = search(queries[pending], num_neighbours)
                devices.append(device)
                for query, query_scores, query_ids in zip(
                    pending, scores.tolist(), ids.tolist(), strict=True
                ):
                    hits = results[query] = []
                    for score, sample_id in zip(query_scores, query_ids, strict=True):
                        item = self._get_item(sample_id)
                        if real_path(item.path) != own_files[query]:
                            hits.append(Hit(item, score))
                        if len(hits) == k:
                            break
                if num_neighbours >= size:
                    break
                pending = [query for query in pending if len(results[query]) < k]
                num_neighbours *= _RETRY_FACTOR
        return results, join_devices(devices)

    def add(self, videos: Sequence[EmbeddedVideo]) -> None:
        """Adds videos. Each replaces any video that has its path."""
        by_location = {_locate(video.path): video for video in videos}
        with self._lock:
            self._remove(list(by_location))
            for location, video in by_location.items():
                ids = np.arange(self._next_id, self._next_id + len(video.items), dtype=np.int64)
                self._next_id += len(ids)
                self._size += len(ids)
                self._added_videos[location] = (ids, video)
                self._added_items.update(zip(ids.tolist(), video.items, strict=True))
            for space, gallery in self._galleries.items():
                self._add_to_gallery(gallery, space, list(by_location))

    def remove(self, paths: Sequence[Path]) -> None:
        """Removes the videos at these absolute paths. If any is unknown, it raises and removes none."""
        by_location = {_locate(path): path for path in paths}
        with self._lock:
            unknown = [path for location, path in by_location.items() if not self._holds(location)]
            require(
                not unknown,
                f"{format_truncated_list(unknown)}: the searcher holds no such video, so nothing was "
                "removed. Give each video's path as a match shows it.",
            )
            self._remove(list(by_location))

    def _select(self, where: Where) -> Ids:
        """Returns the ids of the samples that pass a filter."""
        if where not in self._selections:
            data, added = self.data, list(self._added_videos.values())
            blanks = [""] * len(added)
            paths = data.paths + [str(video.path) for _, video in added]
            passes = where.select(paths, data.labels + blanks, data.splits + blanks, data.source)
            set_ids = np.flatnonzero(passes[self._samples.video_indices] & ~self._is_removed)
            added_ids = [ids for ids, _ in compress(added, passes[len(data.paths) :])]
            self._selections = {where: np.concatenate([set_ids, *added_ids])}
        return self._selections[where]

    def _open_gallery(self, space: Modality) -> Gallery:
        space = self._model.resolve_space(space)
        if space not in self._galleries:
            index = EmbeddingIndex(self._model, self.data, space, self._samples)
            gallery = index.build_gallery(exact=self._exact)
            if self._is_removed.any():
                gallery.remove(np.flatnonzero(self._is_removed))
            self._add_to_gallery(gallery, space, list(self._added_videos))
            self._galleries[space] = gallery
        return self._galleries[space]

    def _add_to_gallery(self, gallery: Gallery, space: Modality, locations: list[str]) -> None:
        added = [self._added_videos[location] for location in locations]
        if added:
            vectors = np.concatenate([video.vectors[space] for _, video in added])
            gallery.add(vectors, np.concatenate([ids for ids, _ in added]))

    def _holds(self, location: str) -> bool:
        return location in self._added_videos or len(self._find_set_ids(location)) > 0

    def _remove(self, locations: list[str]) -> None:
        self._selections.clear()
        removed: list[int] = []
        for location in locations:
            set_ids = self._find_set_ids(location)
            self._is_removed[set_ids] = True
            removed += set_ids
            if location in self._added_videos:
                added_ids, _ = self._added_videos.pop(location)
                for sample_id in added_ids.tolist():
                    del self._added_items[sample_id]
                    removed.append(sample_id)
        if removed:
            self._size -= len(removed)
            for gallery in self._galleries.values():
                gallery.remove(np.array(removed, np.int64))

    def _find_set_ids(self, location: str) -> list[int]:
        """Returns the ids of the prepared set's samples from one file, except those that were removed."""
        ids = []
        for row in self._rows_by_name.get(os.path.basename(location), []):
            if _locate(self.data.paths[row]) == location:
                # The samples are in the order of the manifest, so those of one row are consecutive.
                first, last = self._samples.video_indices.searchsorted([row, row + 1])
                ids += [sample_id for sample_id in range(first, last) if not self._is_removed[sample_id]]
        return ids

    @cached_property
    def _rows_by_name(self) -> dict[str, list[int]]:
        """The manifest rows by file name, which spares resolving the links in every path of a large set."""
        rows = defaultdict(list)
        for row, path in enumerate(self.data.paths):
            rows[os.path.basename(path)].append(row)
        return rows

    def _get_item(self, sample_id: int) -> Item:
        if sample_id in self._added_items:
            return self._added_items[sample_id]
        return build_item(self.data, self._samples[sample_id])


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


def _locate(path: Path | str) -> str:
    """Resolves links in a file's folder but not in its name, since two links to a file are two videos."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)
