"""The training data path: samples to augmented batches on the device."""

import itertools
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vclcli.data.augment.apply import augment
from vclcli.data.augment.draw import AugmentSettings, draw
from vclcli.data.clips import ClipReader
from vclcli.data.loader import Request, load
from vclcli.data.sampling import ClipSampler, batch_at


class Batch(NamedTuple):
    clips: Tensor  # RGB in [0, 1] (B, clips of each sample, 3, T, size, size)
    samples: Tensor  # (B,): their numbers among the training samples


@dataclass(frozen=True)
class TrainingBatches:
    """The batch of a step depends only on the seed: not on workers, memory or earlier steps."""

    reader: ClipReader
    sampler: ClipSampler
    augmentation: AugmentSettings
    size: int
    batch_size: int
    seed: int
    workers: int

    def starting_at(self, step: int, device: torch.device, dtype: torch.dtype) -> Generator[Batch]:
        with closing(
            load(self.reader, self._requests(step), self.workers, pin=device.type == "cuda")
        ) as loaded:
            for request, raw in loaded:
                drawn = draw(
                    self.augmentation, raw.shapes, np.random.default_rng([self.seed, 2, request.step])
                )
                clips = augment(raw.pixels.to(device, non_blocking=True), drawn, self.size, dtype)
                samples = torch.from_numpy(request.samples).view(self.batch_size, -1)[:, 0]
                yield Batch(clips.unflatten(0, (self.batch_size, -1)), samples.to(device, non_blocking=True))

    def _requests(self, first: int) -> Iterator[Request]:
        for step in itertools.count(first):
            samples = batch_at(step, len(self.reader.samples), self.batch_size, self.seed)
            starts = self.sampler(self.reader.choices[samples], np.random.default_rng([self.seed, 1, step]))
            yield Request(step, samples.repeat(starts.shape[1]), starts.ravel())
