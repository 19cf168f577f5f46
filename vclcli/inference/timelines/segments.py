"""Joins the successive windows of a take into segments of one class, or of none."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from vclcli.data.loading.sampling import FloatArray
from vclcli.inference.timelines.scoring import ScoredWindows
from vclcli.methods.timeline import BACKGROUND

_CENTRE_WEIGHT = 3  # A window's own probabilities weigh this much, and each neighbour's weigh 1.


class Segment(NamedTuple):
    """A stretch, and its classes with their probabilities, the likeliest first. That may be `BACKGROUND`."""

    start: float
    end: float
    ranking: list[tuple[str, float]]

    @property
    def label(self) -> str:
        """The likeliest class."""
        return self.ranking[0][0]


def segment_timeline(probabilities: FloatArray, *, is_smooth: bool = False) -> list[slice]:
    """Returns the runs of windows that have the same class, in order.

    Args:
        probabilities: The class probabilities of successive windows (N, classes).
        is_smooth: Whether they have been smoothed. Otherwise an uncertain window follows its two neighbours.
    """
    if not is_smooth:
        padded = np.pad(probabilities, ((1, 1), (0, 0)), mode="edge")
        probabilities = padded[:-2] + _CENTRE_WEIGHT * probabilities + padded[2:]
    classes = np.where(probabilities.any(axis=1), probabilities.argmax(axis=1), -1)
    boundaries = [0, *(np.flatnonzero(np.diff(classes)) + 1).tolist(), len(probabilities)]
    return [slice(start, end) for start, end in pairwise(boundaries)]


def list_segments(
    windows: ScoredWindows, classes: Sequence[str], min_probability: float = 0
) -> list[Segment]:
    """Returns the segments of a take. One whose class is less likely than `min_probability` has none."""

    def describe(run: slice) -> Segment:
        ranking = rank_classes(windows.probabilities[run].mean(axis=0), classes, min_probability)
        return Segment(float(windows.starts[run][0]), float(windows.ends[run][-1]), ranking)

    runs = segment_timeline(windows.probabilities, is_smooth=windows.is_smooth)
    segments = []
    for label, alike in groupby(zip(runs, map(describe, runs), strict=True), key=lambda pair: pair[1].label):
        own_runs, own_segments = zip(*alike, strict=True)
        if label == BACKGROUND:  # Time of no class is one segment, whichever classes came nearest in it.
            run = slice(own_runs[0].start, own_runs[-1].stop)
            ranking = rank_classes(windows.probabilities[run].mean(axis=0), classes, np.inf)
            segments.append(Segment(own_segments[0].start, own_segments[-1].end, ranking))
        else:
            segments += own_segments
    return segments


def rank_classes(
    probabilities: FloatArray, classes: Sequence[str], min_probability: float
) -> list[tuple[str, float]]:
    """Returns the classes and their probabilities, the likeliest first, given those probabilities (classes,).

    If no class is likely enough, `BACKGROUND` comes first, with the probability that the next is wrong.
    """
    order = np.argsort(-probabilities, kind="stable").tolist()
    ranking = [(classes[index], float(probabilities[index])) for index in order]
    label, probability = ranking[0]
    if label != BACKGROUND and probability > 0 and probability >= min_probability:
        return ranking
    named = [pair for pair in ranking if pair[0] != BACKGROUND]
    return [(BACKGROUND, 1 - named[0][1]), *named]
