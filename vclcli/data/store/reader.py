"""Reads frames and audio from a stored video, by time."""

import math
import mmap
import threading
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vclcli.data.store.entries import Entry, MemoryEntry, open_entry_file
from vclcli.data.store.entry_format import (
    AUDIO_SAMPLE_BYTES,
    TABLE_ITEM_BYTES,
    DamagedEntryError,
    parse_header,
)
from vclcli.media.facts import AUDIO_SAMPLE_RATE, UnreadableVideoError
from vclcli.media.packets import PacketDecoder, UInt8Array
from vclcli.media.timeline import MIN_FRAME_INTERVAL

_MAX_LONG_SIDE_RATIO = 4  # The long side is at most this many times the requested short side.
_INT16_FULL_SCALE = 2**15
_thread_state = threading.local()  # Each thread keeps its H.264 decoders, since opening one is slow.


def compute_scaled_shape(width: int, height: int, short_side: int) -> tuple[int, int]:
    """Returns the (height, width) of a frame that is scaled to this short side.

    A frame is never enlarged, and a panorama shrinks further, to bound its cost.
    """
    scale = min(1.0, short_side / min(width, height), _MAX_LONG_SIDE_RATIO * short_side / max(width, height))
    return max(1, round(height * scale)), max(1, round(width * scale))


class StoredVideo:
    """An open entry. A file is memory-mapped, so that reading a clip touches only that clip's pages.

    Get one from `Store.open`, `Sample.open` or `DecodedVideo.open`, and use it in a `with` block.

    Attributes:
        header: The entry's header.
        timestamps: The time at which each stored frame is first displayed, in seconds (frames,).
    """

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._bytes: bytes | mmap.mmap
        try:
            with open_entry_file(entry) as file:
                self.header = parse_header(file, entry)
                if isinstance(entry, MemoryEntry):
                    self._bytes = entry.content
                else:
                    self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except FileNotFoundError:
            raise DamagedEntryError(entry) from None
        offsets_start = self.header.table_offset
        timestamps_start = offsets_start + TABLE_ITEM_BYTES * (self.header.frames + 1)
        timestamps_end = timestamps_start + TABLE_ITEM_BYTES * self.header.frames
        self._packet_offsets = np.frombuffer(self._bytes[offsets_start:timestamps_start], "<u8")
        self.timestamps = np.frombuffer(self._bytes[timestamps_start:timestamps_end], "<f8")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if isinstance(self._bytes, mmap.mmap):
            self._bytes.close()

    def get_frame_shape(self, short_side: int) -> tuple[int, int]:
        """Returns the (height, width) that `read_frames` gives for this short side."""
        return compute_scaled_shape(self.header.width, self.header.height, short_side)

    def read_audio(
        self, middle: float, seconds: float, start: float = 0, end: float = math.inf
    ) -> NDArray[np.float32]:
        """Reads a window of the audio. Where the video has none, the window holds silence.

        The window runs on picture time, so it skips any gap between `start` and `end`.

        Args:
            middle: The time on which the window is centred, in seconds.
            seconds: The length of the window.
            start: The earliest time to read. The window is shifted so that it does not begin sooner.
            end: The latest time to read. The window is shifted back from it as far as `start` allows.

        Returns:
            A mono waveform in [-1, 1], with `seconds * AUDIO_SAMPLE_RATE` samples.
        """
        end = min(end, self.header.source.seconds)
        middle, start, end = map(self.header.gaps.to_picture_time, (middle, start, end))
        window_start = max(start, min(middle - seconds / 2, end - seconds))
        waveform = np.zeros(round(seconds * AUDIO_SAMPLE_RATE), np.float32)
        first = round(window_start * AUDIO_SAMPLE_RATE)
        stop = min(first + len(waveform), round(end * AUDIO_SAMPLE_RATE), self.header.sound_samples)
        if stop > first:
            offset = self.header.audio_offset
            pcm = self._bytes[offset + AUDIO_SAMPLE_BYTES * first : offset + AUDIO_SAMPLE_BYTES * stop]
            waveform[: stop - first] = np.frombuffer(pcm, "<i2")
        waveform /= _INT16_FULL_SCALE
        return waveform

    def read_frames(self, times: NDArray[np.float64], short_side: int) -> UInt8Array:
        """Returns the RGB frames (T, 3, H, W) that are on display at the rising `times` (T,), in seconds."""
        height, width = self.get_frame_shape(short_side)
        out = np.empty((len(times), 3, height, width), np.uint8)
        self.read_frames_into(times, out)
        return out

    def read_frames_into(self, times: NDArray[np.float64], out: UInt8Array) -> None:
        """Does what `read_frames` does, but scales the frames to fit `out` (T, 3, H, W) and writes there."""
        # FFmpeg keeps its scan tables while the frame size stays, and would garble a lossless picture with
        # those of a compressed one.
        kind = "lossless" if self.header.is_sampled else "compressed"
        if not hasattr(_thread_state, kind):
            setattr(_thread_state, kind, PacketDecoder())
        decoder: PacketDecoder = getattr(_thread_state, kind)
        # The margin keeps rounded timestamps, and 29.97 against 30 fps, from selecting the previous frame.
        frame_indices = np.searchsorted(self.timestamps, times + MIN_FRAME_INTERVAL / 2, side="right") - 1
        offsets = self._packet_offsets
        last_decoded = -1
        try:
            for slot, wanted in enumerate(frame_indices.clip(0).tolist()):
                if wanted == last_decoded:
                    out[slot] = out[slot - 1]
                    continue
                keyframe = wanted - wanted % self.header.keyframe_interval
                first = last_decoded + 1 if keyframe <= last_decoded < wanted else keyframe
                for index in range(first, wanted + 1):
                    packet = self._bytes[offsets[index] : offsets[index + 1]]
                    decoder.decode(packet, out[slot] if index == wanted else None)
                last_decoded = wanted
        except UnreadableVideoError as error:
            delattr(_thread_state, kind)
            raise DamagedEntryError(self._entry) from error
