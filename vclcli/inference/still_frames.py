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
_MIN_LEVEL_RANGE = 32  # In a flat picture, the range is only that of the noise.


class StillFrames:
    """Follows a stream of single frames, and compares each with the last one that was found to be new.

    A sample's first frame is new if any cell has changed at all, so that nothing small goes unseen for long.
    Each further one adds less to the sample's mean, and so must differ more.

    Args:
        min_change: The share of a frame's cells that must change for a sample to get a second new frame.
            The third takes twice as much, and so on.
        samples: The samples that the frames are of. No frame repeats one of another video.
    """

    def __init__(self, min_change: float, samples: Sequence[Sample]) -> None:
        self._min_change = min_change
        self._samples = samples
        self._last_sample = -1
        self._num_distinct = 0  # It counts the different vectors that the last sample has so far.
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
        is_new = np.ones(len(sample_indices), bool)
        for row, (sample, (height, width)) in enumerate(
            zip(sample_indices.tolist(), raw.shapes, strict=True)
        ):
            frame = raw.pixels[row, :height, :, 0, :width].transpose(0, 1)
            cells = adaptive_avg_pool2d(frame.float(), _CELLS_PER_SIDE)
            if self._last_sample == sample:
                is_new[row] = self._measure_change(cells) >= self._min_change * self._num_distinct
                self._num_distinct += int(is_new[row])
            else:
                is_new[row] = not self._continues_last_sample(sample) or self._measure_change(cells) > 0
                self._num_distinct = 1
            self._last_sample = sample
            if is_new[row]:
                self._reference = cells
        return is_new

    def _continues_last_sample(self, index: int) -> bool:
        if self._last_sample < 0:
            return False
        last, sample = self._samples[self._last_sample], self._samples[index]
        return (last.video_index, last.entry, last.end) == (sample.video_index, sample.entry, sample.start)

    def _measure_change(self, cells: Tensor) -> float:
        """Returns the share of the cells (3, h, w) that differ from those of the last new frame."""
        level_range = max(_MIN_LEVEL_RANGE, float(self._reference.max() - self._reference.min()))
        differences = (cells - self._reference).abs().amax(dim=0)
        return float((differences > _MIN_CELL_CHANGE * level_range).float().mean())
