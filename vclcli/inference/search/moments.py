"""Finds moments: the stretches of a given length that match a query best, with their neighbours joined."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from vclcli.core.time_order import NUM_SAMPLE_TERMS, expand_sample_in_time
from vclcli.inference.search.knn import Ids, Vectors, l2_normalize
from vclcli.inference.search.spans import Spans
from vclcli.inference.search.where import Mask

_MAX_POOLED_SPANS = 16  # A longer stretch is known by this many spans that are spread over it.
_MAX_GATHERED_VALUES = 2**22
_NUM_PLACES_AROUND = 11
_SCORED_AHEAD = 64
# A neighbour joins a hit if it has lost at most this share of the hit's lead over a typical stretch.
_MAX_JOINED_LOSS = 0.15


class Moment(NamedTuple):
    """The spans from `first` up to `stop`, and the score of the best stretch among them."""

    first: int
    stop: int
    score: float


def pool_spans(fetch: Callable[[Ids], Vectors], firsts: Ids, counts: Ids, time_order: float) -> Vectors:
    """Computes the unit vectors of M stretches from those of their spans, as a sample's come from its clips.

    Args:
        fetch: Returns the vectors (K, D) of spans, given their ids (K,).
        firsts: The id of each stretch's first span (M,).
        counts: The number of its spans (M,).
        time_order: The recipe key, which makes the result (M, 3 x D) in place of (M, D).
    """
    counts_pooled = counts.clip(max=_MAX_POOLED_SPANS)
    dimensions = fetch(firsts[:1]).shape[1]
    sums = np.empty((len(firsts), dimensions * (NUM_SAMPLE_TERMS if time_order else 1)), np.float32)
    for count in np.unique(counts_pooled).tolist():
        weights = expand_sample_in_time(torch.ones(count, 1), time_order).numpy().T
        alike = np.flatnonzero(counts_pooled == count)
        for rows in np.array_split(alike, 1 + len(alike) * count * dimensions // _MAX_GATHERED_VALUES):
            offsets = ((np.arange(count) + 0.5) * counts[rows, None] / count).astype(np.int64)
            ids, positions = np.unique(firsts[rows, None] + offsets, return_inverse=True)
            sums[rows] = (weights @ fetch(ids)[positions.reshape(offsets.shape)]).reshape(len(rows), -1)
    return l2_normalize(sums)


@dataclass(frozen=True)
class Stretches:
    """All the stretches of one length. Each is named by the id of its first span.

    Attributes:
        spans: The spans that they are made of.
        fetch: Returns the vectors (K, D) of spans, given their ids (K,).
        seconds: Their length. A shorter take is one stretch. With 0, each span is one.
        whole_seconds: A take of up to this length is one stretch too.
        time_order: The weight of the order of the spans in a stretch's vector.
        is_allowed: A mask of the spans that pass the search's filter, or None if there is none.
    """

    spans: Spans
    fetch: Callable[[Ids], Vectors]
    seconds: float
    whole_seconds: float
    time_order: float
    is_allowed: Mask | None = None

    def measure(self, ids: Ids) -> tuple[Ids, Ids, Ids]:
        """Returns the bounds of each span's take, and the number of spans in a stretch of that take."""
        firsts, stops = self.spans.find_take_bounds(ids)
        starts, ends = self.spans.starts, self.spans.ends
        lengths = np.round(self.seconds / (ends[firsts] - starts[firsts])).clip(1, stops - firsts)
        is_whole = ends[stops - 1] - starts[firsts] <= self.whole_seconds
        return firsts, stops, np.where(is_whole, stops - firsts, lengths.astype(np.int64))

    def embed(self, firsts: Ids) -> Vectors:
        """Returns the unit vectors of stretches (M,)."""
        return pool_spans(self.fetch, firsts, self.measure(firsts)[2], self.time_order)

    def score(self, query: Vectors, firsts: Ids) -> dict[int, float]:
        """Returns the cosine similarity of each stretch to a query (D,). It is -inf if it is filtered out."""
        num_parts = 1 + len(firsts) * len(query) // _MAX_GATHERED_VALUES
        scores = np.concatenate([self.embed(part) @ query for part in np.array_split(firsts, num_parts)])
        if self.is_allowed is not None:
            take_firsts, take_stops, lengths = self.measure(firsts)
            middles = firsts + lengths // 2
            passes = self.is_allowed[middles]
            # The middle of a stretch decides, but no middle can reach the ends of a take.
            lows = np.where(firsts == take_firsts, firsts, middles)
            highs = np.where(firsts + lengths == take_stops, take_stops, middles + 1)
            for index in np.flatnonzero(highs - lows > 1).tolist():
                passes[index] = self.is_allowed[lows[index] : highs[index]].any()
            scores[~passes] = -np.inf
        return dict(zip(firsts.tolist(), scores.tolist(), strict=True))

    def list_around(self, ids: Ids, num_places: int = _NUM_PLACES_AROUND) -> Ids:
        """Returns stretches that hold these spans at different places or just miss them, without repeats."""
        take_firsts, take_stops, lengths = self.measure(ids)
        places = np.vstack([lengths // 2, np.linspace(-1, lengths, num_places - 1).round().astype(np.int64)])
        return np.unique((ids - places).clip(take_firsts, take_stops - lengths))


def iter_moments(
    stretches: Stretches, query: Vectors, near: Ids, typical: float, is_closed: Callable[[int], bool]
) -> Iterator[Moment]:
    """Yields the moments that lie round some spans, best first. No two overlap or touch.

    A moment is a stretch at a peak of the scores. The stretches of equal length beside it join it if the
    scores stay nearly as high, and the slopes of the peak are no moments of their own.

    Args:
        stretches: The stretches to choose from.
        query: A unit vector (D,).
        near: The ids of the spans that are nearest to the query.
        typical: The score of a typical stretch.
        is_closed: Tells whether no more moments are wanted from the file of a span.
    """
    scores = stretches.score(query, stretches.list_around(near))
    taken: set[int] = set()

    def walk(peak: int, limit: int, floor: float) -> int:
        """Takes the plateau and the slope towards `limit`, and returns how far the plateau reaches."""
        direction = 1 if limit > peak else -1
        edge = last = peak
        for first in range(peak + direction, limit + direction, direction):
            is_on_plateau = edge == last
            if is_on_plateau and first not in scores:
                ahead = range(first, limit + direction, direction)[:_SCORED_AHEAD]
                scores.update(stretches.score(query, np.array(ahead)))
            if first in taken or first not in scores:
                break
            if is_on_plateau and scores[first] >= floor:
                edge = first
            elif scores[first] > scores[last] or scores[first] == -np.inf:
                break
            taken.add(first)
            last = first
        return abs(edge - peak)

    for peak in sorted(scores, key=scores.__getitem__, reverse=True):
        score = scores[peak]
        if score == -np.inf:
            return
        if peak in taken or is_closed(peak):
            continue
        take_first, take_stop, length = (int(each[0]) for each in stretches.measure(np.array([peak])))
        floor = score - _MAX_JOINED_LOSS * abs(score - typical)
        before = walk(peak, take_first, floor) if peak > take_first else 0
        after = walk(peak, take_stop - length, floor) if peak < take_stop - length else 0
        first = peak - before // length * length
        stop = peak + after // length * length + length
        taken.update(range(max(take_first, first - length), min(stop + 1, take_stop)))
        yield Moment(first, stop, score)
