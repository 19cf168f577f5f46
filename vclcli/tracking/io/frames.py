"""Reads the frames that a sequence's boxes were detected in, and checks that the two fit together."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from vclcli.media.packets import UInt8Array
from vclcli.support.errors import VclError
from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import FloatArray
from vclcli.tracking.io.footage import Size, probe_video

if TYPE_CHECKING:
    from vclcli.media.stretch import Stretch

SHORT_SIDE = 640  # Detection, camera motion and appearance see larger frames scaled down to this.
_MAX_MISSING_VIDEO_FRAMES = 2  # Decoders disagree about a video's last frames. A folder must have them all.
_MAX_OUTSIDE_FRACTION = 0.05


class Frame(NamedTuple):
    """One decoded frame.

    Attributes:
        number: Its number, from 0.
        image: Its RGB pixels (H, W, 3).
        scale: The factors (4,) that take a box to the pixels of the image.
    """

    number: int
    image: UInt8Array
    scale: FloatArray


class FrameObserver(Protocol):
    """Takes what it needs from each frame of a sequence, in order."""

    def add_frame(self, image: UInt8Array, boxes: FloatArray, scale: FloatArray) -> None:
        """Takes the next frame's `image` and `scale`, as in `Frame`, and its boxes (N, 4)."""


@dataclass
class FrameSource:
    """A video or a folder of frames.

    Attributes:
        path: The video or the folder.
        box_size: The size of the picture that the boxes refer to. By default it is the video's own.
        frame_rate: The frames per second. Unless it is given, it is 0 until a frame has been read.
        stretch: The only stretch of it that is read, or None for all of it.
    """

    path: Path
    box_size: Size | None = None
    frame_rate: float = 0.0
    stretch: "Stretch | None" = None

    @property
    def first_frame(self) -> int:
        """The number of the first frame that is read, from 0."""
        return self.stretch.frame_numbers.start if self.stretch else 0

    def estimate_num_frames(self) -> int:
        """Returns about how many frames there are to read, without decoding them, or 0 if nothing tells."""
        from vclcli.media.frames import estimate_num_frames

        return len(self.stretch.frame_numbers) if self.stretch else estimate_num_frames(self.path)

    def read(
        self, short_side: int, boxes: BoxTable | None = None, *, all_frames: bool = False
    ) -> Iterator[Frame]:
        """Decodes the frames in order.

        Args:
            short_side: Larger frames are scaled down until their short side has this many pixels.
            boxes: The sequence's detections. Without them, all frames are read, and boxes are taken to be in
                the video's own pixels.
            all_frames: Reads to the end of the video or the stretch, and not only to the last box.
        """
        from vclcli.media.frames import FrameReader

        size = probe_video(self.path).pixel_size if boxes is None else self._choose_size(boxes)
        reader = FrameReader(self.path, short_side, self.stretch)
        first = number = self.first_frame
        count = None if all_frames or boxes is None else boxes.num_frames - first
        for number, image in enumerate(islice(reader, count), first):
            self.frame_rate = self.frame_rate or reader.fps
            height, width = image.shape[:2]
            yield Frame(number, image, np.tile(np.divide((width, height), size), 2))
        if boxes is not None:
            self.check_length(boxes, number + 1)

    def _choose_size(self, boxes: BoxTable) -> Size:
        """Returns the size that the boxes refer to.

        Detectors see a video's own pixels, even if those are not square. The size at which a player shows
        it is taken only for boxes that fit no other.
        """
        if self.box_size:
            sizes = [self.box_size]
        else:
            facts = probe_video(self.path)
            sizes = [facts.pixel_size, facts.display_size]
        for size in sizes:
            if (boxes.box2d[:, :2] > size).any(axis=1).mean() <= _MAX_OUTSIDE_FRACTION:
                return size
        width, height = sizes[0]
        raise VclError(
            f"{self.path}: it is {width}x{height}, and many boxes lie outside that. Name the video at the "
            "size that they were found in, or give that size as --frame-size."
        )

    def check_length(self, boxes: BoxTable, num_read: int) -> None:
        """Refuses boxes that reach beyond the video's `num_read` frames."""
        max_missing = _MAX_MISSING_VIDEO_FRAMES if self.path.is_file() else 0
        if boxes.num_frames - num_read > max_missing:
            raise VclError(
                f"{self.path}: it has {num_read:,} frames, but the boxes reach frame {boxes.num_frames:,}. "
                "Name the video that they were found in."
            )
