"""Turns the detections of one sequence into its tracks, online or offline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from vclcli.support.reporting import log
from vclcli.tracking.box_table import BoxTable, concat_and_sort
from vclcli.tracking.boxes import FloatArray
from vclcli.tracking.offline import track_offline
from vclcli.tracking.online import track_online
from vclcli.tracking.presets import (
    HIGH_CONFIDENCE_SCORE,
    LOW_CONFIDENCE_OVERRIDES,
    is_default_preset,
    resolve_tracker_config,
)
from vclcli.tracking.projection import project_tracks
from vclcli.tracking.sequence import DetectionSequence
from vclcli.tracking.settings import TrackerConfig

_MIN_FRAMES_FOR_STRIDE = 5


def resolve_class_configs(
    detections: BoxTable, preset: str, overrides: Mapping[str, object]
) -> dict[str, TrackerConfig]:
    """Returns the tracker's settings for each class of the detections, in alphabetical order."""
    return {
        label: resolve_tracker_config(preset, label if detections.is_3d else None, overrides)
        for label in sorted(set(detections.labels))
    }


def choose_score_overrides(sequences: Sequence[BoxTable], preset: str) -> dict[str, object]:
    """Returns lower score thresholds if the default preset is given 3D detections that are never certain."""
    top_scores = [detections.scores.max() for detections in sequences if len(detections) and detections.is_3d]
    if not is_default_preset(preset) or not top_scores or max(top_scores) >= HIGH_CONFIDENCE_SCORE:
        return {}
    log.info("No score reaches %g, so tracks are confirmed from lower scores.", HIGH_CONFIDENCE_SCORE)
    return dict(LOW_CONFIDENCE_OVERRIDES)


def track_sequence(
    sequence: DetectionSequence, preset: str, overrides: Mapping[str, object], *, offline: bool
) -> BoxTable:
    """Returns the tracks of all classes of a sequence, with ids from 1."""
    detections = sequence.detections
    stride = _find_stride(detections)
    if stride == 1:
        return _track_every_frame(sequence, preset, overrides, offline)
    # The frames between were never seen, and must not count as frames in which every object was missed.
    log.info("The detections are %d frames apart, and so are the tracked boxes.", stride)
    offset = int(detections.frames[0]) % stride
    seen = replace(
        sequence,
        detections=replace(detections, frames=detections.frames // stride),
        poses=_select_poses(sequence, range(offset, detections.num_frames, stride)),
        first_frame=sequence.first_frame // stride,
    )
    tracks = _track_every_frame(seen, preset, overrides, offline)
    return replace(tracks, frames=tracks.frames * stride + offset)


def _find_stride(detections: BoxTable) -> int:
    """Returns N if a detector of 2D boxes saw only every Nth frame, and otherwise 1."""
    steps = np.diff(np.unique(detections.frames))
    if detections.is_3d or len(steps) + 1 < _MIN_FRAMES_FOR_STRIDE:
        return 1
    return int(np.gcd.reduce(steps))


def _select_poses(sequence: DetectionSequence, frames: range) -> FloatArray | None:
    return None if sequence.poses is None else np.array([sequence.pose_at(frame) for frame in frames])


def _track_every_frame(
    sequence: DetectionSequence, preset: str, overrides: Mapping[str, object], offline: bool
) -> BoxTable:
    configs = resolve_class_configs(sequence.detections, preset, overrides)
    if not configs:
        return sequence.detections  # The table is empty.
    class_tracks = []
    if offline:
        first_id = 1
        for label, (tracks, is_detected) in track_offline(sequence, configs).items():
            numbered = replace(tracks, ids=tracks.ids + first_id)
            class_tracks.append(project_tracks(numbered, is_detected, sequence, configs[label]))
            first_id += int(tracks.ids.max(initial=-1)) + 1
    else:
        tracks, is_detected = track_online(sequence, preset, overrides)
        for label, config in configs.items():
            rows = tracks.labels == label
            class_tracks.append(project_tracks(tracks[rows], is_detected[rows], sequence, config))
    return concat_and_sort(class_tracks)
