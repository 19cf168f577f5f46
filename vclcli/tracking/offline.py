"""Tracks a whole sequence offline: it joins tracklets, drops doubtful tracks, fills gaps and smooths."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import SPACE_2D, BoolArray, FloatArray, IntArray, is_mostly_inside
from vclcli.tracking.calibration import Calibration, calibrate
from vclcli.tracking.logits import scores_to_logits
from vclcli.tracking.noise import NoiseEstimator
from vclcli.tracking.sequence import DetectionSequence
from vclcli.tracking.settings import TrackerConfig
from vclcli.tracking.smoothing import extend_path, smooth_track
from vclcli.tracking.stitching import join_tracklets
from vclcli.tracking.track_records import FrameDetections
from vclcli.tracking.tracklets import find_tracklets, make_tracklet_config

_MAX_KEEP_LOGIT = 8  # Logits are capped at this in a track's mean score.
_MAX_STEADY_SPREAD = 0.5  # This is a standard deviation of logits.


class _Paths(NamedTuple):
    """The states of some tracks in their frames, with one row for each of R boxes.

    Attributes:
        frames: The frames (R,).
        ids: The tracks (R,).
        states: The smoothed states (R, D).
        last_rows: The detection whose label and score each box takes: the last so far, or the first (R,).
        is_beyond: Which boxes come before their track's first detection, or after its last (R,).
    """

    frames: IntArray
    ids: IntArray
    states: FloatArray
    last_rows: IntArray
    is_beyond: BoolArray


def track_offline(
    sequence: DetectionSequence, configs: Mapping[str, TrackerConfig]
) -> dict[str, tuple[BoxTable, BoolArray]]:
    """Tracks all classes of a sequence that has at least one detection.

    Returns:
        For each class, its tracks, with ids from 0, and a mask of their rows that had a detection.
    """
    calibration = calibrate(
        sequence, {label: make_tracklet_config(config) for label, config in configs.items()}
    )
    results = {}
    for label, config in configs.items():
        own = sequence.select_class(label)
        detections, noise_estimator = own.detections, calibration.noise_estimators[label]
        measurements = calibration.measure(own, config)
        tracklets = find_tracklets(detections, measurements, noise_estimator, config)
        margins = measurements.logits - calibration.clutter_logits[label]
        tracks = [
            rows
            for rows in join_tracklets(tracklets, detections, measurements, noise_estimator, config)
            if _is_worth_keeping(margins[rows], detections.scores[rows], config)
        ]
        if not tracks:
            results[label] = detections[:0], np.zeros(0, bool)
            continue
        paths = _fill_and_smooth(tracks, detections, measurements, noise_estimator, config)
        results[label] = _place_in_frames(paths, detections, calibration, sequence.frames)
    return results


def _is_worth_keeping(logits: FloatArray, scores: FloatArray, config: TrackerConfig) -> bool:
    """Judges a track by its logits, with the distance bonus and less the clutter's, and by its raw scores."""
    if len(logits) < config.least_length:
        return False
    if logits.clip(max=_MAX_KEEP_LOGIT).mean() >= logit(config.keep_score):
        return True
    # A false box that persists has scores that waver, so a long streak alone is not enough here.
    is_streak = 0 < config.steady_hits <= len(logits) and logits.min() >= logit(config.birth_score)
    return bool(is_streak and scores_to_logits(scores).std() < _MAX_STEADY_SPREAD)


def _fill_and_smooth(
    tracks: list[IntArray],
    detections: BoxTable,
    measurements: FrameDetections,
    noise_estimator: NoiseEstimator,
    config: TrackerConfig,
) -> _Paths:
    """Gives each track a smoothed state in every frame from its first detection to its last, and beyond."""
    space = detections.space
    parts = []
    for track_id, rows in enumerate(tracks):
        detected_frames = detections.frames[rows]
        states = smooth_track(detected_frames, measurements.select(rows), space, noise_estimator, config)
        states = extend_path(states, space, config.extend)
        frames = detected_frames[0] - config.extend + np.arange(len(states))
        last_rows = rows[(detected_frames.searchsorted(frames, "right") - 1).clip(0)]
        is_beyond = (frames < detected_frames[0]) | (frames > detected_frames[-1])
        parts.append(_Paths(frames, np.full(len(frames), track_id), states, last_rows, is_beyond))
    return _Paths(*map(np.concatenate, zip(*parts, strict=True)))


def _place_in_frames(
    paths: _Paths, detections: BoxTable, calibration: Calibration, frames: range
) -> tuple[BoxTable, BoolArray]:
    """Returns the paths as boxes in the frames of the sequence, and a mask of those that had a detection."""
    order = np.argsort(paths.frames, kind="stable")
    order = order[(paths.frames[order] >= frames.start) & (paths.frames[order] < frames.stop)]
    last_detections, states = detections[paths.last_rows[order]], paths.states[order]
    tracks = replace(last_detections, frames=paths.frames[order], ids=paths.ids[order])
    for frame, rows in tracks.iter_frames():
        tracks.coordinates[rows] = tracks.space.to_boxes(states[rows], calibration.pose_at(frame))
    is_detected = tracks.frames == last_detections.frames
    if tracks.space is not SPACE_2D:
        return tracks, is_detected
    is_kept = ~paths.is_beyond[order] | is_mostly_inside(tracks.box2d, calibration.image_bounds)
    return tracks[is_kept], is_detected[is_kept]
