"""The detections of a whole sequence, and the loop that steps a `TrackSet` through them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import FloatArray, IntArray
from vclcli.tracking.track_records import FrameDetections
from vclcli.tracking.track_set import TrackSet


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

    def get_embeddings(self, rows: slice) -> FloatArray:
        """Returns the embeddings (M, E) of some detections, where E is 0 without ReID."""
        if self.embeddings is None:
            return np.zeros((len(self.detections.frames[rows]), 0))
        return self.embeddings[rows]


def iter_frames_to_track(detections: BoxTable, is_idle: Callable[[], bool]) -> Iterator[tuple[int, slice]]:
    """Yields each frame with its rows. Empty frames are skipped while `is_idle`: no track is alive."""
    next_frame = 0
    for frame, rows in detections.iter_frames():
        while next_frame < frame and not is_idle():
            yield next_frame, slice(0, 0)
            next_frame += 1
        yield frame, rows
        next_frame = frame + 1


def step_through_frames(
    track_set: TrackSet, detections: BoxTable, measurements: FrameDetections
) -> Iterator[slice]:
    """Steps a track set through a sequence, and yields the rows of each frame with detections after its step.

    Args:
        track_set: The tracks, which are updated in place.
        detections: The detections of one class.
        measurements: The same rows, from `Calibration.measure`.
    """
    for _, rows in iter_frames_to_track(detections, lambda: not len(track_set)):
        track_set.predict()
        track_set.update(measurements.select(rows))
        if rows.stop > rows.start:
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
