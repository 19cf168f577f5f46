"""The core of the tracker: it predicts, matches, starts and ends the tracks of one class."""

import numpy as np
from scipy.special import logit

from vclcli.tracking import kalman
from vclcli.tracking.appearance_costs import remember_embeddings
from vclcli.tracking.boxes import SPACE_2D, BoolArray, BoxSpace, FloatArray, IntArray
from vclcli.tracking.clutter import ClutterLevel
from vclcli.tracking.kalman import STATE, STATE_VARIANCE, VELOCITY
from vclcli.tracking.leaps import is_fast, match_landings, match_leaps
from vclcli.tracking.match_costs import MatchCosts, compute_match_costs
from vclcli.tracking.matching import MATCHERS, compute_link_confidences
from vclcli.tracking.noise import HISTORY_LENGTH, NoiseEstimator
from vclcli.tracking.settings import TrackerConfig
from vclcli.tracking.track_records import FrameDetections, TrackRecords

_MAX_TRACK_SCORE = 12.0
_CLUTTER_SHARE = 0.5  # All of the level would hold back too many real tracks, whose first boxes are weak.
_MIN_NEUTRAL_LOGIT = -1e3  # This stands in for the logit of a `neutral_score` of 0.
_NO_INDICES: IntArray = np.zeros(0, np.int64)


