"""Reduces a video to its signature: tiny greyscale frames of the picture inside any bars.

Signatures wait on disk, because those of a large set would not fit in memory.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vclcli.data.store.reader import StoredVideo
from vclcli.inference.search.knn import Vectors
from vclcli.media.packets import UInt8Array
from vclcli.tasks.dedupe.bars import Box, find_picture

Times = NDArray[np.float64]

SIZE = 32  # The height and width of a signature's frames, in pixels.
INSPECTED_SHORT_SIDE = (
    128  # A few frames are also read at this size, for what a signature is too small to show.
)
_NUM_INSPECTED_FRAMES = 8
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_FRAMES_PER_CHUNK = 500
_EPSILON_SECONDS = 0.001
# Noise changes a still picture by up to this many grey levels. One that is otherwise frozen may flicker by
# more at a keyframe.
_MAX_NOISE = 0.7
_MAX_FLICKER = 1.5
_MAX_FROZEN_CHANGE = 0.15
_STILL_FRAME_GAP = 4


@dataclass(frozen=True)
class Signature:
    """The frames of one row of a prepared set. Its times begin at 0, and skip any gaps.

    Attributes:
        frames: Every stored frame (N, SIZE, SIZE).
        times: The time at which each frame appears (N,), in seconds.
        seconds: The time at which the last frame ends.
        interval: The usual time from one frame to the next.
        is_still: Whether nothing ever moves.
    """

    frames: UInt8Array
    times: Times
    seconds: float
    interval: float
    is_still: bool

    def find_frames(self, times: Times) -> NDArray[np.intp]:
        """Returns the index of the frame that is on display at each time."""
        return np.maximum(np.searchsorted(self.times, times + _EPSILON_SECONDS, side="right") - 1, 0)

    def read(self, times: Times) -> Vectors:
        """Returns the frames (T, SIZE, SIZE) that are on display at these times (T,)."""
        return self.frames[self.find_frames(times)].astype(np.float32)


class SignatureFile(NamedTuple):
    """A signature on disk, where its times precede its frames.

    Attributes:
        path: The file.
        num_frames: The number of frames in it.
        seconds: As in `Signature`.
        interval: As in `Signature`.
        is_still: As in `Signature`.
        picture: The part of the video that lies inside its bars, which is all that the signature shows.
    """

    path: Path
    num_frames: int
    seconds: float
    interval: float
    is_still: bool
    picture: Box

    def open(self) -> Signature:
        """Maps the file into memory."""
        content = np.asarray(
            np.memmap(str(self.path), np.uint8, "r")
        )  # A `Path` would be resolved, which is slow.
        times, frames = np.split(content, [self.num_frames * np.dtype(np.float64).itemsize])
        frames = frames.reshape(-1, SIZE, SIZE)
        return Signature(frames, times.view(np.float64), self.seconds, self.interval, self.is_still)


def write_signature(video: StoredVideo, start: float, end: float, path: Path) -> SignatureFile:
    """Writes the signature of a video between two timestamps in seconds."""
    is_inside = (video.timestamps > start + _EPSILON_SECONDS) & (video.timestamps < end - _EPSILON_SECONDS)
    timestamps = np.append(start, video.timestamps[is_inside])
    gaps = video.header.gaps
    times = np.fromiter(map(gaps.to_picture_time, timestamps), np.float64) - gaps.to_picture_time(start)
    seconds = max(gaps.count_picture_seconds(start, end), _EPSILON_SECONDS)

    keyframes = timestamps[:: video.header.keyframe_interval]
    inspected = keyframes[np.linspace(0, len(keyframes) - 1, _NUM_INSPECTED_FRAMES).round().astype(int)]
    left, top, right, bottom = find_picture(to_grey(video.read_frames(inspected, INSPECTED_SHORT_SIDE)))
    # Frames are scaled so that the picture, without its bars, has the signature's size.
    height, width = round(SIZE / (bottom - top)), round(SIZE / (right - left))
    row, column = min(round(top * height), height - SIZE), min(round(left * width), width - SIZE)

    is_still = True
    with path.open("wb") as file:  # NumPy's own writer hides why a write has failed.
        file.write(times.tobytes())
        for chunk in np.array_split(timestamps, -(-len(timestamps) // _FRAMES_PER_CHUNK)):
            rgb = np.empty((len(chunk), 3, height, width), np.uint8)
            video.read_frames_into(chunk, rgb)
            frames = to_grey(rgb[:, :, row : row + SIZE, column : column + SIZE])
            file.write(frames.round().astype(np.uint8).tobytes())
            is_still = is_still and not _has_motion(frames)
    interval = float(np.median(np.diff(times, append=seconds)))
    picture = (column / width, row / height, (column + SIZE) / width, (row + SIZE) / height)
    return SignatureFile(path, len(times), seconds, interval, is_still, picture)


def to_source_times(video: StoredVideo, start: float, times: Times) -> Times:
    """Returns the video's timestamps for some times of a signature that begins at the timestamp `start`."""
    gaps = video.header.gaps
    return np.fromiter(map(gaps.to_source_time, gaps.to_picture_time(start) + times), np.float64)


def to_grey(frames: UInt8Array) -> Vectors:
    """Returns the luma (T, H, W) of RGB frames (T, 3, H, W)."""
    grey: Vectors = np.einsum("tchw,c->thw", frames, _LUMA_WEIGHTS)
    return grey


def _has_motion(frames: Vectors) -> bool:
    gap = max(1, min(_STILL_FRAME_GAP, len(frames) - 1))
    changes = np.sqrt(np.square(frames[gap:] - frames[:-gap]).mean(axis=(1, 2)))
    is_frozen = np.sum(changes > _MAX_FROZEN_CHANGE) <= max(2 * gap, len(changes) / 2)
    return bool(changes.max(initial=0) > (_MAX_FLICKER if is_frozen else _MAX_NOISE))
