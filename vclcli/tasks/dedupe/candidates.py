"""Proposes moments at which two videos may show the same footage.

Each section of a video asks an index for similar moments of other videos. Hits that lie on one line through
time vote for each other. The work for a section is the same however much other footage there is.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from vclcli.inference.search.knn import Ids, Vectors, l2_normalize
from vclcli.tasks.dedupe.descriptors import QUERY_SPEEDS, WINDOW_SECONDS, describe_appearance, describe_motion
from vclcli.tasks.dedupe.index import CellIndex
from vclcli.tasks.dedupe.signature import Signature, SignatureFile, Times
from vclcli.tasks.dedupe.timing import Line

_SECTION_SECONDS = 10.0
_SECTIONS_PER_BATCH = 128
_WHITENING_SAMPLES = 20_000
_VARIANCE_FLOOR = 0.02  # Whitening adds this fraction of the mean variance, so as not to magnify noise.
_ROWS_PER_BATCH = 65_536

_HITS_PER_CELL = 2
_HITS_PER_MOMENT = 16
_DISTINCT_SECONDS = 0.5
_MIN_DISTANCE = 0.005
# Two hits lie on one line if they miss it by less than this time, plus this share of their distance.
_TOLERANCE_SECONDS = 0.2
_SPEED_TOLERANCE = 0.07


class Candidate(NamedTuple):
    """A guess that two videos show the same footage.

    Attributes:
        first: The manifest row of the first video.
        second: That of the second.
        line: The rough map between their times.
        time: The time of the first video around which the guess holds.
    """

    first: int
    second: int
    line: Line
    time: float


class _Describe(Protocol):
    def __call__(self, signature: Signature, times: Times, *, as_query: bool) -> Vectors: ...


class Cue(NamedTuple):
    """A kind of descriptor, and how densely it is used.

    Attributes:
        name: What it describes.
        describe: The function that computes it.
        margin: The seconds at each end of a video that are not described.
        speeds: The speeds among a query's descriptors, each of which has an equal run of them.
        hop: The seconds between the moments in the index.
        num_queries: The number of moments in a section that are looked up.
        patience: The number of a section's candidates that may prove wrong before the rest are dropped.
    """

    name: str
    describe: _Describe
    margin: float
    speeds: Sequence[float]
    hop: float
    num_queries: int
    patience: int


MOTION = Cue("motion", describe_motion, WINDOW_SECONDS / 2, QUERY_SPEEDS, hop=0.1, num_queries=8, patience=3)
APPEARANCE = Cue("appearance", describe_appearance, 0.5, (1.0,), hop=0.4, num_queries=2, patience=2)


class _Section(NamedTuple):
    row: int
    start: float
    end: float


class CandidateSearch:
    """An index of all signatures by one cue, which it keeps in a file."""

    def __init__(self, signatures: Sequence[SignatureFile], cue: Cue, file: Path) -> None:
        self._signatures = signatures
        self._cue = cue
        self._sections = [each for row, one in enumerate(signatures) for each in self._cut(row, one.seconds)]
        self._records = self._write_records(file)
        vectors = self._records["vector"]
        sample = vectors[:: -(-len(vectors) // _WHITENING_SAMPLES)].astype(np.float32)
        self._mean, self._whitening = _fit_whitening(sample)
        for start in range(0, len(vectors), _ROWS_PER_BATCH):
            batch = vectors[start : start + _ROWS_PER_BATCH]
            batch[:] = self._whiten(batch)
        self._index = CellIndex(vectors, self._records["row"])

    def __len__(self) -> int:
        return len(self._sections)

    def __iter__(self) -> Iterator[Iterator[Candidate]]:
        """Yields the candidates of each section, likeliest first."""
        for start in range(0, len(self._sections), _SECTIONS_PER_BATCH):
            sections = self._sections[start : start + _SECTIONS_PER_BATCH]
            times = [np.linspace(each.start, each.end, self._cue.num_queries) for each in sections]
            queries = np.stack(
                [
                    self._cue.describe(self._signatures[section.row].open(), moments, as_query=True)
                    for section, moments in zip(sections, times, strict=True)
                ]
            )
            owners = np.repeat([section.row for section in sections], queries[0, ..., 0].size)
            scores, hits = self._index.search(
                self._whiten(queries.reshape(len(owners), -1)), owners, _HITS_PER_CELL
            )
            shape = (len(sections), self._cue.num_queries, -1)
            for arguments in zip(sections, times, scores.reshape(shape), hits.reshape(shape), strict=True):
                yield self._vote(*arguments)

    def _cut(self, row: int, seconds: float) -> list[_Section]:
        """Divides a video, without its margins, into sections of equal length."""
        margin = min(self._cue.margin, seconds / 2)
        bounds = np.linspace(margin, seconds - margin, int(seconds // _SECTION_SECONDS) + 2).tolist()
        return [_Section(row, start, end) for start, end in pairwise(bounds)]

    def _write_records(self, file: Path) -> NDArray[np.void]:
        with file.open("wb") as out:
            for row, start, end in self._sections:
                times = np.linspace(start, end, int((end - start) / self._cue.hop) + 1, endpoint=False)
                vectors = self._cue.describe(self._signatures[row].open(), times, as_query=False)[:, 0]
                dtype = np.dtype([("row", "i4"), ("time", "f4"), ("vector", "f2", vectors.shape[1:])])
                records = np.empty(len(times), dtype)
                records["row"], records["time"], records["vector"] = row, times, vectors
                out.write(records.tobytes())
        return np.asarray(np.memmap(file, dtype, "r+"))

    def _whiten(self, vectors: Vectors) -> Vectors:
        return l2_normalize((vectors - self._mean) @ self._whitening)

    def _vote(self, section: _Section, query_times: Times, scores: Vectors, hits: Ids) -> Iterator[Candidate]:
        """Yields a section's candidates, given the similarities and the records (Q, K) that it found."""
        moments, columns, weights = self._select_hits(scores, hits)
        if len(moments) == 0:
            return
        records = self._records[hits[moments, columns]]
        rows, times, other_times = records["row"], query_times[moments], records["time"].astype(float)
        speeds = np.array(self._cue.speeds)[columns * len(self._cue.speeds) // scores.shape[1]]

        elapsed = times - times[:, None]
        misses = np.abs(other_times - other_times[:, None] - elapsed / speeds[:, None])
        agree = (rows == rows[:, None]) & (misses < _TOLERANCE_SECONDS + _SPEED_TOLERANCE * np.abs(elapsed))
        firsts = np.unique(moments, return_index=True)[1]
        votes = np.maximum.reduceat(agree * weights, firsts, axis=1).sum(axis=1) + weights
        proposed = set()
        for hit in np.argsort(-votes, kind="stable").tolist():
            if (other := int(rows[hit])) not in proposed:
                proposed.add(other)
                time, slope = float(times[hit]), 1 / float(speeds[hit])
                yield Candidate(section.row, other, Line(slope, other_times[hit].item() - slope * time), time)

    def _select_hits(self, scores: Vectors, hits: Ids) -> tuple[Ids, Ids, Vectors]:
        """Returns the positions of each moment's best distinct hits, and how far each stands out of them."""
        places = self._records["row"][hits] + 1j * (self._records["time"][hits] // _DISTINCT_SECONDS)
        selected = []
        for moment, order in enumerate(np.argsort(-scores, axis=1)):
            found = order[np.isfinite(scores[moment, order])]
            distinct = np.sort(np.unique(places[moment, found], return_index=True)[1])
            columns = found[distinct[:_HITS_PER_MOMENT]]
            closeness = -np.log(1 + _MIN_DISTANCE - scores[moment, columns])
            selected.append((np.full(len(columns), moment), columns, closeness - closeness[-1:]))
        moments, columns, weights = map(np.concatenate, zip(*selected, strict=True))
        return moments, columns, weights


def _fit_whitening(vectors: Vectors) -> tuple[Vectors, Vectors]:
    """Returns the mean (D,) of vectors (N, D), and the matrix (D, D) that then evens out their variances."""
    # The vectors of a set may all be the same, and must not become zero.
    mean = vectors.sum(axis=0) / (len(vectors) + 1)
    centred = vectors - mean
    variances, directions = np.linalg.eigh(centred.T @ centred / len(vectors))
    return mean, directions / np.sqrt(variances + _VARIANCE_FLOOR * variances.mean() + 1e-9)
