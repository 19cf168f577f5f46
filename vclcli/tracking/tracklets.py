"""Finds tracklets, the pieces of tracks that leave little doubt, for offline tracking."""

import copy
from dataclasses import replace

import numpy as np

from vclcli.tracking.box_table import BoxTable, group_indices
from vclcli.tracking.boxes import IntArray
from vclcli.tracking.noise import NoiseEstimator
from vclcli.tracking.sequence import assign_track_ids
from vclcli.tracking.settings import TrackerConfig
from vclcli.tracking.track_records import FrameDetections
from vclcli.tracking.track_set import TrackSet

_MIN_TRACKLET_LENGTH = 2
_MIN_WITNESS_LENGTH = 3  # A shorter tracklet of the backward pass says nothing against the forward one.


def make_tracklet_config(config: TrackerConfig) -> TrackerConfig:
    """Returns the settings with which a track ends at a gap that is better left to joining."""
    return config.model_copy(update={"max_age": min(config.max_age, config.break_age), "steady_hits": 0})


def find_tracklets(
    detections: BoxTable,
    measurements: FrameDetections,
    noise_estimator: NoiseEstimator,
    config: TrackerConfig,
) -> list[IntArray]:
    """Returns the detection rows of each tracklet of one class, in the order of their starts."""

    def track(table: BoxTable, measured: FrameDetections) -> IntArray:
        track_set = TrackSet(table.space, make_tracklet_config(config), copy.copy(noise_estimator))
        return assign_track_ids(track_set, table, measured)

    track_ids = track(detections, measurements)
    tracklets = [rows for rows in group_indices(track_ids) if track_ids[rows[0]] >= 0]
    if config.both_ways:
        backwards = slice(None, None, -1)
        rewound = replace(detections[backwards], frames=detections.frames[-1] - detections.frames[backwards])
        witnesses = track(rewound, measurements.select(backwards))[backwards]
        witnesses[np.bincount(witnesses + 1)[witnesses + 1] < _MIN_WITNESS_LENGTH] = -1
        tracklets = [piece for rows in tracklets for piece in _cut_where_disputed(rows, witnesses[rows])]
        tracklets.sort(key=lambda rows: rows[0])
    return [rows for rows in tracklets if len(rows) >= _MIN_TRACKLET_LENGTH]


def _cut_where_disputed(rows: IntArray, witnesses: IntArray) -> list[IntArray]:
    """Splits a tracklet wherever the other pass's id changes. An id of -1 is unknown."""
    known = np.flatnonzero(witnesses >= 0)
    return np.split(rows, known[1:][np.diff(witnesses[known]) != 0])
