"""Estimates the camera's panning from sparse optical flow on the background."""

import numpy as np

from vclcli.media.packets import UInt8Array
from vclcli.support.opencv import import_opencv
from vclcli.support.reporting import progress_bar
from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import FloatArray
from vclcli.tracking.io.frames import FrameSource

_SHORT_SIDE = 240  # Frames are scaled to this many pixels, to which the distances below refer.
_MAX_CORNERS = 120
_MIN_CORNERS = 8
_CORNER_QUALITY = 0.01
_CORNER_SPACING = 10
_MAX_STILL_SHIFT = 0.1  # A shift up to this size is noise.


def estimate_camera_motion(frame_source: FrameSource, detections: BoxTable) -> FloatArray:
    """Returns the shifts (T, 2) that take each frame's boxes to the first frame's coordinates.

    Zoom and roll are not estimated. The frames before a stretch have no shift.
    """
    cv2 = import_opencv()
    poses = []
    pose = np.zeros(2)
    previous_grey = None
    corners = None
    with progress_bar("Estimating camera motion") as show:
        for frame, image, scale in frame_source.read(_SHORT_SIDE, detections):
            grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
            if corners is not None:
                moved, status, _ = cv2.calcOpticalFlowPyrLK(previous_grey, grey, corners, None)
                flow = (moved - corners)[status[:, 0] == 1, 0]
                pose = pose - _estimate_shift(flow) / scale[:2]
            poses.append(pose)

            boxes = detections.box2d[detections.frame_slice(frame)] * scale
            background = _mask_background(grey, boxes)
            corners = cv2.goodFeaturesToTrack(
                grey, _MAX_CORNERS, _CORNER_QUALITY, _CORNER_SPACING, mask=background
            )
            previous_grey = grey
            show(frame_source.measure_progress(frame, detections), f"frame {frame + 1:,}")
    return np.vstack([np.zeros((frame_source.first_frame, 2)), poses or [pose]])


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
