"""Proposes the stretches that are most worth labelling, at a cost that does not grow with the set."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

import numpy as np

from vclcli.data.store.segments import MIN_SEGMENT_SECONDS
from vclcli.inference.search.catalogue import Catalogue
from vclcli.inference.search.knn import Vectors
from vclcli.support.errors import UsageError
from vclcli.tasks.serve.herding import choose_by_herding
from vclcli.tasks.serve.labels import Label
from vclcli.tasks.serve.recordings import HELD_OUT_SPLITS, Recordings, Stretch

_MAX_POOL = 20_000  # This many stretches are held, so that the candidates do not run out.
_MAX_CANDIDATES = 2000
_MAX_SEEN = 2000  # Only the latest labels and skips steer the choice, although none is proposed again.
_MAX_ANSWERED_SHARE = 0.5


class Proposer:
    """Proposes stretches of the videos that are not held out. It is thread-safe.

    It knows only the labels that it is given. Those that the set itself has are never read.
    """

    def __init__(self, catalogue: Catalogue, recordings: Recordings) -> None:
        self._catalogue = catalogue
        self._recordings = recordings
        self._lock = threading.Lock()  # One choice at a time keeps the memory bounded.
        self._get_pool = lru_cache(maxsize=2)(self._draw_pool)
        self._get_vector = lru_cache(maxsize=2 * _MAX_SEEN)(self._embed)

    def propose(
        self, count: int, seconds: float, labels: Sequence[Label], skipped: Sequence[Stretch] = ()
    ) -> list[Stretch]:
        """Returns up to `count` stretches that are neither labelled nor skipped, the most useful first.

        Args:
            count: The number to return.
            seconds: About how long a stretch of a long recording is. A short clip is proposed whole.
            labels: The labels so far.
            skipped: The stretches that the user has passed over. What looks like them is proposed later.
        """
        answers = [*labels, *(Label(stretch, "") for stretch in skipped)]
        answers = [answer for answer in answers if not self._is_held_out(answer.stretch)]
        answered = defaultdict(list)
        for stretch, _ in answers:
            answered[stretch.path].append(stretch)
        with self._lock:
            pool, vectors = self._get_pool(seconds)
            open_rows = (row for row, each in enumerate(pool) if not _is_covered(each, answered[each.path]))
            rows = list(islice(open_rows, _MAX_CANDIDATES))
            known = [(self._get_vector(stretch), name) for stretch, name in answers[-_MAX_SEEN:]]
            known = [(vector, name) for vector, name in known if vector is not None]
            seen = np.array([vector for vector, _ in known], np.float32).reshape(-1, vectors.shape[1])
            chosen = choose_by_herding(vectors[rows], seen, [name for _, name in known], count)
        return [pool[rows[index]] for index in chosen]

    def _draw_pool(self, seconds: float) -> tuple[list[Stretch], Vectors]:
        """Returns stretches from all over the set in a fixed random order, and their vectors (N, D)."""
        rows, starts, ends, vectors = self._catalogue.list_stretches(seconds, _MAX_POOL)
        pool, kept = [], []
        for index in np.random.default_rng(0).permutation(len(rows)).tolist():
            recording = self._recordings.get(self._catalogue.data.paths[rows[index]])
            stretch = recording.cut(float(starts[index]), float(ends[index]))
            is_scrap = stretch.end - stretch.start < MIN_SEGMENT_SECONDS < recording.end - recording.start
            if not is_scrap and not self._is_held_out(stretch):
                pool.append(stretch)
                kept.append(index)
        return pool, vectors[kept]

    def _embed(self, stretch: Stretch) -> Vectors | None:
        try:
            return self._catalogue.embed_stored(*stretch)
        except UsageError:  # The label lies in a part of the video that the set leaves out.
            return None

    def _is_held_out(self, stretch: Stretch) -> bool:
        return self._recordings.get(stretch.path).split in HELD_OUT_SPLITS


def _is_covered(stretch: Stretch, others: Sequence[Stretch]) -> bool:
    """Returns whether other stretches of its video take up much of a stretch."""
    shared = sum(max(0, min(stretch.end, other.end) - max(stretch.start, other.start)) for other in others)
    return shared >= _MAX_ANSWERED_SHARE * (stretch.end - stretch.start)
