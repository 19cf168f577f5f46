"""Runs a detector on keyframes alone, and follows its boxes through the frames between them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vclcli.media.packets import UInt8Array
from vclcli.tracking.box_flow import follow_boxes
from vclcli.tracking.box_table import BoxTable, concat_and_sort
from vclcli.tracking.boxes import SPACE_2D, FloatArray

DEFAULT_DETECT_EVERY = 2
_MAX_LOST_FRACTION = 0.25  # The boxes are weighted by their scores.
_DECIMALS = 4


class KeyframeDetector:
    """Gives the boxes of frames that come in order. It never looks at a later frame.

    A frame is a keyframe if it is due, or if optical flow loses too many boxes, as it does at a cut.

    Args:
        detect: Returns the detections in an RGB frame (H, W, 3), in its pixels.
        detect_every: The most frames from one keyframe to the next.

    Attributes:
        num_keyframes: The number of frames that `detect` has been given.
    """

    def __init__(self, detect: Callable[[UInt8Array], BoxTable], detect_every: int) -> None:
        self.num_keyframes = 0
        self._detect = detect
        self._detect_every = detect_every
        self._keyframe = 0
        self._previous: tuple[UInt8Array, BoxTable] | None = None

    def find_boxes(self, frame: int, image: UInt8Array, scale: FloatArray) -> BoxTable:
        """Returns a frame's detections, in the order and with the digits that their saved file has.

        Args:
            frame: The frame's number.
            image: Its pixels (H, W, 3).
            scale: The factors (4,) that take a box from the video's own pixels to those of the image.
        """
        found = self._follow(image) if frame - self._keyframe < self._detect_every else None
        if found is None:
            found = self._detect(image)
            self._keyframe = frame
            self.num_keyframes += 1
        self._previous = image, found
        detections = replace(
            found,
            frames=np.full(len(found), frame),
            scores=found.scores.round(_DECIMALS),
            box2d=(found.box2d / scale).round(_DECIMALS),
        )
        return concat_and_sort([detections[SPACE_2D.is_valid(detections.box2d)]])

    def _follow(self, image: UInt8Array) -> BoxTable | None:
        """Returns the last frame's boxes at their new places, or None if the detector is needed."""
        if self._previous is None:
            return None
        previous_image, previous = self._previous
        boxes, is_followed = follow_boxes(previous_image, image, previous.box2d)
        if previous.scores[~is_followed].sum() > _MAX_LOST_FRACTION * previous.scores.sum():
            return None
        return replace(previous, box2d=boxes)[is_followed]
