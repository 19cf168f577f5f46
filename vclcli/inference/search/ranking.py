"""Turns the nearest neighbours of queries into ranked moments, within the limits of a search."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from vclcli.core.time_order import NUM_SAMPLE_TERMS
from vclcli.data.loading.sampling import spread_evenly
from vclcli.data.store.segments import LONG_VIDEO_SECONDS
from vclcli.inference.search.division import Division
from vclcli.inference.search.gallery import Gallery
from vclcli.inference.search.knn import Ids, Vectors, check_k_values, join_devices, l2_normalize
from vclcli.inference.search.moments import Moment, Stretches, iter_moments
from vclcli.inference.search.where import Mask, Where
from vclcli.support.errors import require

# Some neighbours are left out, so a search asks for more than it needs, and for more again if need be.
_EXTRA_NEIGHBOURS = 16
_RETRY_FACTOR = 4
_MIN_NEAR_WINDOWS = 1000
_NEAR_WINDOWS_PER_HIT = 20
_NEAR_WINDOWS_PER_LIMITED_HIT = 200
_MAX_NEIGHBOURS_AT_ONCE = 2**24
_NUM_TYPICAL_STRETCHES = 128
_DEFAULT_SECONDS = 3.0  # This is the length of the moments that a sentence or a photo looks for.


@dataclass(frozen=True)
class Limits:
    """What the hits of each query must meet. The fields are the arguments of `Searcher.query`."""

    k: int
    where: Where
    per_video: int | None = None
    min_score: float | None = None

    def __post_init__(self) -> None:
        check_k_values([self.k])
        require(self.per_video is None or self.per_video >= 1, "--per-video must be 1 or more.")
        require(
            self.min_score is None or -1 <= self.min_score <= 1,
            "--min-score is a cosine similarity, so it must be from -1 to 1.",
        )


class Excluded(NamedTuple):
    """A stretch that no hit may overlap. `file` is a real path."""

    file: str
    start: float = 0.0
    end: float = math.inf


class Probe(NamedTuple):
    """A query as the ranking sees it.

    Attributes:
        vectors: The unit vectors (M, D) of its parts: the query itself, and any examples.
        weights: The weight of each part (M,), which is negative for what is not wanted.
        seconds: The length of the moments to look for, or 0 if the query has none.
        excluded: What it must not find.
    """

    vectors: Vectors
    weights: Vectors
    seconds: float
    excluded: Sequence[Excluded]


@dataclass(frozen=True)
class Ranker:
    """Ranks the moments of one division in one space.

    Attributes:
        division: The spans.
        gallery: Their vectors.
        for_parts: Whether moments are sought inside short videos too. Otherwise those are found whole.
        time_order: The weight of the order of the windows in a moment's vector.
        exact: Whether to score every stretch, and not only those round the nearest windows.
        is_allowed: A mask of the spans that pass the filter, or None if there is none.
        get_path: Returns the path of a row's video.
    """

    division: Division
    gallery: Gallery
    for_parts: bool
    time_order: float
    exact: bool
    is_allowed: Mask | None
    get_path: Callable[[int], str]

    def rank(self, probes: Sequence[Probe], limits: Limits) -> tuple[list[list[Moment]], str]:
        """Returns the moments of each probe, best first, and the devices that searched."""
        results: list[list[Moment]] = [[] for _ in probes]
        search, size = self.gallery.search, len(self.division.live_ids)
        if self.is_allowed is not None:
            allowed = np.flatnonzero(self.is_allowed)
            search, size = partial(self.gallery.search_among, ids=allowed), len(allowed)
        if size == 0:
            return results, ""

        queries = np.stack([self._combine(probe) for probe in probes])
        # A window is compared with the first term of a query, which is the mean of its clips.
        means = l2_normalize(np.hsplit(queries, NUM_SAMPLE_TERMS)[0]) if self.time_order else queries
        num_neighbours = limits.k + _EXTRA_NEIGHBOURS
        if self.division.of_windows:
            num_neighbours = size if self.exact else max(_MIN_NEAR_WINDOWS, _NEAR_WINDOWS_PER_HIT * limits.k)
        devices = []
        real_path = cache(os.path.realpath)
        batches = [(list(range(len(probes))), num_neighbours)]
        while batches:
            pending, num_neighbours = batches.pop()
            batch_size = max(1, _MAX_NEIGHBOURS_AT_ONCE // min(size, num_neighbours))
            if len(pending) > batch_size:
                batches.append((pending[batch_size:], num_neighbours))
                pending = pending[:batch_size]
            scores, ids, device = search(means[pending], num_neighbours)
            devices.append(device)
            unfinished = []
            for index, own_scores, own_ids in zip(pending, scores, ids, strict=True):
                probe = probes[index]
                selection = _Selection(self, probe, limits, real_path)
                moments = self._iter_moments(probe, queries[index], own_ids, own_scores, selection)
                results[index] = selection.moments
                if not selection.fill(moments) and num_neighbours < size:
                    unfinished.append(index)
            if unfinished:
                batches.append((unfinished, _RETRY_FACTOR * num_neighbours))
        return results, join_devices(devices)

    def _list_stretches(self, probe: Probe) -> Stretches:
        seconds = (probe.seconds or _DEFAULT_SECONDS) if self.division.of_windows else 0
        whole_seconds = 0 if self.for_parts else LONG_VIDEO_SECONDS
        return Stretches(self.division.spans, self.gallery.fetch, seconds, whole_seconds, self.time_order)

    def _embed_typical(self, stretches: Stretches) -> Vectors:
        """Returns the vectors of some stretches that are spread over everything."""
        live_ids = self.division.live_ids
        ids = live_ids[spread_evenly(min(_NUM_TYPICAL_STRETCHES, len(live_ids)), len(live_ids))]
        return stretches.embed(stretches.list_around(ids, num_places=1))

    def _combine(self, probe: Probe) -> Vectors:
        """Returns the weighted sum of a probe's parts (Rocchio's relevance feedback), as a unit vector."""
        if len(probe.vectors) == 1:
            only: Vectors = probe.vectors[0]
            return only
        # A sentence's scores lie far closer together than a video's, and would count for nothing beside them.
        spreads = (self._embed_typical(self._list_stretches(probe)) @ probe.vectors.T).std(axis=0)
        weights = probe.weights / spreads if spreads.all() else probe.weights
        combined: Vectors = l2_normalize(weights[None] @ probe.vectors)[0]
        return combined

    def _iter_moments(
        self, probe: Probe, query: Vectors, ids: Ids, scores: Vectors, selection: "_Selection"
    ) -> Iterator[Moment]:
        is_closed = selection.is_closed
        if not self.division.has_long_takes:
            found = zip(ids.tolist(), scores.tolist(), strict=True)
            return (Moment(span, span + 1, score) for span, score in found if not is_closed(span))
        ids = selection.thin(ids)
        if len(ids) == 0:
            return iter(())
        stretches = self._list_stretches(probe)
        typical = float(np.median(self._embed_typical(stretches) @ query))
        return iter_moments(replace(stretches, is_allowed=self.is_allowed), query, ids, typical, is_closed)


class _Selection:
    """Collects the moments of one query that meet the limits."""

    def __init__(self, ranker: Ranker, probe: Probe, limits: Limits, real_path: Callable[[str], str]) -> None:
        self.moments: list[Moment] = []
        self._spans = ranker.division.spans
        self._get_path = ranker.get_path
        self._real_path = real_path
        self._excluded = probe.excluded
        self._limits = limits
        self._counts: Counter[str] = Counter()

    def is_closed(self, span: int) -> bool:
        """Returns whether a span's file has had its share of the hits, or is excluded as a whole."""
        is_full = self._counts[self._find_path(span)] == self._limits.per_video
        return is_full or self._is_excluded(span, span + 1, whole_files=True)

    def thin(self, ids: Ids) -> Ids:
        """Leaves out the nearest spans (N,), best first, that are of files which cannot give so many hits."""
        _, firsts, takes = np.unique(self._spans.takes[ids], return_index=True, return_inverse=True)
        is_kept = ~np.array([self.is_closed(span) for span in ids[firsts].tolist()])[takes]
        if self._limits.per_video:
            ranks = pd.Series(takes).groupby(takes).cumcount().to_numpy()
            is_kept &= ranks < _NEAR_WINDOWS_PER_LIMITED_HIT * self._limits.per_video
        kept: Ids = ids[is_kept]
        return kept

    def fill(self, moments: Iterator[Moment]) -> bool:
        """Takes moments, best first, and returns whether no further one could be among the hits."""
        min_score = self._limits.min_score
        for moment in moments:
            if min_score is not None and round(moment.score, 4) < min_score:
                return True
            if not self._is_excluded(moment.first, moment.stop, whole_files=False):
                self._counts[self._find_path(moment.first)] += 1
                self.moments.append(moment)
            if len(self.moments) == self._limits.k:
                return True
        return False

    def _find_path(self, span: int) -> str:
        return self._get_path(int(self._spans.rows[span]))

    def _is_excluded(self, first: int, stop: int, whole_files: bool) -> bool:
        start, end = self._spans.starts[first], self._spans.ends[stop - 1]
        return any(
            each.start < end and start < each.end and self._real_path(self._find_path(first)) == each.file
            for each in self._excluded
            if (each.end == math.inf) == whole_files
        )
