"""Keeps a training set's decoded frames on the GPU, so that a batch needs no upload of pixels."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vclcli.core.transfer import to_device
from vclcli.data.loading.clips import ClipReader
from vclcli.data.loading.sampling import FloatArray, IntArray


class ResidentClips(NamedTuple):
    """N clips of T frames that are on the device already. It can stand for `RawClips`.

    Attributes:
        frames: The frames of the whole set, as uint8 RGB (F, H, 3, W).
        frame_indices: The frames of each clip (N, T).
        shapes: The height and width of each clip before padding (N, 2).
        audio: The waveform round the middle of each clip (N, num_samples), if the reader reads audio.
    """

    frames: Tensor
    frame_indices: Tensor
    shapes: IntArray
    audio: Tensor | None = None

    @property
    def longer_side(self) -> int:
        """The longer side of the padded frames, in pixels."""
        return max(self.frames.shape[1], self.frames.shape[3])

    @property
    def pixels(self) -> Tensor:
        """The clips as uint8 RGB (N, H, 3, T, W). `frame_indices` must be on the device of the frames."""
        gathered = self.frames.index_select(0, self.frame_indices.flatten())
        return torch.unflatten(gathered, 0, self.frame_indices.shape).permute(0, 2, 3, 1, 4)


class ResidentFrames:
    """The frames of a reader's samples in one tensor on a device, padded to the largest height and width.

    Making one reads each sample's header, and takes no room. A sample is decoded when it is first read.
    """

    def __init__(self, reader: ClipReader, device: torch.device) -> None:
        self._reader = reader
        self._device = device
        self._shapes = np.array([reader.get_shape(index) for index in range(len(reader.samples))])
        self._lengths = reader.sample_lengths.clip(min=reader.num_frames)
        self._first_frames = self._lengths.cumsum() - self._lengths
        self._is_loaded = np.zeros(len(self._lengths), bool)
        height, width = self._shapes.max(axis=0).tolist()
        self._shape = torch.Size([int(self._lengths.sum()), height, 3, width])
        self._frames: Tensor | None = None

    @property
    def num_bytes(self) -> int:
        """The room that the frames take on the device."""
        return self._shape.numel()

    def read(
        self, sample_indices: IntArray, starts: IntArray, speeds: FloatArray | None = None
    ) -> ResidentClips:
        """Does what `ClipReader.read` does, but leaves the gathering of the pixels to the device."""
        if self._frames is None:
            self._frames = torch.empty(self._shape, dtype=torch.uint8, device=self._device)
        missing = np.unique(sample_indices[~self._is_loaded[sample_indices]]).tolist()
        for index, frames in zip(missing, self._reader.decode_samples(missing), strict=True):
            height, _, length, width = frames.shape
            place = self._frames.narrow(0, int(self._first_frames[index]), length)
            uploaded = to_device(torch.from_numpy(frames), self._device)
            place[:, :height, :, :width] = uploaded.permute(2, 0, 1, 3)
            self._is_loaded[index] = True

        last_positions = self._lengths[sample_indices, None] - 1
        positions = self._reader.compute_positions(starts, speeds).clip(max=last_positions)
        return ResidentClips(
            frames=self._frames,
            frame_indices=torch.from_numpy(self._first_frames[sample_indices, None] + positions),
            shapes=self._shapes[sample_indices],
            audio=self._reader.read_audio(sample_indices, starts),
        )
