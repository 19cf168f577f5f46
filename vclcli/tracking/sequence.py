"""The detections of a whole sequence, and the loop that steps a `TrackSet` through them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import FloatArray, IntArray
from vclcli.tracking.logits import compute_distance_bonus, scores_to_logits
from vclcli.tracking.settings import TrackerConfig
from vclcli.tracking.track_set import FrameDetections, TrackSet


@dataclass(frozen=True, eq=False)
class DetectionSequence:
    """All that the tracker may know about one sequence.

    Attributes:
        detections: The N detections.
        poses: The camera's pose in each frame, as `BoxSpace` defines it.
        projection: The camera matrix (3, 4), which projects 3D points into the image.
        embeddings: The ReID embedding of each detection (N, E).
        first_frame: The frame at which the tracked stretch starts, from 0.
    """

    detections: BoxTable
    poses: FloatArray | None = None
    projection: FloatArray | None = None
    embeddings: FloatArray | None = None
    first_frame: int = 0

    @property
    def frames(self) -> range:
        """The frames from the first up to that of the last detection."""
        return range(self.first_frame, self.detections.num_frames)

    def pose_at(self, frame: int) -> FloatArray | None:
        """Returns the pose of a frame. Frames after the last pose keep that pose."""
        return None if self.poses is None else self.poses[min(frame, len(self.poses) - 1)]

    def find_class_rows(self, label: str) -> IntArray:
        """Returns the rows of the detections of one class."""
        return np.flatnonzero(self.detections.labels == label)

    def select_class(self, label: str) -> "DetectionSequence":
        """Returns the sequence with the detections of one class alone."""
        rows = self.find_class_rows(label)
        embeddings = None if self.embeddings is None else self.embeddings[rows]
        return replace(self, detections=self.detections[rows], embeddings=embeddings)

    def to_measurements(self, config: TrackerConfig) -> FrameDetections:
        """Returns the detections of all frames in the form that a `TrackSet` takes."""
        detections = self.detections
        states = np.zeros_like(detections.coordinates)
        for frame, rows in detections.iter_frames():
            states[rows] = detections.space.to_states(detections.coordinates[rows], self.pose_at(frame))
        logits = scores_to_logits(detections.scores) + compute_distance_bonus(config, detections.coordinates)
        embeddings = np.zeros((len(detections), 0)) if self.embeddings is None else self.embeddings
        return FrameDetections(states, logits, embeddings)


def step_through_frames(
    track_set: TrackSet, detections: BoxTable, measurements: FrameDetections
) -> Iterator[slice]:
    """Steps a track set through a sequence, and yields the rows of each frame with detections after its step.

    Args:
        track_set: The tracks, which are updated in place.
        detections: The detections of one class.
        measurements: The same rows, from `DetectionSequence.to_measurements`.
    """
    previous_frame = -1
    for frame, rows in detections.iter_frames():
        # All tracks have ended after `max_age + 1` empty frames, so a longer gap can be skipped.
        num_empty_frames = min(frame - previous_frame - 1, track_set.config.max_age + 1)
        for _ in range(num_empty_frames):
            track_set.step(measurements.select(slice(0, 0)))
        track_set.step(measurements.select(rows))
        previous_frame = frame
        yield rows


def assign_track_ids(track_set: TrackSet, detections: BoxTable, measurements: FrameDetections) -> IntArray:
    """Steps through a whole sequence, and returns the track id of each detection, or -1 (N,)."""
    track_ids = np.full(len(detections), -1)
    leaps: dict[int, int] = {}
    for rows in step_through_frames(track_set, detections, measurements):
        track_ids[rows] = track_set.get_assigned_track_ids(rows.stop - rows.start)
        leaps |= track_set.repeated_leaps
    # The earlier id is kept, so that the ids stay in the order of the tracks' starts.
    earlier_ids = {later: earlier for earlier, later in leaps.items()}
    return np.array([earlier_ids.get(track_id, track_id) for track_id in track_ids.tolist()], np.int64)
