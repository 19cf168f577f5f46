"""Chooses the pairs of a track and a detection that could match, and works out what each would cost."""

from typing import NamedTuple

import numpy as np

from vclcli.tracking.appearance_costs import compute_appearance_costs, compute_similarities
from vclcli.tracking.boxes import SPACE_2D, BoxSpace, FloatArray
from vclcli.tracking.pairs import Pairs, find_touching_pairs
from vclcli.tracking.settings import NO_LIMIT, TrackerConfig
from vclcli.tracking.track_records import FrameDetections, TrackRecords

_SENIORITY_HITS = 30  # The new-track penalty falls by a factor of e with this many hits.


class MatchCosts(NamedTuple):
    """How well the track and the detection of K pairs fit.

    Attributes:
        pairs: The pairs. No other pair is allowed to match.
        total: The weighted sums of the motion, overlap and appearance costs (K,).
        mahalanobis: The Mahalanobis distances (K,).
        overlaps: The overlaps (K,), or zeros if no key makes use of them.
    """

    pairs: Pairs
    total: FloatArray
    mahalanobis: FloatArray
    overlaps: FloatArray


def compute_spread_costs(variances: FloatArray, scale: FloatArray) -> FloatArray:
    """Returns the part of a negative log-likelihood that the variances (..., D) alone decide.

    `scale` (..., 1) is the unit of the noise, which makes the result independent of the box's size.
    """
    return np.asarray(np.log(variances / scale**2).sum(axis=-1) / 2)


def compute_error_costs(squared_errors: FloatArray, degrees_of_freedom: float) -> FloatArray:
    """Returns the rest of it under Student's t, from the squared residuals over their variances (..., D)."""
    return np.asarray(
        (degrees_of_freedom + 1) / 2 * np.log1p(squared_errors / degrees_of_freedom).sum(axis=-1)
    )


def compute_match_costs(
    space: BoxSpace,
    states: FloatArray,
    variances: FloatArray,
    records: TrackRecords,
    detections: FrameDetections,
    config: TrackerConfig,
) -> MatchCosts:
    """Compares each track with the detections that it could match.

    Args:
        space: The kind of box.
        states: The tracks' predicted states (N, D).
        variances: The variances of a detection about them (N, D).
        records: The rest of what is known about the tracks.
        detections: A frame's detections.
        config: The tracker's settings.
    """
    pairs = _find_candidates(space, states, variances, detections.states, config)
    predicted, detected = states.take(pairs.rows, axis=0), detections.states.take(pairs.columns, axis=0)
    squared_errors = space.residual(detected, predicted) ** 2 / variances.take(pairs.rows, axis=0)
    distances = np.sqrt(squared_errors.sum(axis=1))
    motion_costs = compute_error_costs(squared_errors, config.tails) if config.tails else distances
    track_costs = _compute_track_costs(variances, space.noise_scale(states), records, config)
    total = track_costs[pairs.rows] + config.motion_weight * motion_costs
    if config.overlap_weight > 0 or max(config.least_overlap, config.weak_overlap) > -NO_LIMIT:
        overlaps = space.paired_overlap(predicted, detected, config.overlap)
        total += config.overlap_weight * (1 - overlaps)
    else:
        overlaps = np.zeros_like(total)
    if config.appearance_weight and detections.embeddings.shape[1]:
        similarities = compute_similarities(records.embeddings, detections.embeddings, pairs)
        total += compute_appearance_costs(similarities, detections.logits[pairs.columns], config)
    return MatchCosts(pairs, total, distances, overlaps)


def _find_candidates(
    space: BoxSpace, states: FloatArray, variances: FloatArray, detected: FloatArray, config: TrackerConfig
) -> Pairs:
    """Returns the pairs whose boxes touch, if the keys ask for that, and otherwise those near the gate."""
    has_second_pass = config.weak_score < config.strong_score
    least_overlap = (
        min(config.least_overlap, config.weak_overlap) if has_second_pass else config.least_overlap
    )
    if space is SPACE_2D and config.overlap != "centre" and least_overlap > 0:
        return find_touching_pairs(space.to_boxes(states, None), space.to_boxes(detected, None))
    places = states[:, space.plane]
    reach = config.gate * np.sqrt(variances[:, space.plane])
    points = detected[:, space.plane]
    return find_touching_pairs(np.hstack([places - reach, places + reach]), np.hstack([points, points]))


def _compute_track_costs(
    variances: FloatArray, scale: FloatArray, records: TrackRecords, config: TrackerConfig
) -> FloatArray:
    """Returns the part (N,) of a match's cost that depends on the track alone."""
    costs = config.age_cost * np.log1p(records.time_since_update)
    if config.tails:
        costs += config.motion_weight * compute_spread_costs(variances, scale)
    if config.tentative_cost:
        costs += config.tentative_cost * (records.track_scores < config.confirm)
    if config.seniority:
        # Without this, a duplicate of a track, which has the same appearance, would take turns with it.
        costs += config.seniority * np.exp(-records.hits / _SENIORITY_HITS)
    return np.asarray(costs)
