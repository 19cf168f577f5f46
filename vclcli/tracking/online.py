"""Tracks a whole sequence online, so that the result for a frame depends on no later frame."""

from collections.abc import Mapping

import numpy as np

from vclcli.tracking.box_table import BoxTable, make_2d_table
from vclcli.tracking.boxes import BoolArray, IntArray
from vclcli.tracking.sequence import DetectionSequence, iter_frames_to_track
from vclcli.tracking.tracker import FrameTracks, Tracker


class _SequenceTracker(Tracker):
    """A tracker whose thresholds are fixed, because the scale of the scores is known from the whole file."""

    _adapts_to_scores = False


def track_online(
    sequence: DetectionSequence, preset: str, overrides: Mapping[str, object]
) -> tuple[BoxTable, BoolArray]:
    """Tracks all classes of a sequence that has at least one detection.

    Returns:
        The tracks, and a mask of their rows that had a detection. The `box2d` of a 3D track is that of its
        last detection.
    """
    detections = sequence.detections
    tracker = _SequenceTracker(3 if detections.is_3d else 2, preset, overrides)
    frame_parts: list[IntArray] = []
    row_parts: list[IntArray] = []
    results: list[FrameTracks] = []
    for frame, rows in iter_frames_to_track(detections, lambda: tracker.idle):
        result = tracker.update(
            detections.coordinates[rows],
            detections.scores[rows],
            detections.labels[rows].tolist(),
            pose=sequence.pose_at(frame),
            looks=sequence.get_embeddings(rows),
        )
        results.append(result)
        frame_parts.append(np.full(len(result.ids), frame))
        row_parts.append(np.where(result.detections < 0, -1, result.detections + rows.start))

    frames = np.concatenate(frame_parts)
    ids = np.concatenate([result.ids for result in results])
    labels = np.array([label for result in results for label in result.labels], object)
    scores = np.concatenate([result.scores for result in results])
    boxes = np.concatenate([result.boxes for result in results])
    detection_rows = np.concatenate(row_parts)
    is_detected = detection_rows >= 0
    scores[is_detected] = detections.scores[detection_rows[is_detected]]

    if not detections.is_3d:
        return make_2d_table(frames=frames, ids=ids, labels=labels, scores=scores, box2d=boxes), is_detected
    box2d = detections.box2d[_fill_with_last_detection(ids, detection_rows)]
    tracks = BoxTable(frames=frames, ids=ids, labels=labels, scores=scores, box2d=box2d, box3d=boxes)
    return tracks, is_detected


def _fill_with_last_detection(ids: IntArray, detection_rows: IntArray) -> IntArray:
    """Replaces each -1 in `detection_rows` by the last row of the same track."""
    last_rows: dict[int, int] = {}
    filled = []
    for track_id, row in zip(ids.tolist(), detection_rows.tolist(), strict=True):
        if row >= 0:
            last_rows[track_id] = row
        filled.append(last_rows.get(track_id, 0))
    return np.array(filled, np.int64)
