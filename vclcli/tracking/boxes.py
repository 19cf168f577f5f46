"""The geometry of 2D and 3D boxes: their Kalman states, their residuals and their overlaps."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from vclcli.tracking.similarity import Similarity

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

_MAX_COORDINATE = 1e9
_MIN_SIZE = 1e-9
_MIN_VISIBLE_FRACTION = 0.8


class BoxSpace(ABC):
    """What the tracker needs to know about one kind of box.

    A box is in its own frame's coordinates, and a Kalman state is in world coordinates. A pose takes the
    former to the latter, and None stands for a camera that does not move. Boxes and states both have D
    components.

    Attributes:
        is_position: Which components of a state say where the object is (D,).
        plane: The two of those along which objects spread.
    """

    is_position: BoolArray
    plane: slice

    @property
    def num_components(self) -> int:
        """D, the length of a box and of a state."""
        return len(self.is_position)

    @abstractmethod
    def to_states(self, boxes: FloatArray, pose: FloatArray | None) -> FloatArray:
        """Converts one frame's boxes (N, D) to states (N, D)."""

    @abstractmethod
    def to_boxes(self, states: FloatArray, pose: FloatArray | None) -> FloatArray:
        """Converts states (N, D) to boxes (N, D) in the frame that has this pose."""

    @abstractmethod
    def is_valid(self, boxes: FloatArray) -> BoolArray:
        """Returns which boxes are finite and have a positive size (N,)."""

    @abstractmethod
    def paired_overlap(self, first: FloatArray, second: FloatArray, kind: str) -> FloatArray:
        """Returns the overlap (K,) of each state (K, D) with the state in the same row of `second`.

        `kind` is `iou`, `giou`, or `centre` for minus the distance between the boxes.
        """

    def overlap(self, first: FloatArray, second: FloatArray, kind: str) -> FloatArray:
        """Returns the overlaps (N, M) of all states (N, D) with all states (M, D)."""
        rows, columns = np.indices((len(first), len(second)))
        return self.paired_overlap(first[rows.ravel()], second[columns.ravel()], kind).reshape(rows.shape)

    def noise_scale(self, states: FloatArray) -> FloatArray:
        """Returns the unit in which each state's noise is measured (N, 1)."""
        return np.ones((len(states), 1))

    def residual(self, measured: FloatArray, states: FloatArray) -> FloatArray:
        """Returns `measured - states`, with broadcasting."""
        return measured - states


class BoxSpace2D(BoxSpace):
    """Boxes in an image.

    A box is (left, top, right, bottom), a state is (centre x, centre y, width, height), and a pose is the
    affine matrix (2, 3) of a `Similarity`. Noise is measured in box heights.
    """

    is_position = np.array([True, True, False, False])
    plane = slice(0, 2)
    _TO_STATE: FloatArray = np.array([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
    _TO_BOX: FloatArray = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]])

    def to_states(self, boxes: FloatArray, pose: FloatArray | None) -> FloatArray:
        states = boxes @ self._TO_STATE
        return states if pose is None else Similarity.from_matrix(pose).move_states(states)

    def to_boxes(self, states: FloatArray, pose: FloatArray | None) -> FloatArray:
        if pose is not None:
            states = Similarity.from_matrix(pose).invert().move_states(states)
        return states @ self._TO_BOX

    def is_valid(self, boxes: FloatArray) -> BoolArray:
        is_finite = (np.abs(boxes) < _MAX_COORDINATE).all(axis=1)
        has_size = boxes[:, 2:] > boxes[:, :2] + _MIN_SIZE
        return np.asarray(is_finite & has_size[:, 0] & has_size[:, 1])

    def paired_overlap(self, first: FloatArray, second: FloatArray, kind: str) -> FloatArray:
        if kind == "centre":
            return -np.asarray(np.linalg.norm(first[:, :2] - second[:, :2], axis=1))
        first_boxes = first @ self._TO_BOX
        second_boxes = second @ self._TO_BOX
        intersection = paired_intersection_area(first_boxes, second_boxes)
        union = first[:, 2] * first[:, 3] + second[:, 2] * second[:, 3] - intersection
        if kind == "iou":
            return np.asarray(intersection / union)
        hull_starts = np.minimum(first_boxes[:, :2], second_boxes[:, :2])
        hull_ends = np.maximum(first_boxes[:, 2:], second_boxes[:, 2:])
        hull = (hull_ends - hull_starts).prod(axis=1)
        return np.asarray(intersection / union + union / hull - 1)

    def noise_scale(self, states: FloatArray) -> FloatArray:
        return states[:, 3:]


