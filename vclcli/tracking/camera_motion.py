"""Estimates the camera's panning from sparse optical flow on the background."""

from dataclasses import replace

import numpy as np

from vclcli.media.packets import UInt8Array
from vclcli.support.opencv import import_opencv
from vclcli.tracking.boxes import FloatArray
from vclcli.tracking.sequence import DetectionSequence

SHORT_SIDE = 240  # Frames are scaled to this many pixels, to which the distances below refer.
_MAX_CORNERS = 120
_MIN_CORNERS = 8
_CORNER_QUALITY = 0.01
_CORNER_SPACING = 10
_MAX_STILL_SHIFT = 0.1  # A shift up to this size is noise.


class CameraMotionEstimator:
    """Follows the camera through frames that are given one at a time.

    Args:
        first_frame: The number of the first frame that will be given, from 0.
    """

    def __init__(self, first_frame: int) -> None:
        self._poses = [np.zeros(2)] * first_frame
        self._pose = np.zeros(2)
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
            flow = (moved - self._corners)[status[:, 0] == 1, 0]
            self._pose = self._pose - _estimate_shift(flow) / scale[:2]
        self._poses.append(self._pose)
        background = _mask_background(grey, boxes * scale)
        self._corners = cv2.goodFeaturesToTrack(
            grey, _MAX_CORNERS, _CORNER_QUALITY, _CORNER_SPACING, mask=background
        )
        self._grey = grey

    def attach(self, sequence: DetectionSequence) -> DetectionSequence:
        """Returns the sequence with the camera's motion in the frames so far."""
        return replace(sequence, poses=np.array(self._poses or [self._pose]))


def _estimate_shift(flow: FloatArray) -> FloatArray:
    """Returns the shift (2,) of the background, from the flow (K, 2) of its corners."""
    if len(flow) < _MIN_CORNERS:
        return np.zeros(2)
    shift = np.median(flow, axis=0)
    return np.where(np.abs(shift) > _MAX_STILL_SHIFT, shift, 0)


def _mask_background(grey: UInt8Array, boxes: FloatArray) -> UInt8Array:
    mask = np.ones_like(grey)
    for left, top, right, bottom in boxes.clip(0).astype(int):
        mask[top:bottom, left:right] = 0
    return mask
