"""Calibrates the tracker on a whole sequence, for the passes that may know all of it from the start."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from vclcli.tracking.boxes import FloatArray
from vclcli.tracking.logits import compute_distance_bonus, scores_to_logits
from vclcli.tracking.noise import NoiseEstimator
from vclcli.tracking.scene import Scene
from vclcli.tracking.score_scale import raise_scores
from vclcli.tracking.sequence import DetectionSequence, iter_frames_to_track
from vclcli.tracking.settings import TrackerConfig
from vclcli.tracking.track_records import FrameDetections


@dataclass(frozen=True)
class Calibration:
    """What one pass of the tracker has learned about a sequence.

    Attributes:
        frames: The frames in which there was something to track, in ascending order.
        poses: The camera's pose in each of them.
        usual_score: The score that the detector usually gives to real objects.
        noise_estimators: The noise of each class.
        clutter_logits: The logit below which the detections of each class are mostly clutter.
        image_bounds: The box (4,) round all 2D detections.
    """

    frames: list[int]
    poses: list[FloatArray | None]
    usual_score: float
    noise_estimators: dict[str, NoiseEstimator]
    clutter_logits: dict[str, float]
    image_bounds: FloatArray

    def pose_at(self, frame: int) -> FloatArray | None:
        """Returns the pose of a frame, or else of the nearest one before it that has one."""
        return self.poses[max(bisect_right(self.frames, frame) - 1, 0)]

    def measure(self, sequence: DetectionSequence, config: TrackerConfig) -> FrameDetections:
        """Returns the detections of one class, in all frames, in the form that a `TrackSet` takes."""
        detections = sequence.detections
        states = np.zeros_like(detections.coordinates)
        for frame, rows in detections.iter_frames():
            states[rows] = detections.space.to_states(detections.coordinates[rows], self.pose_at(frame))
        logits = scores_to_logits(raise_scores(detections.scores, self.usual_score))
        bonus = compute_distance_bonus(config, detections.coordinates)
        return FrameDetections(
            states, detections.scores, logits + bonus, sequence.get_embeddings(slice(None))
        )


def calibrate(sequence: DetectionSequence, configs: Mapping[str, TrackerConfig]) -> Calibration:
    """Tracks a sequence that has detections once, with the settings of each class in `configs`."""
    detections = sequence.detections
    any_config = next(iter(configs.values()))
    scene = Scene(detections.space, lambda label: configs.get(label, any_config))
    frames, poses = [], []
    for frame, rows in iter_frames_to_track(detections, lambda: scene.idle):
        scene.step(
            detections.coordinates[rows],
            detections.scores[rows],
            detections.labels[rows],
            sequence.get_embeddings(rows),
            sequence.pose_at(frame),
        )
        frames.append(frame)
        poses.append(scene.pose)
    noise_estimators = {label: track_set.noise_estimator for label, track_set in scene.track_sets.items()}
    clutter_logits = {label: track_set.clutter.logit for label, track_set in scene.track_sets.items()}
    return Calibration(
        frames, poses, scene.score_scale.usual_score, noise_estimators, clutter_logits, scene.image_bounds
    )
