"""Cuts uint8 clips out of samples, decoding them each time or keeping their frames in memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vclcli.data.loading.sampling import FloatArray, IntArray
from vclcli.data.store.reader import StoredVideo
from vclcli.data.store.samples import Sample, Samples
from vclcli.media.packets import UInt8Array
from vclcli.support.machine import available_cpu_count
from vclcli.support.threads import map_in_threads

_MIN_LAST_FRAME_FRACTION = 0.25  # A sample's last frame counts if more than this much of it lies inside.
_NUM_PROBED_SAMPLES = 32


class RawClips(NamedTuple):
    """N decoded clips that are not yet augmented. Smaller ones are padded with zeros, below and to the right.

    Attributes:
        pixels: uint8 RGB of shape (N, H, 3, T, W). With the rows first and the columns last, resampling
            takes one matrix product for each axis.
        shapes: The height and width of each clip before padding (N, 2).
        audio: The waveform round the middle of each clip (N, num_samples), if the reader reads audio.
    """

    pixels: Tensor
    shapes: IntArray
    audio: Tensor | None = None

    @property
    def longer_side(self) -> int:
        """The longer side of the padded frames, in pixels."""
        return max(self.pixels.shape[1], self.pixels.shape[4])


def _allocate_bytes(count: int) -> Tensor:
    return torch.empty(count, dtype=torch.uint8)


class ClipReader:
    """Reads clips from samples, each of which it sees as frames `1 / fps` apart, whatever the source's rate.

    A sample that is shorter than a clip repeats its last frame.

    Args:
        samples: The samples, which are afterwards named by their indices.
        frames: The number of frames in a clip.
        fps: The frame rate at which samples are read, in frames per second.
        short_side: The short side that frames are scaled to, in pixels.

    Attributes:
        sample_lengths: The number of frames in each sample (num_samples,).
        num_starts: The number of frames of each sample at which a clip can start (num_samples,).
        audio_seconds: The length of the audio to read round the middle of each clip. With 0, none is read.
    """

    def __init__(self, samples: Sequence[Sample], frames: int, fps: float, short_side: int) -> None:
        self.samples = Samples.from_rows(samples)
        self.num_frames = frames
        self.fps = fps
        self.short_side = short_side
        seconds = self.samples.ends - self.samples.starts
        lengths = np.ceil(seconds * fps - _MIN_LAST_FRAME_FRACTION)
        self.sample_lengths: IntArray = lengths.clip(1).astype(np.int64)
        self.num_starts: IntArray = (self.sample_lengths - frames + 1).clip(1)
        self.audio_seconds = 0.0
        self._cache: dict[int, UInt8Array] | None = None  # It maps a sample's index to frames (H, 3, T, W).

    def estimate_frame_bytes(self) -> int:
        """Returns the size in bytes of the largest decoded frame among a few evenly spread samples."""
        stride = math.ceil(len(self.samples) / _NUM_PROBED_SAMPLES)
        shapes = [self.get_shape(index) for index in range(0, len(self.samples), stride)]
        return max(3 * height * width for height, width in shapes)

    def estimate_decoded_bytes(self) -> int:
        """Returns roughly how many bytes `keep_in_memory` needs once every sample has been read."""
        return int(self.sample_lengths.clip(self.num_frames).sum()) * self.estimate_frame_bytes()

    @property
    def in_memory(self) -> bool:
        """Whether decoded frames are kept in memory."""
        return self._cache is not None

    def keep_in_memory(self, cache: dict[int, UInt8Array] | None = None) -> None:
        """Makes the reader decode the whole of a sample when it is first read, and keep the frames.

        Args:
            cache: Where to keep them. It may hold those of an earlier reader with the same arguments.
        """
        self._cache = {} if cache is None else cache

    def read(
        self,
        sample_indices: IntArray,
        starts: IntArray,
        speeds: FloatArray | None = None,
        allocate: Callable[[int], Tensor] = _allocate_bytes,
    ) -> RawClips:
        """Reads N clips.

        Args:
            sample_indices: The sample that each clip is cut from (N,).
            starts: The first frame of each clip within its sample (N,).
            speeds: The playback speed of each clip (N,), or None for normal speed.
            allocate: A function that returns a flat uint8 tensor of a given length, to hold the pixels.
        """
        indices: list[int] = sample_indices.tolist()
        self._cache_samples(indices)
        shape_by_index = {index: self.get_shape(index) for index in set(indices)}
        shapes = np.array([shape_by_index[index] for index in indices])
        max_height, max_width = shapes.max(axis=0)
        batch_shape = (len(indices), max_height, 3, self.num_frames, max_width)
        pixels = allocate(math.prod(batch_shape)).view(batch_shape)
        if (shapes != (max_height, max_width)).any():
            pixels.zero_()
        clips = [
            padded[:height, :, :, :width]
            for padded, (height, width) in zip(pixels.numpy(), shapes, strict=True)
        ]

        if speeds is None:
            rows_by_sample_and_start = np.lexsort((starts, sample_indices)).tolist()
            for index, rows in groupby(rows_by_sample_and_start, key=lambda row: indices[row]):
                self._fill_clips(index, [(starts[row], clips[row]) for row in rows])
        else:
            all_positions = self.compute_positions(starts, speeds)
            for index, positions, clip in zip(indices, all_positions, clips, strict=True):
                self._fill_frames(index, positions, clip)
        return RawClips(pixels, shapes, self.read_audio(sample_indices, starts))

    def compute_positions(self, starts: IntArray, speeds: FloatArray | None) -> IntArray:
        """Returns the frames (N, T) of clips within their samples. They may run past a sample's end."""
        offsets = np.arange(self.num_frames)
        if speeds is None:
            return starts[:, None] + offsets
        positions: IntArray = starts[:, None] + (speeds[:, None] * offsets).round().astype(np.int64)
        return positions

    def read_audio(self, sample_indices: IntArray, starts: IntArray) -> Tensor | None:
        """Returns the waveform round the middle of each clip (N, num_samples), if the reader reads audio."""
        if not self.audio_seconds:
            return None
        clips = zip(sample_indices.tolist(), starts.tolist(), strict=True)
        return torch.from_numpy(np.stack([self._read_waveform(index, start) for index, start in clips]))

    def decode_samples(self, indices: Sequence[int]) -> Iterator[UInt8Array]:
        """Yields all the frames (H, 3, T, W) of each of these samples, which are decoded on every core."""
        return map_in_threads(self._decode_sample, indices, available_cpu_count())

    def get_shape(self, index: int) -> tuple[int, int]:
        """Returns the height and width of a sample's frames."""
        if self._cache and index in self._cache:
            height, _, _, width = self._cache[index].shape
            return height, width
        with StoredVideo(self.samples[index].entry) as video:
            return video.get_frame_shape(self.short_side)

    def _cache_samples(self, indices: list[int]) -> None:
        if self._cache is None:
            return
        missing = list(set(indices) - self._cache.keys())
        self._cache.update(zip(missing, self.decode_samples(missing), strict=True))

    def _read_waveform(self, index: int, start: int) -> NDArray[np.float32]:
        sample = self.samples[index]
        middle = sample.start + (start + self.num_frames / 2) / self.fps
        with StoredVideo(sample.entry) as video:
            return video.read_audio(middle, self.audio_seconds, sample.start, sample.end)

    def _fill_clips(self, index: int, clips: list[tuple[int, UInt8Array]]) -> None:
        """Fills the clips of one sample, each a start and an array (H, 3, T, W), sorted by start.

        Frames that two clips share are decoded once.
        """
        if self._cache is not None:
            for start, out in clips:
                out[:] = self._cache[index][:, :, start : start + self.num_frames]
            return
        self._decode_from(index, *clips[0])
        for (previous_start, previous), (start, out) in pairwise(clips):
            overlap = max(0, previous_start + self.num_frames - start)
            out[:, :, :overlap] = previous[:, :, start - previous_start :]
            self._decode_from(index, start + overlap, out[:, :, overlap:])

    def _fill_frames(self, index: int, positions: IntArray, out: UInt8Array) -> None:
        if self._cache is None:
            self._decode_at(index, positions, out)
        else:
            out[:] = self._cache[index].take(positions, axis=2, mode="clip")

    def _decode_sample(self, index: int) -> UInt8Array:
        height, width = self.get_shape(index)
        out = np.empty((height, 3, max(self.num_frames, self.sample_lengths[index]), width), np.uint8)
        self._decode_from(index, 0, out)
        return out

    def _decode_from(self, index: int, start: int, out: UInt8Array) -> None:
        self._decode_at(index, np.arange(start, start + out.shape[2]), out)

    def _decode_at(self, index: int, positions: IntArray, out: UInt8Array) -> None:
        """Fills `out` (H, 3, T, W) with a sample's frames at the rising `positions` (T,)."""
        sample = self.samples[index]
        positions = positions.clip(max=self.sample_lengths[index] - 1)
        with StoredVideo(sample.entry) as video:
            video.read_frames_into(sample.start + positions / self.fps, out.transpose(2, 1, 0, 3))
