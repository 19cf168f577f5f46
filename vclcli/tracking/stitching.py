"""Joins tracklets across gaps, for offline tracking.

Two tracklets belong together if the earlier one, extrapolated forwards, and the later one, extrapolated
backwards, meet in the middle of their gap with the same velocity.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vclcli.tracking import kalman
from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import BoxSpace, FloatArray, IntArray
from vclcli.tracking.kalman import STATE, VELOCITY, VELOCITY_VARIANCE, KalmanNoise
from vclcli.tracking.match_costs import compute_error_costs, compute_spread_costs
from vclcli.tracking.matching import match_greedy
from vclcli.tracking.noise import NoiseEstimator
from vclcli.tracking.pairs import Pairs, find_touching_pairs
from vclcli.tracking.settings import TrackerConfig
from vclcli.tracking.track_records import FrameDetections

_END_FRAMES = 60  # The motion and appearance at a tracklet's end are estimated from this many frames.
_DEGREES_OF_FREEDOM = 4.0
_MAX_DISTANCE = 8.0  # Tracklets that miss each other by more standard deviations are not compared.
_BATCH_SIZE = 64


class _TrackletEnds(NamedTuple):
    """One end of each of T tracklets.

    Attributes:
        filters: Kalman filters (5, T, D), whose velocities point out of the tracklets.
        embeddings: The mean ReID embeddings, as unit vectors (T, E).
    """

    filters: FloatArray
    embeddings: FloatArray

    def select(self, indices: IntArray) -> "_TrackletEnds":
        return _TrackletEnds(self.filters[:, indices], self.embeddings[indices])


def join_tracklets(
    tracklets: list[IntArray],
    detections: BoxTable,
    measurements: FrameDetections,
    noise_estimator: NoiseEstimator,
    config: TrackerConfig,
) -> list[IntArray]:
    """Joins tracklets greedily, the cheapest pair first.

    Args:
        tracklets: The detection rows of each tracklet. The tracklets are in the order of their starts.
        detections: The detections of one class.
        measurements: The same rows, from `Calibration.measure`.
        noise_estimator: The noise of the Kalman filters.
        config: The tracker's settings.

    Returns:
        The detection rows of each joined track.
    """
    if not tracklets:
        return []
    space, frames = detections.space, detections.frames
    first_frames = frames[[rows[0] for rows in tracklets]]
    last_frames = frames[[rows[-1] for rows in tracklets]]
    ends = _filter_ends(tracklets, frames, measurements, space, noise_estimator)
    # The start of a tracklet is its end with time reversed.
    starts = _filter_ends([rows[::-1] for rows in tracklets], -frames, measurements, space, noise_estimator)

    noise = noise_estimator.noise
    parts = []
    for earlier, later in _iter_candidates(
        ends, starts, last_frames, first_frames, space, noise, config.join_gap
    ):
        gaps = first_frames[later] - last_frames[earlier]
        costs = _compute_join_costs(ends.select(earlier), starts.select(later), gaps, space, noise, config)
        gains = config.join_cost - costs
        parts.append((earlier[gains > 0], later[gains > 0], gains[gains > 0]))
    earlier, later, gains = map(np.concatenate, zip(*parts, strict=True))
    joins = match_greedy(Pairs(earlier, later, (len(tracklets), len(tracklets))), gains)
    successors = dict(zip(earlier[joins].tolist(), later[joins].tolist(), strict=True))
    return _concatenate_chains(tracklets, successors)


def _iter_candidates(
    ends: _TrackletEnds,
    starts: _TrackletEnds,
    last_frames: IntArray,
    first_frames: IntArray,
    space: BoxSpace,
    noise: KalmanNoise,
    max_gap: int,
) -> Iterator[tuple[IntArray, IntArray]]:
    """Yields the earlier and the later tracklets of pairs that are close in time and place, in batches."""
    end_regions, start_regions = (
        _find_regions(each.filters, max_gap, space, noise) for each in (ends, starts)
    )
    order = np.argsort(last_frames, kind="stable")
    for batch in np.split(order, range(_BATCH_SIZE, len(order), _BATCH_SIZE)):
        first, stop = first_frames.searchsorted(
            [last_frames[batch[0]] + 1, last_frames[batch[-1]] + max_gap + 2]
        )
        rows, columns, _ = find_touching_pairs(end_regions[batch], start_regions[first:stop])
        earlier, later = batch[rows], first + columns
        gaps = first_frames[later] - last_frames[earlier]
        is_in_time = (gaps >= 1) & (gaps <= max_gap + 1)
        yield earlier[is_in_time], later[is_in_time]


def _find_regions(filters: FloatArray, max_gap: int, space: BoxSpace, noise: KalmanNoise) -> FloatArray:
    """Returns the rectangles (T, 4) in which the tracklets could be, up to the middle of the longest gap."""
    states, variances = _extrapolate(
        filters, np.array((max_gap + 1) / 2), noise, space.noise_scale(filters[STATE])
    )
    places = np.array([filters[STATE], states])[..., space.plane]
    reach = _MAX_DISTANCE / 2 * np.sqrt(2 * variances[:, space.plane])
    return np.hstack([places.min(axis=0) - reach, places.max(axis=0) + reach])


def _filter_ends(
    tracklets: list[IntArray],
    frames: IntArray,
    measurements: FrameDetections,
    space: BoxSpace,
    noise_estimator: NoiseEstimator,
) -> _TrackletEnds:
    """Runs a Kalman filter over the last frames of every tracklet, for all tracklets at once."""
    end_rows = [rows[frames[rows] > frames[rows[-1]] - _END_FRAMES] for rows in tracklets]
    # The tracklets are aligned at their last frames. Each entry is a detection row, or -1.
    schedule = np.full((_END_FRAMES, len(tracklets)), -1)
    for index, rows in enumerate(end_rows):
        frames_before_end = frames[rows[-1]] - frames[rows]
        schedule[_END_FRAMES - 1 - frames_before_end, index] = rows

    noise = noise_estimator.noise
    filters = np.ones((kalman.NUM_ROWS, len(tracklets), space.num_components))
    has_started = np.zeros(len(tracklets), bool)
    for rows in schedule:
        kalman.predict(filters, noise, space.noise_scale(filters[STATE]))
        is_detected = rows >= 0

        continued = np.flatnonzero(has_started & is_detected)
        predicted = filters[STATE, continued]
        residuals = space.residual(measurements.states[rows[continued]], predicted)
        factors = noise_estimator.compute_score_factors(measurements.logits[rows[continued]])[:, None]
        kalman.update(
            filters, continued, residuals, factors * noise.measurement * space.noise_scale(predicted) ** 2
        )

        is_new = ~has_started & is_detected
        new_states = measurements.states[rows[is_new]]
        filters[:, is_new] = kalman.initiate(new_states, noise, space.noise_scale(new_states))
        has_started |= is_new

    sums = np.array([measurements.embeddings[rows].sum(axis=0) for rows in end_rows])
    return _TrackletEnds(filters, sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-12))


def _compute_join_costs(
    ends: _TrackletEnds,
    starts: _TrackletEnds,
    gaps: IntArray,
    space: BoxSpace,
    noise: KalmanNoise,
    config: TrackerConfig,
) -> FloatArray:
    """Returns the costs (K,) of joining K ends to as many starts, which are `gaps` frames later."""
    half_gaps = gaps[:, None] / 2
    scale = space.noise_scale(ends.filters[STATE])
    forward_states, forward_variances = _extrapolate(ends.filters, half_gaps, noise, scale)
    backward_states, backward_variances = _extrapolate(starts.filters, half_gaps, noise, scale)
    variances = forward_variances + backward_variances
    squared_errors = space.residual(backward_states, forward_states) ** 2 / variances
    costs = compute_spread_costs(variances, scale) + compute_error_costs(squared_errors, _DEGREES_OF_FREEDOM)
    costs += config.age_cost * np.log(gaps)

    # Both velocities point into the gap, so they cancel if they agree.
    velocity_errors = (ends.filters[VELOCITY] + starts.filters[VELOCITY])[:, space.is_position]
    drift = 2 * half_gaps * noise.process_velocity * scale**2
    velocity_variances = ends.filters[VELOCITY_VARIANCE] + starts.filters[VELOCITY_VARIANCE] + drift
    squared_errors = velocity_errors**2 / velocity_variances[:, space.is_position]
    costs += compute_error_costs(squared_errors, _DEGREES_OF_FREEDOM)

    similarities = (starts.embeddings * ends.embeddings).sum(axis=1)
    appearance_costs = np.where(similarities == 0, 0, config.appearance_neutral - similarities)
    return np.asarray(costs + config.appearance_weight * appearance_costs)


def _extrapolate(
    filters: FloatArray, num_frames: FloatArray, noise: KalmanNoise, scale: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Returns the mean and the variance of a measurement that is `num_frames` ahead of the filters."""
    state, velocity, state_variance, covariance, velocity_variance = filters
    propagated = state_variance + 2 * num_frames * covariance + num_frames**2 * velocity_variance
    added = noise.measurement + num_frames * noise.process_state + num_frames**3 / 3 * noise.process_velocity
    return state + num_frames * velocity, propagated + added * scale**2


def _concatenate_chains(tracklets: list[IntArray], successors: dict[int, int]) -> list[IntArray]:
    has_predecessor = set(successors.values())
    tracks = []
    for first in range(len(tracklets)):
        if first in has_predecessor:
            continue
        chain = [first]
        while chain[-1] in successors:
            chain.append(successors[chain[-1]])
        tracks.append(np.concatenate([tracklets[index] for index in chain]))
    return tracks