class TrackSet:
    """The live tracks of one class. `predict` and then `update` advance them by one frame.

    Attributes:
        filters: The tracks' Kalman filters (5, N, D).
        records: Everything else about the tracks, in the same order.
        clutter: How high false detections score. Its logit stays 0 without `estimate_scores`.
        frame: The number of frames so far.
        num_created: The number of tracks ever started.
        repeated_leaps: The leaps that the last step bore out, from the earlier track's id to the later's.
    """

    def __init__(
        self, space: BoxSpace, config: TrackerConfig, noise_estimator: NoiseEstimator | None = None
    ) -> None:
        self.space = space
        self.noise_estimator = noise_estimator or NoiseEstimator(space, config)
        self.clutter = ClutterLevel()
        self.frame = 0
        self.num_created = 0
        self.repeated_leaps: dict[int, int] = {}
        self.filters = np.zeros((kalman.NUM_ROWS, 0, space.num_components))

        self.configure(config)
        self._last_association: tuple[MatchCosts, IntArray] | None = None

        no_detections = FrameDetections(self.filters[STATE], np.zeros(0), np.zeros(0), np.zeros((0, 0)))
        self.records = self._create_records(no_detections, _NO_INDICES, embedding_dim=0)

    def __len__(self) -> int:
        return len(self.records.hits)

    def configure(self, config: TrackerConfig) -> None:
        """Sets the rules for the steps to come. The noise estimator keeps the settings that it began with."""
        self.config = config
        self._match = MATCHERS[config.matching]
        self._low_logit = logit(config.weak_score)
        self._high_logit = logit(config.strong_score)
        self._new_track_logit = logit(config.birth_score)
        self._neutral_logit = max(logit(config.neutral_score), _MIN_NEUTRAL_LOGIT)
        self._max_leap = config.leap if self.space is SPACE_2D else 0

    def predict(self) -> None:
        """Advances the Kalman filters by one frame, and leaves the records as they are."""
        self.frame += 1
        if self.config.size_agility and self.space is SPACE_2D:
            kalman.apply_perspective(self.filters, self.records.time_since_update > 0)
        kalman.predict(self.filters, self.noise_estimator.noise, self.space.noise_scale(self.filters[STATE]))

    def update(self, detections: FrameDetections) -> None:
        """Matches the predicted tracks with a frame's detections, and ends and starts tracks."""
        records = self.records
        if not records.embeddings.shape[1]:  # The first embeddings that arrive set their dimension.
            records.embeddings = np.zeros((len(self), detections.embeddings.shape[1]))
        rows, columns = self._associate(detections)
        if self._max_leap:
            rows, columns = self._add_landings(detections, rows, columns)
        if self.config.estimate_scores and self.noise_estimator.is_due(self.frame):
            hits = np.zeros(len(detections.logits), np.int64)
            hits[columns] = records.hits[rows]
            self.clutter.update(detections.logits, hits)
        records.time_since_update += 1
        records.detection_indices[:] = -1
        records.history[:, self.frame % HISTORY_LENGTH] = np.nan
        if len(rows):
            self._update_matched(rows, columns, detections.select(columns))
        self._end_and_start_tracks(detections, columns)

    def compute_detection_variances(self) -> FloatArray:
        """Returns the variances (N, D) of the tracks' detections about their states."""
        scale = self.space.noise_scale(self.filters[STATE])
        return np.asarray(self.filters[STATE_VARIANCE] + self.noise_estimator.noise.measurement * scale**2)

    def compute_costs(self, detections: FrameDetections) -> MatchCosts:
        """Returns the costs of the matches that the predicted tracks could make with some detections."""
        states, variances = self.filters[STATE], self.compute_detection_variances()
        return compute_match_costs(self.space, states, variances, self.records, detections, self.config)

    def is_confirmed(self) -> BoolArray:
        """Returns which tracks have enough hits and a high enough track score (N,)."""
        has_hits = self.records.hits >= self.config.min_hits
        return has_hits & (self.records.track_scores >= self.config.confirm)

    def select_output_rows(self) -> IntArray:
        """Returns the confirmed tracks that have a detection in this frame, or a precise prediction."""
        config, records = self.config, self.records
        if self.frame <= config.min_hits:  # No track could have had its hits yet.
            is_confirmed = records.track_scores >= config.confirm
        else:
            is_confirmed = self.is_confirmed()
        variances = self.filters[STATE_VARIANCE][:, self.space.is_position].max(axis=1)
        max_deviations = config.coast_error * self.space.noise_scale(self.filters[STATE])[:, 0]
        may_coast = (records.time_since_update <= config.coast) & (variances < max_deviations**2)
        is_reported: BoolArray = is_confirmed & ((records.time_since_update == 0) | may_coast)
        return is_reported.nonzero()[0]

    def get_assigned_track_ids(self, num_detections: int) -> IntArray:
        """Returns the track id of each of the last step's detections, or -1 where it has none."""
        track_ids = np.full(num_detections, -1)
        has_detection = self.records.detection_indices >= 0
        track_ids[self.records.detection_indices[has_detection]] = self.records.track_ids[has_detection]
        return track_ids

    def compute_last_link_confidences(self) -> tuple[IntArray, FloatArray]:
        """Returns the detections that continued a track in the last step, and each link's confidence."""
        if self._last_association is None:
            return _NO_INDICES, np.zeros(0)
        costs, matches = self._last_association
        return costs.pairs.columns[matches], compute_link_confidences(costs.pairs, costs.mahalanobis, matches)

    def _associate(self, detections: FrameDetections) -> tuple[IntArray, IntArray]:
        """Returns the matched tracks and detections, from two passes as in ByteTrack.

        High-score detections are matched first. Low-score ones may then continue the remaining tracks, on
        stricter terms.
        """
        config = self.config
        if not (len(detections.logits) and len(self)):
            self._last_association = None
            return _NO_INDICES, _NO_INDICES
        costs = self.compute_costs(detections)
        pairs = costs.pairs
        logits = detections.logits[pairs.columns]
        is_in_gate = costs.mahalanobis <= config.gate

        is_high = logits >= self._high_logit
        allowed = is_in_gate & is_high & (costs.overlaps >= config.least_overlap)
        matches = self._match(pairs, (config.most_cost - costs.total) * allowed)

        if np.count_nonzero(is_high) < len(is_high):
            is_free = np.ones(len(self), bool)
            is_free[pairs.rows[matches]] = False
            is_low = ~is_high & (logits >= self._low_logit)
            allowed = is_in_gate & is_low & is_free[pairs.rows] & (costs.overlaps >= config.weak_overlap)
            matches = np.concatenate(
                [matches, self._match(pairs, (config.weak_cost - costs.total) * allowed)]
            )
        self._last_association = costs, matches
        return pairs.rows[matches], pairs.columns[matches]

    def _add_landings(
        self, detections: FrameDetections, rows: IntArray, columns: IntArray
    ) -> tuple[IntArray, IntArray]:
        """Adds the matches of the fast tracks that repeat their last step, which becomes their velocity."""
        self.repeated_leaps = {}
        records = self.records
        # A track that is matched at rest made no leap, so the noise must not be estimated from one.
        records.history[rows[records.hits[rows] == 1], (self.frame - 2) % HISTORY_LENGTH] = np.nan
        if len(rows) in (len(self), len(detections.logits)):
            return rows, columns
        last = records.history[:, (self.frame - 1) % HISTORY_LENGTH]
        steps = (last - records.history[:, (self.frame - 2) % HISTORY_LENGTH]) * self.space.is_position
        may_land = is_fast(last, steps)
        may_land[rows] = False
        if not np.count_nonzero(may_land):
            return rows, columns
        is_free = detections.logits >= self._high_logit
        is_free[columns] = False
        fast, free = np.flatnonzero(may_land), np.flatnonzero(is_free)
        predicted = last + steps
        landed, found = match_landings(predicted[fast], detections.states[free])
        landed = fast[landed]
        self.filters[STATE, landed] = predicted[landed]
        self.filters[VELOCITY, landed] = steps[landed]
        for row in landed[records.hits[landed] == 1]:
            self.repeated_leaps[int(records.leapt_from[row])] = int(records.track_ids[row])
        return np.concatenate([rows, landed]), np.concatenate([columns, free[found]])

    def _update_matched(self, rows: IntArray, columns: IntArray, matched: FrameDetections) -> None:
        records, selected = self.records, self.filters.take(rows, axis=1)
        states = selected[STATE]
        residuals = self.space.residual(matched.states, states)
        variances = self.noise_estimator.noise.measurement * self.space.noise_scale(states) ** 2
        if self.config.score_noise:
            variances *= self.noise_estimator.compute_score_factors(matched.logits)[:, None]
        degrees_of_freedom = self.config.tails
        if degrees_of_freedom:
            # An outlier, such as the box of a half-hidden person, gets a larger variance.
            squared_errors = residuals**2 / (selected[STATE_VARIANCE] + variances)
            inflation = (degrees_of_freedom + squared_errors) / (degrees_of_freedom + 1)
            variances = variances * np.maximum(1, inflation)
        kalman.update(self.filters, rows, residuals, variances)

        records.track_scores[rows] = self._add_evidence(records.track_scores[rows], matched.logits)
        if self.config.steady_hits:
            self._confirm_steady_tracks(rows, matched.logits)
        records.hits[rows] += 1
        records.time_since_update[rows] = 0
        records.detection_indices[rows] = columns
        records.scores[rows] = matched.scores
        records.history[rows, self.frame % HISTORY_LENGTH] = matched.states
        if matched.embeddings.shape[1]:
            records.embeddings[rows] = remember_embeddings(records.embeddings[rows], matched.embeddings)
        if self.noise_estimator.is_due(self.frame):
            self.noise_estimator.update(records.history[rows], matched.logits, self.frame)

    def _confirm_steady_tracks(self, rows: IntArray, logits: FloatArray) -> None:
        """Counts the streaks of the matched tracks, and lifts the scores of those whose streak is long."""
        records = self.records
        unbroken = np.where(records.time_since_update[rows] == 1, records.streaks[rows], 0)
        records.streaks[rows] = np.where(logits >= self._new_track_logit, unbroken + 1, 0)
        steady = rows[records.streaks[rows] >= self.config.steady_hits]
        records.track_scores[steady] = np.maximum(records.track_scores[steady], self.config.confirm)

    def _end_and_start_tracks(self, detections: FrameDetections, matched_columns: IntArray) -> None:
        config, records = self.config, self.records
        is_alive = records.time_since_update <= np.minimum(config.max_age, config.patience * records.hits)
        is_alive &= self.is_confirmed() | (records.time_since_update <= config.tentative_age)

        starts_track = detections.logits >= self._new_track_logit
        starts_track[matched_columns] = False
        columns = starts_track.nonzero()[0]
        if not len(columns) and np.count_nonzero(is_alive) == len(is_alive):
            return
        new = detections.select(columns)
        filters = kalman.initiate(new.states, self.noise_estimator.noise, self.space.noise_scale(new.states))
        new_records = self._create_records(new, columns, records.embeddings.shape[1])
        if self._max_leap:
            is_alive[self._link_leaps(new, new_records)] = False
        self.filters = np.concatenate([self.filters[:, is_alive], filters], axis=1)
        self.records = records.keep_and_append(is_alive, new_records)

    def _link_leaps(self, new: FrameDetections, new_records: TrackRecords) -> IntArray:
        """Notes in `new_records` which tracks may have leapt to them, and returns the rows of those tracks.

        A leap is a guess until it is repeated, so the new track is at rest and inherits no evidence.
        """
        records = self.records
        lost = np.flatnonzero((records.hits == 1) & (records.time_since_update == 1))
        if not (len(lost) and len(new.states)):
            return _NO_INDICES
        before, after = match_leaps(self.filters[STATE, lost], new.states, self._max_leap)
        rows = lost[before]
        new_records.leapt_from[after] = records.track_ids[rows]
        new_records.history[after, (self.frame - 1) % HISTORY_LENGTH] = self.filters[STATE, rows]
        return rows

    def _add_evidence(self, track_scores: FloatArray | float, logits: FloatArray) -> FloatArray:
        margins = logits - _CLUTTER_SHARE * self.clutter.logit
        evidence = np.minimum(margins, self.config.most_logit) - self._neutral_logit
        return np.minimum(np.maximum(track_scores + evidence, -_MAX_TRACK_SCORE), _MAX_TRACK_SCORE)

    def _create_records(self, new: FrameDetections, columns: IntArray, embedding_dim: int) -> TrackRecords:
        count = len(columns)
        track_ids = self.num_created + np.arange(count)
        self.num_created += count
        history = np.full((count, HISTORY_LENGTH, new.states.shape[1]), np.nan)
        history[:, self.frame % HISTORY_LENGTH] = new.states
        return TrackRecords(
            track_ids=track_ids,
            hits=np.ones(count, np.int64),
            streaks=np.ones(count, np.int64),
            time_since_update=np.zeros(count, np.int64),
            detection_indices=columns,
            track_scores=self._add_evidence(0.0, new.logits),
            scores=new.scores,
            embeddings=new.embeddings if new.embeddings.shape[1] else np.zeros((count, embedding_dim)),
            history=history,
            leapt_from=np.full(count, -1),
        )
