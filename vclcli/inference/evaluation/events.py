"""Scores timelines against labelled stretches, by frame and by event."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vclcli.data.store.segments import MIN_SEGMENT_SECONDS
from vclcli.methods.timeline import BACKGROUND

TOLERANCE_SECONDS = 1.0


class Event(NamedTuple):
    """A stretch of one class. The class `BACKGROUND` says that none of the others shows there."""

    start: float
    end: float
    label: str


class Comparison(NamedTuple):
    """What is known of one take, and the timeline that was predicted for it, which has no gaps."""

    truth: Sequence[Event]
    predicted: Sequence[Event]


@dataclass(frozen=True)
class EventScores:
    """How well the events of one class were found. Each predicted event can find only one that is labelled.

    Attributes:
        found: The labelled events that have a predicted one of their class mostly within a second of them.
        missed: The other labelled events.
        false_alarms: The predicted events that found none, and that lie mostly in the time that was scored.
        false_alarms_per_hour: Their number for each hour of that time.
    """

    found: int
    missed: int
    false_alarms: int
    false_alarms_per_hour: float


@dataclass(frozen=True)
class TimelineScores:
    """The scores of the timelines of long test recordings that the model has never seen.

    Attributes:
        recordings: The number of recordings.
        seconds: The time that was scored: what is labelled, and the rest of a fully labelled recording.
        background_seconds: The part of it that is background. With 0, no unlabelled time was judged.
        frame_accuracy: The share of that time whose predicted class is right, in per cent.
        largest_class: The baseline: the frame accuracy of always answering the class that has most time.
        events: The scores of each class, by event.
    """

    recordings: int
    seconds: float
    background_seconds: float
    frame_accuracy: float
    largest_class: float
    events: dict[str, EventScores]


def score_timelines(
    takes: Sequence[Comparison], classes: Iterable[str], num_recordings: int
) -> TimelineScores:
    """Scores the takes of some recordings. Each of `classes` is listed, even if it has no event."""
    right = scored = 0.0
    seconds_by_class: dict[str, float] = defaultdict(float)
    labelled: Counter[str] = Counter()
    found: Counter[str] = Counter()
    false_alarms: Counter[str] = Counter()
    for truth, predicted in takes:
        known = _join(truth)
        scored += float(np.diff(known).sum())
        for label in {event.label for event in (*truth, *predicted)}:
            own_truth = [event for event in truth if event.label == label]
            guesses = _join(event for event in predicted if event.label == label)
            covered = _join(own_truth)
            seconds_by_class[label] += float(np.diff(covered).sum())
            right += float(_measure_overlaps(guesses, covered).sum())
            events = _join(own_truth, MIN_SEGMENT_SECONDS)
            near = _join(events + np.array([-TOLERANCE_SECONDS, TOLERANCE_SECONDS]))
            halves = np.diff(guesses)[:, 0] / 2
            is_judged = _measure_overlaps(guesses, known) >= halves
            # An alarm that is nearly always on would touch every event.
            known_or_near = _join([*known, *near])
            far_seconds = _measure_overlaps(guesses, known_or_near) - _measure_overlaps(guesses, near)
            is_tight = far_seconds <= halves
            is_matched = np.zeros(len(guesses), bool)
            is_matched[is_tight] = _match(guesses[is_tight], events)
            labelled[label] += len(events)
            found[label] += int(is_matched.sum())
            false_alarms[label] += int((is_judged & ~is_matched).sum())
    return TimelineScores(
        recordings=num_recordings,
        seconds=round(scored, 1),
        background_seconds=round(seconds_by_class[BACKGROUND], 1),
        frame_accuracy=round(100 * right / scored, 2),
        largest_class=round(100 * max(seconds_by_class.values()) / scored, 2),
        events={
            label: EventScores(
                found=found[label],
                missed=labelled[label] - found[label],
                false_alarms=false_alarms[label],
                false_alarms_per_hour=round(false_alarms[label] * 3600 / scored, 1),
            )
            for label in sorted({*classes, *labelled} - {BACKGROUND})
        },
    )


def _join(events: Iterable[Any], max_pause: float = 0) -> np.ndarray:
    """Returns the spans (N, 2) of the time that events or spans cover, across pauses up to a length."""
    spans: list[list[float]] = []
    for start, end in sorted((event[0], event[1]) for event in events):
        if spans and start <= spans[-1][1] + max_pause:
            spans[-1][1] = max(spans[-1][1], end)
        else:
            spans.append([start, end])
    return np.array(spans).reshape(-1, 2)


def _measure_overlaps(spans: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Returns the seconds (N,) that each span (N, 2) shares with others (M, 2), which rise and lie apart."""
    if len(others) == 0:
        return np.zeros(len(spans))
    totals = np.diff(others)[:, 0].cumsum()
    covered = np.stack([np.r_[0, totals[:-1]], totals], axis=1)
    overlaps: np.ndarray = np.diff(np.interp(spans, others.ravel(), covered.ravel()))[:, 0]
    return overlaps


def _match(guesses: np.ndarray, events: np.ndarray) -> np.ndarray:
    """Pairs as many guesses (N, 2) with events (M, 2) as can be, and returns a mask (N,) of those guesses."""
    firsts = events[:, 1].searchsorted(guesses[:, 0] - TOLERANCE_SECONDS)
    stops = events[:, 0].searchsorted(guesses[:, 1] + TOLERANCE_SECONDS, side="right")
    is_matched = np.zeros(len(guesses), bool)
    next_event = 0
    # Both are in order of time, so the earliest free event is always the best choice.
    for guess, (first, stop) in enumerate(zip(firsts.tolist(), stops.tolist(), strict=True)):
        if max(first, next_event) < stop:
            is_matched[guess], next_event = True, max(first, next_event) + 1
    return is_matched
