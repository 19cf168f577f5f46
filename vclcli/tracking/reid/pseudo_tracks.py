"""Makes the pseudo-labels for training: tracks from motion alone, with a confidence for each link."""

from typing import NamedTuple

import numpy as np

from vclcli.tracking.boxes import FloatArray, IntArray
from vclcli.tracking.calibration import Calibration, calibrate
from vclcli.tracking.sequence import DetectionSequence, step_through_frames
from vclcli.tracking.settings import TrackerConfig
from vclcli.tracking.track_set import TrackSet

_MAX_GAP_FRAMES = 5  # Across a longer gap, a link by motion alone is a guess.


class PseudoTracks(NamedTuple):
    """The tracks of a sequence's N detections.

    Attributes:
        track_ids: Each detection's track (N,), or -1 if it belongs to no confirmed track.
        confidences: The confidence of the link that led to each detection (N,). It is 1 for a track's first.
    """

    track_ids: IntArray
    confidences: FloatArray


def make_motion_only_config(config: TrackerConfig) -> TrackerConfig:
    """Returns the settings without appearance, and with only the short gaps that motion can bridge."""
    return config.model_copy(update={"max_age": min(config.max_age, _MAX_GAP_FRAMES), "appearance_weight": 0})


def make_pseudo_tracks(sequence: DetectionSequence, configs: dict[str, TrackerConfig]) -> PseudoTracks:
    """Tracks each class with its settings in `configs`. Track ids are unique across classes."""
    track_ids = np.full(len(sequence.detections), -1)
    confidences = np.ones(len(sequence.detections))
    calibration = calibrate(
        sequence, {label: make_motion_only_config(each) for label, each in configs.items()}
    )
    first_id = 0
    for label, config in configs.items():
        rows = sequence.find_class_rows(label)
        tracks = _track_class(sequence.select_class(label), calibration, config)
        track_ids[rows] = np.where(tracks.track_ids >= 0, tracks.track_ids + first_id, -1)
        confidences[rows] = tracks.confidences
        first_id += int(tracks.track_ids.max()) + 1
    return PseudoTracks(track_ids, confidences)


def _track_class(
    sequence: DetectionSequence, calibration: Calibration, config: TrackerConfig
) -> PseudoTracks:
    detections = sequence.detections
    track_set = TrackSet(detections.space, make_motion_only_config(config))
    track_ids = np.full(len(detections), -1)
    confidences = np.ones(len(detections))
    confirmed_ids: set[int] = set()
    for rows in step_through_frames(track_set, detections, calibration.measure(sequence, config)):
        track_ids[rows] = track_set.get_assigned_track_ids(rows.stop - rows.start)
        linked, link_confidences = track_set.compute_last_link_confidences()
        confidences[rows.start + linked] = link_confidences
        confirmed_ids.update(track_set.records.track_ids[track_set.is_confirmed()].tolist())
    track_ids[~np.isin(track_ids, list(confirmed_ids))] = -1
    return PseudoTracks(track_ids, confidences)
