"""Carries boxes into the next frame by optical flow, as Median Flow does (Kalal et al. 2010)."""

import numpy as np

from vclcli.media.packets import UInt8Array
from vclcli.support.opencv import import_opencv
from vclcli.tracking.boxes import BoolArray, FloatArray

# The points keep to the middle of a box, since its edges are mostly background.
_GRID = np.stack(np.meshgrid(np.linspace(0.3, 0.7, 3), np.linspace(0.2, 0.7, 5)), axis=-1).reshape(-1, 2)
_FLOW_OPTIONS = {"winSize": (11, 11), "maxLevel": 3}
_MAX_ROUND_TRIP_PIXELS = 1.5
_MAX_GREY_DIFFERENCE = 16  # A point that stays on the background, while its object leaves, differs by more.
_MIN_GOOD_POINTS = 5


def follow_boxes(previous: UInt8Array, image: UInt8Array, boxes: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Moves each box by the median flow of those of its points that flow there and back again.

    Args:
        previous: The RGB frame (H, W, 3) that the boxes are in.
        image: The next frame.
        boxes: Left, top, right and bottom (N, 4), in the pixels of those frames.

    Returns:
        The moved boxes (N, 4), and which of them could be followed (N,). The others stay where they were.
    """
    if not len(boxes):
        return boxes, np.zeros(0, bool)
    cv2 = import_opencv()
    before, after = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (previous, image))
    corners = boxes[:, None, :2]
    points = (corners + _GRID * (boxes[:, None, 2:] - corners)).reshape(-1, 2).astype(np.float32)
    moved, is_found, differences = cv2.calcOpticalFlowPyrLK(before, after, points, None, **_FLOW_OPTIONS)
    returned, is_back, _ = cv2.calcOpticalFlowPyrLK(after, before, moved, None, **_FLOW_OPTIONS)
    is_good = (
        (is_found & is_back).astype(bool)[:, 0]
        & (differences[:, 0] <= _MAX_GREY_DIFFERENCE)
        & (np.linalg.norm(returned - points, axis=1) <= _MAX_ROUND_TRIP_PIXELS)
    )
    is_followed = is_good.reshape(len(boxes), -1).sum(axis=1) >= _MIN_GOOD_POINTS
    flow = np.where(is_good[:, None], moved - points, np.nan).reshape(len(boxes), -1, 2)
    shifts = np.zeros((len(boxes), 2))
    shifts[is_followed] = np.nanmedian(flow[is_followed], axis=1)
    return boxes + np.tile(shifts, 2), is_followed
