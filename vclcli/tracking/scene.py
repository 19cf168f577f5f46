"""The tracks of all classes, with what they share: one camera, and one detector's scale of scores."""

import math
from collections.abc import Callable

import numpy as np

from vclcli.tracking.boxes import SPACE_2D, BoxSpace, FloatArray, IntArray
from vclcli.tracking.camera_from_boxes import CameraFromBoxes, Landmarks
from vclcli.tracking.kalman import STATE, STATE_VARIANCE
from vclcli.tracking.logits import compute_distance_bonus, scores_to_logits
from vclcli.tracking.score_scale import MIN_CONFIDENT_HITS, ScoreScale, raise_scores
from vclcli.tracking.settings import TrackerConfig
from vclcli.tracking.similarity import Similarity
from vclcli.tracking.track_records import FrameDetections
from vclcli.tracking.track_set import TrackSet


class Scene:
    """Steps a `TrackSet` for each class through the frames, and calibrates itself on their tracks.

    Args:
        space: The kind of box.
        resolve_config: Returns the settings of a class. The keys that all classes share are those of the
            class without a name.

    Attributes:
        track_sets: The tracks of each class that has been seen.
        score_scale: The detector's usual score, which stays 1 without `estimate_scores`.
        pose: The camera's pose in the last frame, with what `estimate_camera` has added.
        image_bounds: The box (4,) round all 2D detections so far, which stands in for the image.
    """

    def __init__(self, space: BoxSpace, resolve_config: Callable[[str], TrackerConfig]) -> None:
        self.track_sets: dict[str, TrackSet] = {}
        self.score_scale = ScoreScale()
        self.pose: FloatArray | None = None
        self.image_bounds = np.array([np.inf, np.inf, -np.inf, -np.inf])
        self._space = space
        self._resolve_config = resolve_config
        self._config = resolve_config("")
        self._camera = CameraFromBoxes() if self._config.estimate_camera and space is SPACE_2D else None
        self._frame = 0

    @property
    def idle(self) -> bool:
        """Whether no track is alive."""
        return not any(len(track_set) for track_set in self.track_sets.values())

    def step(
        self,
        boxes: FloatArray,
        scores: FloatArray,
        labels: np.ndarray,
        embeddings: FloatArray,
        pose: FloatArray | None,
    ) -> dict[str, IntArray]:
        """Advances all tracks by one frame.

        Args:
            boxes: The frame's valid detections (M, D).
            scores: Their scores, as probabilities (M,).
            labels: Their classes (M,).
            embeddings: Their ReID embeddings (M, E).
            pose: What is known of the camera's pose, as `BoxSpace` defines it.

        Returns:
            The indices of the detections of each class that has tracks or detections.
        """
        indices = self._predict(labels)
        if self._space is SPACE_2D and len(boxes):
            np.minimum(self.image_bounds[:2], boxes[:, :2].min(axis=0), out=self.image_bounds[:2])
            np.maximum(self.image_bounds[2:], boxes[:, 2:].max(axis=0), out=self.image_bounds[2:])
        raised_scores = raise_scores(scores, self.score_scale.usual_score)
        states = self._space.to_states(boxes, pose)
        if self._camera and indices:
            strong = (raised_scores >= self._config.strong_score).nonzero()[0]
            self._follow_camera(self._camera, indices, states, strong, pose)
            states = self._camera.pose.move_states(states)
            known = Similarity() if pose is None else Similarity.from_matrix(pose)
            pose = self._camera.pose.after(known).to_matrix()
        self.pose = pose

        detections = FrameDetections(states, scores, scores_to_logits(raised_scores), embeddings)
        for label, rows in indices.items():
            track_set = self.track_sets[label]
            own = detections if len(rows) == len(boxes) else detections.select(rows)
            if self._space is not SPACE_2D:
                own = own._replace(logits=own.logits + compute_distance_bonus(track_set.config, boxes[rows]))
            track_set.update(own)
        if self._config.estimate_scores and len(scores) and self.score_scale.is_due(self._frame):
            confident = [rows[self._find_confident_detections(label)] for label, rows in indices.items()]
            self.score_scale.update(scores, scores[np.concatenate(confident)])
        return indices

    def _predict(self, labels: np.ndarray) -> dict[str, IntArray]:
        """Predicts the tracks, and returns the indices of the detections of each active class."""
        present_labels = set(labels)
        for label in sorted(present_labels - self.track_sets.keys()):
            self.track_sets[label] = TrackSet(self._space, self._resolve_config(label))
        indices = {}
        for label, track_set in self.track_sets.items():
            if label in present_labels or len(track_set):
                track_set.frame = self._frame
                track_set.predict()
                indices[label] = (labels == label).nonzero()[0]
        self._frame += 1
        return indices

    def _follow_camera(
        self,
        camera: CameraFromBoxes,
        indices: dict[str, IntArray],
        states: FloatArray,
        strong: IntArray,
        pose: FloatArray | None,
    ) -> None:
        """Corrects the camera's pose by the tracks of all classes, and makes them as uncertain as it is."""
        classes = np.zeros(len(states), np.int64)
        parts = []
        for number, (label, rows) in enumerate(indices.items()):
            classes[rows] = number
            track_set = self.track_sets[label]
            seen = (track_set.records.time_since_update == 0).nonzero()[0]
            predicted = track_set.filters[STATE].take(seen, axis=0)
            variances = track_set.compute_detection_variances().take(seen, axis=0)
            parts.append(Landmarks(predicted, variances, np.full(len(seen), number)))
        landmarks = parts[0] if len(parts) == 1 else Landmarks(*map(np.concatenate, zip(*parts, strict=True)))

        centre_x, centre_y, width, height = self._space.to_states(self.image_bounds[None], pose)[0].tolist()
        drift = camera.advance(
            landmarks,
            states.take(strong, axis=0),
            classes[strong],
            complex(centre_x, centre_y),
            math.hypot(width, height),
        )
        for label in indices:
            self.track_sets[label].filters[STATE_VARIANCE, :, :2] += drift

    def _find_confident_detections(self, label: str) -> IntArray:
        """Returns which of a class's detections have just continued a confident track."""
        track_set = self.track_sets[label]
        records = track_set.records
        is_confident = (records.hits >= MIN_CONFIDENT_HITS) & (
            records.track_scores >= track_set.config.confirm
        )
        return np.asarray(records.detection_indices[is_confident & (records.time_since_update == 0)])
