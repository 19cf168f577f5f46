"""The live tracks of one class: prediction, matching, birth and death."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from vclcli.tasks.tracking.association import kalman
from vclcli.tasks.tracking.association.kalman import STATE, STATE_VARIANCE
from vclcli.tasks.tracking.association.matching import MATCHERS, link_confidences
from vclcli.tasks.tracking.association.noise import HISTORY, NoiseEstimate
from vclcli.tasks.tracking.association.settings import TrackSettings
from vclcli.tasks.tracking.association.spaces import Integers, Reals, Space

_MOST_EVIDENCE, MOST_LOGIT = 12.0, 6.0
_LOOK_MEMORY = 0.7
_SENIOR_HITS = 30
_NONE: Integers = np.zeros(0, np.int64)


class Seen(NamedTuple):
    """The M detections of one frame."""

    states: Reals  # (M, D)
    logits: Reals  # (M,)
    looks: Reals  # (M, E): of length 1, or 0 where unknown. E may be 0

    def only(self, rows: np.ndarray | slice) -> "Seen":
        return Seen(self.states[rows], self.logits[rows], self.looks[rows])


class Costs(NamedTuple):
    """Of each track with each detection (N, M)."""

    total: Reals
    distances: Reals  # Mahalanobis
    overlaps: Reals


@dataclass
class Records:
    """One row for each track."""

    serials: Integers
    hits: Integers
    misses: Integers  # since the last hit
    detections: Integers  # which one of this frame it took, or -1
    evidence: Reals  # that it is a real object
    logits: Reals  # of its last detection
    looks: Reals
    history: Reals

    def joined(self, kept: np.ndarray, new: "Records") -> "Records":
        names = (field.name for field in fields(self))
        return Records(*(np.concatenate([getattr(self, name)[kept], getattr(new, name)]) for name in names))


def surprise(squares: Reals, variances: Reals, scale: Reals, tails: float) -> Reals:
    """Minus the log of a Student's t density, from residuals' `squares` in units of their `variances`."""
    spread = np.log(variances / scale**2).sum(axis=-1) / 2
    return np.asarray((tails + 1) / 2 * np.log1p(squares / tails).sum(axis=-1) + spread)


class Herd:
    def __init__(self, space: Space, settings: TrackSettings, estimate: NoiseEstimate | None = None) -> None:
        self.space, self.settings = space, settings
        self.estimate = estimate or NoiseEstimate(space, settings)
        self.frame = self.born = 0
        self.filters = np.zeros((5, 0, len(space.moving)))
        self.records = self._newborn(Seen(self.filters[STATE], np.zeros(0), np.zeros((0, 0))), _NONE)
        self._match = MATCHERS[settings.matching]
        scores = [settings.weak_score, settings.strong_score, settings.birth_score, settings.neutral_score]
        self._weak, self._strong, self._birth, self._neutral = logit(scores)
        self._last: tuple[Reals, Integers, Integers] = np.zeros((0, 0)), _NONE, _NONE

    def step(self, seen: Seen) -> None:
        self.predict()
        records = self.records
        if not records.looks.shape[1]:
            records.looks = np.zeros((len(records.hits), seen.looks.shape[1]))
        rows, columns = self._associate(seen)
        records.misses += 1
        records.detections[:] = -1
        records.history[:, self.frame % HISTORY] = np.nan
        if len(rows):
            self._take(rows, columns, seen.only(columns))
        unused = seen.logits >= self._birth
        unused[columns] = False
        ages = np.where(
            self.confirmed(), self.settings.max_age, min(self.settings.tentative_age, self.settings.max_age)
        )
        alive, new = (
            records.misses <= np.minimum(ages, self.settings.patience * records.hits),
            np.flatnonzero(unused),
        )
        if len(new) or not alive.all():
            states = seen.states[new]
            filters = kalman.started(states, self.estimate.noise, self.space.scale(states))
            self.filters = np.concatenate([self.filters[:, alive], filters], axis=1)
            self.records = records.joined(alive, self._newborn(seen.only(new), new, records.looks.shape[1]))

    def predict(self) -> None:
        self.frame += 1
        kalman.predict(self.filters, self.estimate.noise, self.space.scale(self.filters[STATE]))

    def confirmed(self) -> np.ndarray:
        return (self.records.hits >= self.settings.min_hits) & (
            self.records.evidence >= self.settings.confirm
        )

    def shown(self) -> Integers:
        """The rows worth reporting. One without a detection is, while its place is sure enough."""
        settings, records = self.settings, self.records
        ready = self.confirmed()
        if self.frame <= settings.min_hits:  # nothing could have had its hits yet
            ready = records.evidence >= settings.confirm
        variances = self.filters[STATE_VARIANCE][:, self.space.moving].max(axis=1)
        sure = variances < (settings.coast_error * self.space.scale(self.filters[STATE])[:, 0]) ** 2
        return np.flatnonzero(ready & ((records.misses == 0) | ((records.misses <= settings.coast) & sure)))

    def confidences(self) -> tuple[Integers, Reals]:
        """The detections that continued a track in the last step, and how sure each link is."""
        return self._last[2], link_confidences(*self._last)

    def costs(self, seen: Seen) -> Costs:
        settings, states = self.settings, self.filters[STATE]
        scale = self.space.scale(states)
        variances = (self.filters[STATE_VARIANCE] + self.estimate.noise.measurement * scale**2)[:, None]
        squares = self.space.difference(seen.states, states[:, None]) ** 2 / variances
        distances = np.sqrt(squares.sum(axis=2))
        motion = surprise(squares, variances, scale[:, None], settings.tails) if settings.tails else distances
        total = settings.motion_weight * motion
        if settings.seniority:  # or a double of a track, which looks the same, would take turns with it
            total += settings.seniority * np.exp(-self.records.hits / _SENIOR_HITS)[:, None]
        overlaps = np.zeros_like(total)
        if settings.overlap_weight or max(settings.least_overlap, settings.weak_overlap) > -1e6:
            overlaps = self.space.overlap(states, seen.states, settings.overlap)
            total += settings.overlap_weight * (1 - overlaps)
        if settings.appearance_weight and seen.looks.shape[1]:
            cosines = self.cosines(seen)
            doubt = settings.score_weight * (settings.usual_logit - seen.logits.clip(-MOST_LOGIT, MOST_LOGIT))
            total += (cosines != 0) * (
                settings.appearance_weight * (settings.appearance_neutral - cosines) + doubt
            )
        return Costs(total, distances, overlaps)

    def cosines(self, seen: Seen) -> Reals:
        """0 where a look is unknown."""
        looks = self.records.looks
        return np.asarray(looks @ seen.looks.T / (np.linalg.norm(looks, axis=1, keepdims=True) + 1e-12))

    def _associate(self, seen: Seen) -> tuple[Integers, Integers]:
        """Strong detections first. Weak ones may then continue a track that is left, on stricter terms."""
        settings = self.settings
        self._last = np.zeros((0, 0)), _NONE, _NONE
        if not (len(seen.logits) and len(self.records.hits)):
            return _NONE, _NONE
        total, distances, overlaps = self.costs(seen)
        strong, near = seen.logits >= self._strong, distances <= settings.gate
        allowed = near & strong & (overlaps >= settings.least_overlap)
        rows, columns = self._match(np.maximum(settings.most_cost - total, 0) * allowed)
        if (weak := ~strong & (seen.logits >= self._weak)).any():
            allowed = near & weak & (overlaps >= settings.weak_overlap)
            allowed[rows] = False
            more = self._match(np.maximum(settings.weak_cost - total, 0) * allowed)
            rows, columns = np.concatenate([rows, more[0]]), np.concatenate([columns, more[1]])
        self._last = distances, rows, columns
        return rows, columns

    def _take(self, rows: Integers, columns: Integers, seen: Seen) -> None:
        records, tails, states = self.records, self.settings.tails, self.filters[STATE, rows]
        residuals = self.space.difference(seen.states, states)
        variances = self.estimate.noise.measurement * self.space.scale(states) ** 2
        if tails:  # an outlier, such as half a hidden person, is trusted less
            squares = residuals**2 / (self.filters[STATE_VARIANCE, rows] + variances)
            variances = variances * np.maximum(1, (tails + squares) / (tails + 1))
        kalman.correct(self.filters, rows, residuals, variances)
        records.hits[rows] += 1
        records.misses[rows] = 0
        records.detections[rows] = columns
        records.logits[rows] = seen.logits
        records.evidence[rows] = self._weighed(records.evidence[rows], seen.logits)
        records.history[rows, self.frame % HISTORY] = seen.states
        if seen.looks.shape[1]:
            records.looks[rows] = _LOOK_MEMORY * records.looks[rows] + seen.looks
        self.estimate.observe(records.history[rows], self.frame)

    def _weighed(self, evidence: Reals | float, logits: Reals) -> Reals:
        gain = np.minimum(logits, self.settings.most_logit) - max(self._neutral, -1e3)
        return np.asarray(np.clip(evidence + gain, -_MOST_EVIDENCE, _MOST_EVIDENCE))

    def _newborn(self, seen: Seen, columns: Integers, width: int = 0) -> Records:
        count = len(columns)
        history = np.full((count, HISTORY, seen.states.shape[1]), np.nan)
        history[:, self.frame % HISTORY] = seen.states
        serials, self.born = self.born + np.arange(count), self.born + count
        evidence = self._weighed(0.0, seen.logits) if count else np.zeros(0)
        looks = seen.looks if seen.looks.shape[1] else np.zeros((count, width))
        hits = np.ones(count, np.int64)
        return Records(serials, hits, hits - 1, columns, evidence, seen.logits, looks, history)
