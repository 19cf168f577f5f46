"""The trackers that vcl's is measured against, and the settings among which each one is tuned."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import supervision
import trackers
from tracking_sequences import LabelledSequence

import vclcli
from vclcli.tracking.box_table import BoxTable, concat_and_sort
from vclcli.tracking.io.ground_truth import read_ground_truth
from vclcli.tracking.logits import scores_to_logits
from vclcli.tracking.metrics.scores import TrackingScores, evaluate_tracks
from vclcli.tracking.pipeline import track_sequence
from vclcli.tracking.sequence import DetectionSequence

# AB3DMOT's authors drop each track whose mean logit is lower, before they score it by HOTA.
AB3DMOT_THRESHOLDS = {"Car": 3.24, "Pedestrian": 2.68}
PACKAGE_TRACKERS = {
    "SORT": trackers.SORTTracker,
    "ByteTrack": trackers.ByteTrackTracker,
    "OC-SORT": trackers.OCSORTTracker,
}

Settings = dict[str, Any]


class Contestant(NamedTuple):
    """A tracker, and the range of each setting to tune. A range of integers includes both ends."""

    track: Callable[[Settings, LabelledSequence], BoxTable]
    ranges: dict[str, tuple[float, float]]

    def draw_settings(self, count: int) -> list[Settings]:
        """Returns settings that are spread over the ranges, as a seeded Latin hypercube."""
        rng = np.random.default_rng(0)
        columns = {}
        for key, (low, high) in self.ranges.items():
            fractions = (rng.permutation(count) + 0.5) / count
            if isinstance(low, int):
                columns[key] = (low + fractions * (high + 1 - low)).astype(int).tolist()
            else:
                columns[key] = (low + fractions * (high - low)).round(2).tolist()
        return [{key: column[row] for key, column in columns.items()} for row in range(count)]


def to_supervision(detections: BoxTable) -> supervision.Detections:
    """Converts one frame's detections to the form that the `trackers` package takes."""
    return supervision.Detections(xyxy=detections.box2d, confidence=detections.scores)


def track_with_package(tracker_class: Any, settings: Settings, sequence: LabelledSequence) -> BoxTable:
    """Returns the tracks that a tracker of the `trackers` package finds."""
    tracker = tracker_class(frame_rate=sequence.frame_rate, **settings)
    tables = []
    for frame, detections in enumerate(sequence.list_frames()):
        tracked = tracker.update(to_supervision(detections))
        count = len(tracked)
        boxes = BoxTable(
            frames=np.full(count, frame, np.int64),
            ids=tracked.tracker_id + 1,
            labels=np.full(count, sequence.label, object),
            scores=np.ones(count),
            box2d=tracked.xyxy,
            box3d=np.zeros((count, 0)),
        )
        tables.append(boxes[tracked.tracker_id >= 0])  # A detection that is in no track has the id -1.
    return concat_and_sort(tables)


def track_with_preset(
    preset: str, settings: Settings, sequence: LabelledSequence, *, offline: bool = False
) -> BoxTable:
    """Returns the tracks that one of vcl's presets finds."""
    return track_sequence(DetectionSequence(sequence.detections), preset, settings, offline=offline)


def _build_package_peer(tracker_class: Any) -> Contestant:
    """Returns a tracker of the `trackers` package, with the ranges that the package gives for tuning."""
    ranges = {}
    for key, space in tracker_class.search_space.items():
        low, high = space["range"]
        ranges[key] = (low, high - 1) if space["type"] == "randint" else (float(low), float(high))
    return Contestant(partial(track_with_package, tracker_class), ranges)


PEERS = {name: _build_package_peer(tracker_class) for name, tracker_class in PACKAGE_TRACKERS.items()}
# Unlike the peers, this one can report a predicted box.
BYTETRACK_PRESET = Contestant(
    partial(track_with_preset, "bytetrack"),
    {
        "least_overlap": (0.05, 0.4),
        "strong_score": (0.3, 0.8),
        "birth_score": (0.3, 0.95),
        "min_hits": (1, 4),
        "max_age": (10, 90),
        "coast": (0, 15),
    },
)
_VCL_RANGES = {
    "jitter": (1.0, 6.0),
    "wander": (0.3, 2.0),
    "agility": (0.2, 1.5),
    "overlap_weight": (0.0, 8.0),
    "most_cost": (-1.0, 4.0),
    "max_age": (10, 200),
}
VCL = {
    "online": Contestant(partial(track_with_preset, "vcl"), _VCL_RANGES | {"coast_error": (0.05, 0.25)}),
    "offline": Contestant(
        partial(track_with_preset, "vcl", offline=True),
        _VCL_RANGES | {"join_cost": (-5.0, 2.0), "join_gap": (10, 150), "least_length": (2, 12)},
    ),
}


def score_thresholded_ab3dmot(rows: list[vclcli.TrackRow], truths: Path) -> dict[str, TrackingScores]:
    """Scores the rows of `vclcli.track` on KITTI, without the tracks that AB3DMOT's authors drop."""
    pairs = {}
    for name in sorted({row.sequence for row in rows}):
        own = [row for row in rows if row.sequence == name and row.label in AB3DMOT_THRESHOLDS]
        tracks = BoxTable(
            frames=np.array([row.frame for row in own]),
            ids=np.array([row.id for row in own]),
            labels=np.array([row.label for row in own], object),
            scores=np.array([row.score for row in own]),
            box2d=np.array([row.box for row in own]),
            box3d=np.array([row.box3d for row in own]),
        )
        _, numbers = np.unique(tracks.ids, return_inverse=True)
        mean_logits = np.bincount(numbers, scores_to_logits(tracks.scores)) / np.bincount(numbers)
        thresholds = np.array([AB3DMOT_THRESHOLDS[label] for label in tracks.labels])
        truth = read_ground_truth(truths / f"{name}.txt", is_3d=True)
        pairs[name] = (tracks[mean_logits[numbers] >= thresholds], truth)
    return evaluate_tracks(pairs, set(AB3DMOT_THRESHOLDS)).by_class
