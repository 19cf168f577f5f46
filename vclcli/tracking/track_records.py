"""What the tracker knows about a frame's detections, and about its tracks apart from their Kalman filters."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from vclcli.tracking.boxes import BoolArray, FloatArray, IntArray


class FrameDetections(NamedTuple):
    """M detections, as the tracker takes them.

    Attributes:
        states: The boxes as Kalman states, in world coordinates (M, D).
        scores: The scores that the detector gave (M,).
        logits: The logits that meet the thresholds: of the raised scores, with the distance bonus (M,).
        embeddings: Unit ReID embeddings (M, E). A row of zeros is unknown, and E is 0 without ReID.
    """

    states: FloatArray
    scores: FloatArray
    logits: FloatArray
    embeddings: FloatArray

    def select(self, rows: np.ndarray | slice) -> "FrameDetections":
        """Returns some of the detections."""
        return FrameDetections(self.states[rows], self.scores[rows], self.logits[rows], self.embeddings[rows])


@dataclass
class TrackRecords:
    """All that is known about N tracks apart from their Kalman filters, with one row for each track.

    Attributes:
        track_ids: The tracks' numbers, from 0 in the order of their creation.
        hits: The number of detections that each track has had.
        streaks: The number of successive frames, up to its last detection, with one of `birth_score` or more.
        time_since_update: The number of frames since its last detection.
        detection_indices: The index of its detection in the current frame, or -1.
        track_scores: The accumulated evidence that it is a real object, in logits.
        scores: The score of its last detection.
        embeddings: The exponentially decaying sum of its ReID embeddings (N, E).
        history: Its recent measurements, as `NoiseEstimator.update` takes them.
        leapt_from: The id of the track that may have leapt to its first detection, or -1.
    """

    track_ids: IntArray
    hits: IntArray
    streaks: IntArray
    time_since_update: IntArray
    detection_indices: IntArray
    track_scores: FloatArray
    scores: FloatArray
    embeddings: FloatArray
    history: FloatArray
    leapt_from: IntArray

    def keep_and_append(self, kept: BoolArray, new: "TrackRecords") -> "TrackRecords":
        """Returns the rows that `kept` marks, followed by those of `new`."""
        columns = {}
        for field in fields(self):
            columns[field.name] = np.concatenate([getattr(self, field.name)[kept], getattr(new, field.name)])
        return TrackRecords(**columns)
