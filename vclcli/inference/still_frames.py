"""Finds the frames that repeat an earlier one, so that an image model need not encode them."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from vclcli.data.loading.clips import RawClips
from vclcli.data.loading.inputs import RawClipsByKind
from vclcli.data.loading.sampling import IntArray
from vclcli.data.store.samples import Sample

_CELLS_PER_SIDE = 32
# A cell has changed if a channel's mean has moved by this share of the picture's range of levels. That is
# above the noise of sensors and codecs, and it shrinks with the light, so that dark footage counts alike.
_MIN_CELL_CHANGE = 0.06
_MIN_LEVEL_RANGE = 64  # In a flat picture, the range is only that of the noise.


class StillFrames:
    """Follows a stream of single frames, and compares each with the last one that was found to be new.

    A frame is new if any cell has changed. Only within a segment of a long video, and while things keep
    moving, can a small change wait for the first frame of the next segment.

    Args:
        min_change: The share of a frame's cells that must then change for a segment to get a second vector.
            The third adds less to its mean, so it takes twice as much, and so on.
        samples: The samples that the frames are of. No frame repeats one of another video.
    """

    def __init__(self, min_change: float, samples: Sequence[Sample]) -> None:
        self._min_change = min_change
        self._samples = samples
        self._last_sample = -1
        self._num_distinct = 0  # It counts the different vectors that the last sample has so far.
        self._was_moving = False
        self._reference = torch.empty(0)
        self._last_vectors: list[Tensor] = []

    def encode(
        self, sample_indices: IntArray, raw: RawClips, encode: Callable[[RawClipsByKind], list[Tensor]]
    ) -> list[Tensor]:
        """Returns what `encode` would for the next N frames, but gives it only the new ones.

        Args:
            sample_indices: The sample of each frame (N,).
            raw: The frames, on the CPU.
            encode: Returns the vectors (M, D) of M frames, for each of some encoders.
        """
        is_new = self._find_new(sample_indices, raw)
        known = self._last_vectors
        if is_new.any():
            new = encode({"rgb": RawClips(raw.pixels[torch.from_numpy(is_new)], raw.shapes[is_new])})
            known = [torch.cat(pair) for pair in zip(known or [rows[:1] for rows in new], new, strict=True)]
        self._last_vectors = [rows[-1:] for rows in known]
        # Row 0 is the vector that the batch before this one ended with.
        return [rows[torch.from_numpy(is_new.cumsum())] for rows in known]

    def _find_new(self, sample_indices: IntArray, raw: RawClips) -> NDArray[np.bool_]:
        is_new = []
        for sample, pixels, (height, width) in zip(
            sample_indices.tolist(), raw.pixels, raw.shapes, strict=True
        ):
            frame = pixels[:height, :, 0, :width].transpose(0, 1)
            is_new.append(self._take_frame(sample, adaptive_avg_pool2d(frame.float(), _CELLS_PER_SIDE)))
        return np.array(is_new)

    def _take_frame(self, sample: int, cells: Tensor) -> bool:
        """Returns whether the next frame is new, given its sample's index and its cells (3, h, w)."""
        is_first = sample != self._last_sample
        if is_first and not self._is_continued(sample - 1):
            is_new, self._was_moving = True, False
        else:
            change = self._measure_change(cells)
            can_wait = not is_first and self._was_moving and self._is_continued(sample)
            is_new = change >= self._min_change * self._num_distinct if can_wait else change > 0
            self._was_moving = change > 0
        self._last_sample = sample
        self._num_distinct = 1 if is_first else self._num_distinct + is_new
        if is_new:
            self._reference = cells
        return is_new

    def _is_continued(self, index: int) -> bool:
        """Returns whether the sample after this one is the next segment of the same video."""
        if not 0 <= index < len(self._samples) - 1:
            return False
        first, second = self._samples[index], self._samples[index + 1]
        return (first.video_index, first.entry, first.end) == (second.video_index, second.entry, second.start)

    def _measure_change(self, cells: Tensor) -> float:
        """Returns the share of the cells (3, h, w) that differ from those of the last new frame."""
        level_range = max(_MIN_LEVEL_RANGE, float(self._reference.max() - self._reference.min()))
        differences = (cells - self._reference).abs().amax(dim=0)
        return float((differences > _MIN_CELL_CHANGE * level_range).float().mean())
