"""Fits how much appearance and detection score count beside motion, in the cost of a match.

The fit is a logistic regression on the tracker's own tracks. Motion made those tracks, so it is never wrong
about them from one frame to the next. Each track is therefore denied its detections for a while, as if it
were occluded, and must then pick its object from the detections within its gate.
"""

import copy
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from vclcli.tracking.appearance_costs import MAX_COST_LOGIT, compute_similarities
from vclcli.tracking.boxes import FloatArray, IntArray
from vclcli.tracking.calibration import calibrate
from vclcli.tracking.reid.pseudo_tracks import make_motion_only_config
from vclcli.tracking.sequence import DetectionSequence, assign_track_ids, step_through_frames
from vclcli.tracking.settings import TrackerConfig
from vclcli.tracking.track_records import FrameDetections
from vclcli.tracking.track_set import TrackSet

_OCCLUSIONS_PER_SEQUENCE = 500  # This is the expected number for each class, at most.
_MIN_EXAMPLES = 20  # The fit needs this many pairs of the same object, and as many of different objects.
_MAX_APPEARANCE_WEIGHT = 30.0
_APPEARANCE_DISCOUNT = 0.5  # The network was trained on these very tracks, so the fit overrates it.

# An example is a row with these columns, for one track and one detection.
_NUM_COLUMNS = 4
_MOTION_COST, _SIMILARITY, _LOGIT, _IS_SAME_OBJECT = range(_NUM_COLUMNS)


class CostWeights(NamedTuple):
    """The fitted values of four keys of the tracker. A checkpoint stores them in this order."""

    appearance_weight: float = 10.0
    appearance_neutral: float = 0.5
    score_weight: float = 0.0
    usual_logit: float = 0.0


# These hold for embeddings with colours, whose cosines have one scale in every scene. A fit does worse there,
# since a short sequence has few occlusions, and the network has seen them all. A higher weight joins the
# tracks of people who are dressed alike.
COLOUR_COST_WEIGHTS = CostWeights(appearance_weight=10.0, appearance_neutral=0.42)


def fit_cost_weights(sequences: Iterable[tuple[DetectionSequence, TrackerConfig]]) -> CostWeights:
    """Fits the weights to sequences of one class each, which have embeddings, with their settings.

    The weights are in units of the motion cost. They are offset so that the probability of a match is one
    half at the same total cost as it is by motion alone, which lets `most_cost` keep its meaning.
    """
    parts = [np.zeros((0, _NUM_COLUMNS))]
    for sequence, config in sequences:
        parts.extend(_simulate_occlusions(sequence, config))
    examples = np.concatenate(parts)
    is_same = examples[:, _IS_SAME_OBJECT] > 0
    if min(is_same.sum(), (~is_same).sum()) < _MIN_EXAMPLES:
        return CostWeights()  # Objects hardly ever meet, so the weights matter little.

    mean_logit = float(examples[:, _LOGIT].mean())
    features = examples[:, :_IS_SAME_OBJECT].copy()
    features[:, _LOGIT] -= mean_logit
    motion_model = LogisticRegression(max_iter=1000).fit(features[:, [_MOTION_COST]], is_same)
    full_model = LogisticRegression(max_iter=1000).fit(features, is_same)
    motion_only_slope = motion_model.coef_[0, 0]
    cost_slope, similarity_slope, logit_slope = full_model.coef_[0].tolist()
    if similarity_slope <= 0 or motion_only_slope >= 0:  # The fit is against all reason.
        return CostWeights(appearance_weight=0.0)

    log_odds_per_cost = max(-cost_slope, similarity_slope / _MAX_APPEARANCE_WEIGHT)
    even_odds_cost = -motion_model.intercept_[0] / motion_only_slope
    return CostWeights(
        appearance_weight=_APPEARANCE_DISCOUNT * similarity_slope / log_odds_per_cost,
        appearance_neutral=float(
            -(full_model.intercept_[0] + cost_slope * even_odds_cost) / similarity_slope
        ),
        score_weight=logit_slope / log_odds_per_cost,
        usual_logit=mean_logit,
    )


def _simulate_occlusions(sequence: DetectionSequence, config: TrackerConfig) -> Iterator[FloatArray]:
    """Yields the examples of each occlusion, which starts at a random frame and has a random length."""
    detections = sequence.detections
    motion_config = make_motion_only_config(config)
    measurements = calibrate(sequence, {detections.labels[0]: motion_config}).measure(sequence, config)
    track_ids = assign_track_ids(TrackSet(detections.space, motion_config), detections, measurements)

    rng = np.random.default_rng(0)
    track_set = TrackSet(detections.space, motion_config)
    for rows in step_through_frames(track_set, detections, measurements):
        gap = int(rng.integers(1, max(2, config.max_age + 1)))
        later_rows = detections.frame_slice(detections.frames[rows.start] + gap)
        if later_rows.start == later_rows.stop or not len(track_set):
            continue
        if rng.random() <= _OCCLUSIONS_PER_SEQUENCE / len(sequence.frames):
            yield _compare_after_gap(track_set, gap, measurements.select(later_rows), track_ids[later_rows])


def _compare_after_gap(
    track_set: TrackSet, gap: int, candidates: FrameDetections, candidate_track_ids: IntArray
) -> FloatArray:
    """Predicts the tracks `gap` frames ahead, and returns an example for each plausible pair."""
    occluded = copy.copy(track_set)
    occluded.filters = track_set.filters.copy()
    for _ in range(gap):
        occluded.predict()
    costs = occluded.compute_costs(candidates)
    rows, columns, _ = costs.pairs
    similarities = compute_similarities(occluded.records.embeddings, candidates.embeddings, costs.pairs)
    is_same = occluded.records.track_ids[rows] == candidate_track_ids[columns]
    logits = candidates.logits[columns].clip(-MAX_COST_LOGIT, MAX_COST_LOGIT)

    can_be_found = np.isin(occluded.records.track_ids, candidate_track_ids) & occluded.is_confirmed()
    is_example = can_be_found[rows] & (costs.mahalanobis <= track_set.config.gate) & (similarities != 0)
    return np.asarray(np.column_stack([costs.total, similarities, logits, is_same])[is_example])
