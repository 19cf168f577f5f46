"""Decodes an irregular video again from one of its keyframes, and checks each frame against a whole read."""

import zlib
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import av

from vclcli.media.facts import UnreadableVideoError
from vclcli.media.source import SourceDecoder

_ROW_STRIDE = 8  # A checksum covers one row in this many.


class Replay:
    """Decodes a whole video once, and remembers where it can start again.

    Args:
        path: The video.
        on_progress: Is called for each frame.

    Attributes:
        source: The finished decoder.
    """

    def __init__(self, path: Path, on_progress: Callable[[], None]) -> None:
        self._open = partial(SourceDecoder, path, frame_rate=1, keep_all_frames=True)
        self._checksums = array("L")
        self._key_frames, self._key_packets = array("q"), array("q")
        self.source = self._open()
        for number, frame in enumerate(self.source):
            on_progress()
            self._checksums.append(_compute_checksum(frame))
            if frame.key_frame:
                self._key_frames.append(number)
                self._key_packets.append(self.source.last_key_packet)

    def decode_from(self, first: int) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yields the frames from some point up to number `first` on, each after its number.

        If a frame differs from that of the whole read, the video is decoded from its start. The frames that
        are then passed again have the number -1.
        """
        number = 0
        key = bisect_right(self._key_frames, first) - 1
        if key >= 0 and self._key_packets[key]:
            number = self._key_frames[key]
            with suppress(UnreadableVideoError):
                # In an open GOP, frames that lack their references come before the keyframe.
                decoder = self._open(first_packet=self._key_packets[key])
                frames = dropwhile(lambda frame: not frame.key_frame, decoder)
                for frame in islice(frames, len(self._checksums) - number):
                    if _compute_checksum(frame) != self._checksums[number]:
                        break
                    yield number, frame
                    number += 1
        for index, frame in enumerate(self._open()):
            yield (index if index >= number else -1), frame


def _compute_checksum(frame: av.VideoFrame) -> int:
    """Returns a checksum of a frame's timestamp, and of rows of its first plane without their padding."""
    plane: Any = frame.planes[0]  # Its type stub lacks the buffer protocol.
    pixels, row_bytes = memoryview(plane), abs(plane.line_size)
    checksum = zlib.crc32(str(frame.pts).encode())
    for start in range(0, plane.height * row_bytes, _ROW_STRIDE * row_bytes):
        checksum = zlib.crc32(pixels[start : start + plane.width], checksum)
    return checksum