class BoxSpace3D(BoxSpace):
    """KITTI's 3D boxes.

    A box and a state are both (height, width, length, x, y, z, yaw), in metres and radians. x points right,
    y down and z ahead, and they locate the centre of the box's bottom. A pose is a rigid motion (4, 4).
    """

    is_position = np.array([False, False, False, True, True, True, False])
    plane = slice(3, 6, 2)

    def to_states(self, boxes: FloatArray, pose: FloatArray | None) -> FloatArray:
        if pose is None:
            return boxes.copy()
        rotation, translation = pose[:3, :3], pose[:3, 3]
        yaws = boxes[:, 6]
        headings = np.column_stack([np.cos(yaws), np.zeros_like(yaws), -np.sin(yaws)]) @ rotation.T
        positions = boxes[:, 3:6] @ rotation.T + translation
        return np.column_stack([boxes[:, :3], positions, np.arctan2(-headings[:, 2], headings[:, 0])])

    def to_boxes(self, states: FloatArray, pose: FloatArray | None) -> FloatArray:
        # The identity is applied too, because that wraps the yaw into [-pi, pi].
        inverse = np.eye(4) if pose is None else np.linalg.inv(pose)
        return self.to_states(states, np.asarray(inverse, float))

    def is_valid(self, boxes: FloatArray) -> BoolArray:
        is_finite = (np.abs(boxes) < _MAX_COORDINATE).all(axis=1)
        has_size = (boxes[:, :3] > _MIN_SIZE).all(axis=1)
        return np.asarray(is_finite & has_size)

    def paired_overlap(self, first: FloatArray, second: FloatArray, kind: str) -> FloatArray:
        import shapely

        distances = np.linalg.norm(first[:, 3:6] - second[:, 3:6], axis=1)
        if kind == "centre":
            return -np.asarray(distances)

        # Polygons are slow, so pairs that are far apart get the lowest overlap without being measured.
        diagonals = np.linalg.norm(first[:, :3], axis=1) + np.linalg.norm(second[:, :3], axis=1)
        max_distances = diagonals if kind == "iou" else 2 * diagonals
        overlaps = np.full(distances.shape, 0.0 if kind == "iou" else -1.0)
        is_near = distances < max_distances

        a, b = first[is_near], second[is_near]
        a_footprints = box3d_corners(a)[:, :4, ::2]
        b_footprints = box3d_corners(b)[:, :4, ::2]
        # y points down, so a box spans from `y - height` to `y`.
        a_bottoms, b_bottoms = a[:, 4], b[:, 4]
        a_tops, b_tops = a_bottoms - a[:, 0], b_bottoms - b[:, 0]
        common_footprints = shapely.intersection(
            shapely.polygons(a_footprints), shapely.polygons(b_footprints)
        )
        common_heights = (np.minimum(a_bottoms, b_bottoms) - np.maximum(a_tops, b_tops)).clip(0)
        intersection = shapely.area(common_footprints) * common_heights
        union = a[:, :3].prod(axis=1) + b[:, :3].prod(axis=1) - intersection
        overlaps[is_near] = intersection / union
        if kind == "giou":
            corners = np.concatenate([a_footprints, b_footprints], axis=1)
            hull_areas = shapely.area(shapely.convex_hull(shapely.linestrings(corners)))
            hull_heights = np.maximum(a_bottoms, b_bottoms) - np.minimum(a_tops, b_tops)
            overlaps[is_near] += union / (hull_areas * hull_heights) - 1
        return overlaps

    def residual(self, measured: FloatArray, states: FloatArray) -> FloatArray:
        """Wraps the yaw's residual to a quarter turn either way, because detectors confuse front and back."""
        difference = measured - states
        difference[..., 6] = (difference[..., 6] + np.pi / 2) % np.pi - np.pi / 2
        return difference


SPACE_2D = BoxSpace2D()
SPACE_3D = BoxSpace3D()


def box_area(boxes: FloatArray) -> FloatArray:
    """Returns the areas (N,) of 2D boxes (N, 4)."""
    return np.asarray((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]))


def intersection_area(first: FloatArray, second: FloatArray) -> FloatArray:
    """Returns the areas (N, M) that 2D boxes (N, 4) have in common with 2D boxes (M, 4)."""
    return paired_intersection_area(first[:, None], second)


def is_mostly_inside(boxes: FloatArray, image: FloatArray) -> BoolArray:
    """Returns which 2D boxes (N, 4) are far enough inside the image (4,) to be reported undetected."""
    return np.asarray(paired_intersection_area(boxes, image) >= _MIN_VISIBLE_FRACTION * box_area(boxes))


def paired_intersection_area(first: FloatArray, second: FloatArray) -> FloatArray:
    """Returns the area that each 2D box (..., 4) has in common with its partner, with broadcasting."""
    sizes = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    np.maximum(sizes, 0, out=sizes)
    return np.asarray(sizes[..., 0] * sizes[..., 1])


# The corners of a unit box along its length, height and width, from the centre of its bottom.
_UNIT_CORNERS = np.array(
    [
        [0.5, 0, 0.5],
        [0.5, 0, -0.5],
        [-0.5, 0, -0.5],
        [-0.5, 0, 0.5],
        [0.5, -1, 0.5],
        [0.5, -1, -0.5],
        [-0.5, -1, -0.5],
        [-0.5, -1, 0.5],
    ]
)


def box3d_corners(boxes: FloatArray) -> FloatArray:
    """Returns the corners (N, 8, 3) of 3D boxes (N, 7): round the bottom from the front, then the top."""
    along, down, across = (_UNIT_CORNERS * boxes[:, None, [2, 0, 1]]).transpose(2, 0, 1)
    cos, sin = np.cos(boxes[:, 6:]), np.sin(boxes[:, 6:])
    rotated = np.stack([cos * along + sin * across, down, cos * across - sin * along], axis=2)
    return np.asarray(rotated + boxes[:, None, 3:6])
