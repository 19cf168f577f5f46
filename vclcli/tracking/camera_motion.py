"""Estimates the camera's pan, zoom and roll from sparse optical flow on the background."""

from dataclasses import replace

import numpy as np

from vclcli.media.packets import UInt8Array
from vclcli.support.opencv import import_opencv
from vclcli.tracking.boxes import FloatArray
from vclcli.tracking.sequence import DetectionSequence
from vclcli.tracking.similarity import Similarity

SHORT_SIDE = 240  # Frames are scaled to this many pixels, to which the distances below refer.
_MAX_CORNERS = 150
_MIN_CORNERS = 8
_MIN_INLIER_FRACTION = 0.2
_CORNER_QUALITY = 0.01
_CORNER_SPACING = 10
_MAX_STILL_SHIFT = 0.1  # If no corner moves farther, the camera stands still.
_MAX_RESIDUAL = 0.7  # A corner that is farther from where the camera takes it moves by itself.


class CameraMotionEstimator:
    """Follows the camera through frames that are given one at a time.

    Args:
        first_frame: The number of the first frame that will be given, from 0.
    """

    def __init__(self, first_frame: int) -> None:
        self._pose = Similarity()
        self._poses = [self._pose.to_matrix()] * first_frame
        self._grey: UInt8Array | None = None
        self._corners: FloatArray | None = None

    def add_frame(self, image: UInt8Array, boxes: FloatArray, scale: FloatArray) -> None:
        """Measures the motion since the last frame.

        Args:
            image: The next RGB frame (H, W, 3), of any size.
            boxes: Its detections (N, 4), which are not background.
            scale: The factors (4,) that take a box to the pixels of the image.
        """
        cv2 = import_opencv()
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        if (shrink := SHORT_SIDE / min(grey.shape)) < 1:
            grey = cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
            scale = scale * shrink
        if self._corners is not None:
            moved, status, _ = cv2.calcOpticalFlowPyrLK(self._grey, grey, self._corners, None)
            is_found = status[:, 0] == 1
            step = _fit_step(moved[is_found, 0], self._corners[is_found, 0], scale[:2])
            centre = complex(*(grey.shape[::-1] / scale[:2] / 2))
            self._pose = self._pose.after(step).relax(centre)
        self._poses.append(self._pose.to_matrix())
        background = _mask_background(grey, boxes * scale)
        self._corners = cv2.goodFeaturesToTrack(
            grey, _MAX_CORNERS, _CORNER_QUALITY, _CORNER_SPACING, mask=background
        )
        self._grey = grey

    def attach(self, sequence: DetectionSequence) -> DetectionSequence:
        """Returns the sequence with the camera's motion in the frames so far."""
        return replace(sequence, poses=np.array(self._poses or [self._pose.to_matrix()]))


def _fit_step(corners: FloatArray, last_corners: FloatArray, scale: FloatArray) -> Similarity:
    """Returns the map that takes most corners (K, 2) to their last places, in the pixels of the boxes."""
    if len(corners) < _MIN_CORNERS:
        return Similarity()
    points, last_points = corners / scale, last_corners / scale
    matrix, is_inlier = import_opencv().estimateAffinePartial2D(
        points, last_points, ransacReprojThreshold=_MAX_RESIDUAL / scale.mean()
    )
    if matrix is None or is_inlier.sum() < max(_MIN_CORNERS, _MIN_INLIER_FRACTION * len(points)):
        return Similarity()  # This is a cut, or a picture without detail.
    shifts = (points @ matrix[:, :2].T + matrix[:, 2] - points) * scale
    return Similarity.from_matrix(matrix) if np.abs(shifts).max() > _MAX_STILL_SHIFT else Similarity()


def _mask_background(grey: UInt8Array, boxes: FloatArray) -> UInt8Array:
    mask = np.ones_like(grey)
    for left, top, right, bottom in boxes.clip(0).astype(int):
        mask[top:bottom, left:right] = 0
    return mask
