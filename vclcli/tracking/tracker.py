"""The public interface for tracking frame by frame."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vclcli.support.errors import require
from vclcli.tracking.boxes import SPACE_2D, SPACE_3D, BoxSpace, FloatArray, IntArray, is_mostly_inside
from vclcli.tracking.kalman import STATE
from vclcli.tracking.presets import (
    HIGH_CONFIDENCE_SCORE,
    LOW_CONFIDENCE_OVERRIDES,
    is_default_preset,
    resolve_tracker_config,
)
from vclcli.tracking.scene import Scene
from vclcli.tracking.settings import TrackerConfig
from vclcli.tracking.similarity import Similarity

MAX_DETECTIONS_PER_FRAME = 2000
_SPARE_IDS = 100  # The ids of ended tracks are forgotten in batches of at least this many.


class FrameTracks(NamedTuple):
    """The K tracked objects of one frame, as `Tracker.update` returns them.

    Attributes:
        ids: The track ids (K,). They count from 1, and are unique across classes.
        boxes: The tracked boxes, (K, 4) or (K, 7), in the format and units of the detections.
        scores: The score of each track's last detection, as a probability (K,).
        labels: The class of each track, or empty strings if no labels were given.
        detections: The index of each track's detection among this frame's boxes (K,). It is -1 where the
            track has no detection, so that its box is a prediction.
    """

    ids: IntArray
    boxes: FloatArray
    scores: FloatArray
    labels: list[str]
    detections: IntArray


class Tracker:
    """An online multi-object tracker, which takes the detections of one frame at a time.

    Call `update` once for every frame, including those without detections. Each sequence needs a tracker of
    its own. Each class is tracked separately. The preset `vcl` calibrates itself on its own tracks: the
    noise, and in 2D the camera's motion and the scale of the scores. In 3D, it has lower thresholds of scores
    until a detection reaches 0.998.

    Args:
        dimensions: With 2, a box is `left, top, right, bottom` in the image. With 3, it is KITTI's
            `h, w, l, x, y, z, yaw`, in metres and radians.
        preset: `vcl`, or a baseline: [`sort`](https://arxiv.org/abs/1602.00763) or
            [`bytetrack`](https://arxiv.org/abs/2110.06864) in 2D,
            [`ab3dmot`](https://arxiv.org/abs/1907.03961) in 3D, or
            [`mahalanobis`](https://arxiv.org/abs/2001.05673) in both.
        settings: Tracker keys whose values replace the preset's, for all classes.
    """

    _adapts_to_scores = True

    def __init__(
        self, dimensions: int = 2, preset: str = "vcl", settings: Mapping[str, object] | None = None
    ) -> None:
        require(dimensions in (2, 3), "dimensions must be 2 or 3.")
        self._space: BoxSpace = SPACE_2D if dimensions == 2 else SPACE_3D
        self._preset = preset
        self._overrides = dict(settings or {})
        self._has_low_thresholds = self._adapts_to_scores and dimensions == 3 and is_default_preset(preset)
        self._scene = Scene(self._space, self._resolve_config)
        # A track gets its public id when it is first reported, so that the ids have no gaps.
        self._public_ids: dict[str, dict[int, int]] = {}
        self._last_public_id = 0

    @property
    def idle(self) -> bool:
        """Whether no track is alive, so that frames without detections may be skipped."""
        return self._scene.idle

    def update(
        self,
        boxes: ArrayLike,
        scores: ArrayLike | None = None,
        labels: Sequence[object] | None = None,
        *,
        pose: ArrayLike | None = None,
        looks: ArrayLike | None = None,
    ) -> FrameTracks:
        """Advances the tracker by one frame.

        Args:
            boxes: The frame's M detections, (M, 4) or (M, 7), and at most 2,000. A box that is not finite
                or has no size is ignored.
            scores: Their confidence scores, as probabilities (M,). By default all are 1.
            labels: Their classes (M,). By default all are of one class.
            pose: The camera's pose, which takes this frame's coordinates to fixed ones: in 2D a shift (2,),
                or an affine matrix (2, 3) that may also zoom and roll; in 3D a rigid motion (4, 4). The
                preset `vcl` estimates from the 2D boxes whatever motion is left. Otherwise the camera is
                taken to be still by default.
            looks: Their ReID embeddings, as unit vectors (M, E). They count only if the key
                `appearance_weight` is set. A row of zeros stands for an unknown embedding.

        Returns:
            The confirmed tracks of this frame.
        """
        space = self._space
        box_array, score_array, label_array, embeddings = _to_arrays(space, boxes, scores, labels, looks)
        usable = (space.is_valid(box_array) & ~np.isnan(score_array)).nonzero()[0]
        if self._has_low_thresholds and (score_array[usable] >= HIGH_CONFIDENCE_SCORE).any():
            self._raise_thresholds()
        columns = [box_array, score_array, label_array, embeddings]
        if len(usable) < len(box_array):
            columns = [column[usable] for column in columns]
        boxes_kept, scores_kept, labels_kept, embeddings_kept = columns
        indices = self._scene.step(
            boxes_kept, scores_kept, labels_kept, embeddings_kept, _to_pose(space, pose)
        )
        return _concatenate(
            [self._report(label, box_array, usable[rows]) for label, rows in indices.items()], space
        )

    def _resolve_config(self, label: str) -> TrackerConfig:
        label_3d = None if self._space is SPACE_2D else label
        thresholds = LOW_CONFIDENCE_OVERRIDES if self._has_low_thresholds else {}
        return resolve_tracker_config(self._preset, label_3d, thresholds | self._overrides)

    def _raise_thresholds(self) -> None:
        self._has_low_thresholds = False
        for label, track_set in self._scene.track_sets.items():
            track_set.configure(self._resolve_config(label))

    def _report(self, label: str, frame_boxes: FloatArray, class_indices: IntArray) -> FrameTracks:
        """Returns the tracks of one class, whose detections are `frame_boxes[class_indices]`."""
        track_set = self._scene.track_sets[label]
        config, records = track_set.config, track_set.records
        rows = track_set.select_output_rows()
        # A track without a detection has the index -1, which selects the appended -1.
        detections = np.concatenate([class_indices, [-1]])[records.detection_indices[rows]]
        is_detected = detections >= 0

        boxes = self._space.to_boxes(track_set.filters[STATE].take(rows, axis=0), self._scene.pose)
        if config.follow:
            residuals = self._space.residual(frame_boxes[detections[is_detected]], boxes[is_detected])
            boxes[is_detected] += config.follow * residuals
        if self._space is SPACE_2D and np.count_nonzero(is_detected) < len(rows):
            kept = is_detected | is_mostly_inside(boxes, self._scene.image_bounds)
            rows, detections, boxes = rows[kept], detections[kept], boxes.compress(kept, axis=0)

        return FrameTracks(
            ids=self._assign_public_ids(label, rows),
            boxes=boxes,
            scores=records.scores[rows],
            labels=[label] * len(rows),
            detections=detections,
        )

    def _assign_public_ids(self, label: str, rows: IntArray) -> IntArray:
        records = self._scene.track_sets[label].records
        live_ids = records.track_ids
        public_ids = self._public_ids.setdefault(label, {})
        assigned = []
        for track_id, leapt_from in zip(
            live_ids[rows].tolist(), records.leapt_from[rows].tolist(), strict=True
        ):
            if leapt_from in public_ids:
                public_ids[track_id] = public_ids.pop(leapt_from)
            elif track_id not in public_ids:
                self._last_public_id += 1
                public_ids[track_id] = self._last_public_id
            assigned.append(public_ids[track_id])
        if len(public_ids) > 2 * len(live_ids) + _SPARE_IDS:
            self._public_ids[label] = {
                track_id: public_ids[track_id] for track_id in live_ids.tolist() if track_id in public_ids
            }
        return np.array(assigned, np.int64)


def _to_arrays(
    space: BoxSpace,
    boxes: ArrayLike,
    scores: ArrayLike | None,
    labels: Sequence[object] | None,
    embeddings: ArrayLike | None,
) -> tuple[FloatArray, FloatArray, np.ndarray, FloatArray]:
    """Checks the arguments of `Tracker.update`, and returns them as arrays with their defaults filled in."""
    width = space.num_components
    box_array = np.asarray(boxes, float)
    require(
        box_array.size == 0 or box_array.shape[1:] == (width,), f"boxes must have the shape (M, {width})."
    )
    box_array = box_array.reshape(-1, width)
    count = len(box_array)

    score_array = np.ones(count) if scores is None else np.asarray(scores, float)
    names = [""] * count if labels is None else [str(label) for label in labels]
    has_embeddings = embeddings is not None and count > 0
    embedding_array = np.asarray(embeddings, float) if has_embeddings else np.zeros((count, 0))
    require(
        count <= MAX_DETECTIONS_PER_FRAME,
        f"A frame may hold {MAX_DETECTIONS_PER_FRAME:,} detections at most.",
    )
    require(
        count == len(score_array) == len(names) == len(embedding_array),
        "Give as many scores and labels as boxes.",
    )
    is_out_of_range = np.abs(score_array - 0.5) > 0.5  # NaN passes, and its box is ignored.
    require(
        not np.count_nonzero(is_out_of_range), "scores must be from 0 to 1. Put logits through a sigmoid."
    )
    return box_array, score_array, np.array(names, object), embedding_array


def _to_pose(space: BoxSpace, pose: ArrayLike | None) -> FloatArray | None:
    """Checks the pose of `Tracker.update`, and returns it as a matrix."""
    if pose is None:
        return None
    matrix = np.asarray(pose, float)
    if space is SPACE_2D and matrix.shape == (2,):
        matrix = Similarity(shift=complex(*matrix)).to_matrix()
    shapes = "(2,) or (2, 3)" if space is SPACE_2D else "(4, 4)"
    has_shape = matrix.shape == (2, 3) if space is SPACE_2D else matrix.shape == (4, 4)
    require(has_shape and bool(np.isfinite(matrix).all()), f"pose must be finite, with the shape {shapes}.")
    require(
        space is not SPACE_2D or Similarity.from_matrix(matrix).factor != 0, "pose must not mirror or be 0."
    )
    return matrix


def _concatenate(results: list[FrameTracks], space: BoxSpace) -> FrameTracks:
    if len(results) == 1:
        return results[0]
    if not results:
        return FrameTracks(
            ids=np.zeros(0, np.int64),
            boxes=np.zeros((0, space.num_components)),
            scores=np.zeros(0),
            labels=[],
            detections=np.zeros(0, np.int64),
        )
    return FrameTracks(
        ids=np.concatenate([result.ids for result in results]),
        boxes=np.concatenate([result.boxes for result in results]),
        scores=np.concatenate([result.scores for result in results]),
        labels=[label for result in results for label in result.labels],
        detections=np.concatenate([result.detections for result in results]),
    )
