"""The trackers that vcl's is measured against, tuned on the frames on which vcl's defaults were chosen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
import supervision
import trackers

import vclcli
from vclcli.tracking.box_table import BoxTable, concat_and_sort
from vclcli.tracking.io.detections import read_detections
from vclcli.tracking.io.ground_truth import GroundTruth, read_ground_truth
from vclcli.tracking.io.layout import read_seqinfo
from vclcli.tracking.logits import scores_to_logits
from vclcli.tracking.metrics.scores import TrackingScores, evaluate_tracks
from vclcli.tracking.pipeline import track_sequence
from vclcli.tracking.sequence import DetectionSequence

TUNING_TRIALS = 40
# AB3DMOT's authors drop each track whose mean logit is lower, before they score it by HOTA.
AB3DMOT_THRESHOLDS = {"Car": 3.24, "Pedestrian": 2.68}


@dataclass(frozen=True)
class MotSequence:
    """The detections and the ground truth of a MOTChallenge sequence."""

    name: str
    detections: BoxTable
    truth: GroundTruth
    frame_rate: float

    @classmethod
    def read(cls, folder: Path) -> "MotSequence":
        """Reads a sequence's folder."""
        detections = read_detections(folder / "det/det.txt", "auto", is_3d=False).boxes
        truth = read_ground_truth(folder / "gt/gt.txt", is_3d=False)
        return cls(folder.name, detections, truth, read_seqinfo(folder).get("framerate", 30))

    def split(self) -> tuple["MotSequence", "MotSequence"]:
        """Returns its first half and its second, each as a sequence whose frames count from 0."""
        middle = self.detections.num_frames // 2
        return self._cut(0, middle), self._cut(middle, self.detections.num_frames)

    def _cut(self, start: int, end: int) -> "MotSequence":
        detections, truth = self.detections, self.truth
        detections = detections[(start <= detections.frames) & (detections.frames < end)]
        truth = truth.select((start <= truth.boxes.frames) & (truth.boxes.frames < end))
        for boxes in (detections, truth.boxes):  # Selecting by a mask has made copies.
            np.subtract(boxes.frames, start, out=boxes.frames)
        return MotSequence(self.name, detections, truth, self.frame_rate)

    def list_frames(self) -> list[BoxTable]:
        """Returns the detections of each frame."""
        boxes = self.detections
        return [boxes[boxes.frame_slice(frame)] for frame in range(boxes.num_frames)]


Track = Callable[[dict[str, Any], MotSequence], BoxTable]  # It takes a tracker's settings and a sequence.


class Peer(NamedTuple):
    """A tracker, and the range of each setting to tune, in the form of the `trackers` package."""

    track: Track
    search_space: dict[str, dict[str, Any]]


def to_supervision(detections: BoxTable) -> supervision.Detections:
    """Converts one frame's detections to the form that the `trackers` package takes."""
    return supervision.Detections(xyxy=detections.box2d, confidence=detections.scores)


def track_with_package(tracker_class: Any, settings: dict[str, Any], sequence: MotSequence) -> BoxTable:
    """Returns the tracks that a tracker of the `trackers` package finds."""
    tracker = tracker_class(frame_rate=sequence.frame_rate, **settings)
    tables = []
    for frame, detections in enumerate(sequence.list_frames()):
        tracked = tracker.update(to_supervision(detections))
        count = len(tracked)
        boxes = BoxTable(
            frames=np.full(count, frame, np.int64),
            ids=tracked.tracker_id + 1,
            labels=np.full(count, "", object),
            scores=np.ones(count),
            box2d=tracked.xyxy,
            box3d=np.zeros((count, 0)),
        )
        tables.append(boxes[tracked.tracker_id >= 0])  # A detection that is in no track has the id -1.
    return concat_and_sort(tables)


def track_with_preset(
    preset: str, settings: dict[str, Any], sequence: MotSequence, *, offline: bool = False
) -> BoxTable:
    """Returns the tracks that one of vcl's presets finds."""
    return track_sequence(DetectionSequence(sequence.detections), preset, settings, offline=offline)


def _build_package_peer(tracker_class: Any) -> Peer:
    return Peer(partial(track_with_package, tracker_class), tracker_class.search_space)


PEERS = {
    "SORT": _build_package_peer(trackers.SORTTracker),
    "ByteTrack": _build_package_peer(trackers.ByteTrackTracker),
    "OC-SORT": _build_package_peer(trackers.OCSORTTracker),
    "the preset bytetrack": Peer(
        partial(track_with_preset, "bytetrack"),
        {
            "least_overlap": {"type": "uniform", "range": [0.05, 0.4]},
            "strong_score": {"type": "uniform", "range": [0.3, 0.8]},
            "birth_score": {"type": "uniform", "range": [0.3, 0.95]},
            "min_hits": {"type": "randint", "range": [1, 5]},
            "max_age": {"type": "randint", "range": [10, 91]},
            "coast": {"type": "randint", "range": [0, 16]},
        },
    ),
}


def score_tracker(track: Track, settings: dict[str, Any], sequences: list[MotSequence]) -> TrackingScores:
    """Returns a tracker's scores on some sequences together."""
    pairs = {sequence.name: (track(settings, sequence), sequence.truth) for sequence in sequences}
    return evaluate_tracks(pairs, labels=set()).by_class["all"]


def tune(peer: Peer, datasets: list[list[MotSequence]]) -> dict[str, Any]:
    """Returns the settings with the best mean HOTA over the data sets that a seeded search finds.

    It starts from the peer's defaults. Each trial draws about half of the best settings so far anew.
    """
    rng = np.random.default_rng(0)

    def measure(settings: dict[str, Any]) -> float:
        return mean(score_tracker(peer.track, settings, sequences).hota for sequences in datasets)

    best: dict[str, Any] = {}
    best_hota = measure(best)
    for _ in range(TUNING_TRIALS):
        trial = dict(best)
        for key in rng.choice(list(peer.search_space), len(peer.search_space) // 2, replace=False).tolist():
            low, high = peer.search_space[key]["range"]
            is_whole = peer.search_space[key]["type"] == "randint"
            trial[key] = int(rng.integers(low, high)) if is_whole else round(rng.uniform(low, high), 2)
        if (hota := measure(trial)) > best_hota:
            best, best_hota = trial, hota
    return best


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
