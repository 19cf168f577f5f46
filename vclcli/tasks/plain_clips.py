"""Clips as they are shown at test time: evenly spread, cut square, and not augmented."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vclcli.core.views import View
from vclcli.data.augment.draw import square_crop
from vclcli.data.batches import for_streams
from vclcli.data.clips import ClipReader, RawClips
from vclcli.data.loader import Request, load, worker_count
from vclcli.data.samples import Sample
from vclcli.data.sampling import Integers, evenly_spread
from vclcli.support import team
from vclcli.support.report import progress
from vclcli.training.feed import clip_readers, stream_for
from vclcli.training.recipe import RunSettings

OUT_OF_MEMORY = "Free some, or give --device cpu."
_CPU_PIXELS_AT_ONCE = 1_500_000
_GPU_PIXELS_AT_ONCE = 12_000_000
_FEW_SAMPLES = 32  # are read sooner than workers start

Raws = dict[bool, RawClips]  # by whether they hold flow


class Crop(NamedTuple):
    place: float = 0.5  # along the longer side, from 0 to 1
    mirrored: bool = False


CENTRE = Crop()


class PlainClips:
    def __init__(self, settings: RunSettings, views: Sequence[View], device: torch.device) -> None:
        self._settings, self._device = settings, device
        self.streams = tuple(stream_for(settings, view) for view in views)
        pixels = _CPU_PIXELS_AT_ONCE if device.type == "cpu" else _GPU_PIXELS_AT_ONCE
        self.at_once = max(1, pixels // (settings.frames * settings.size**2))

    def readers(self, samples: Sequence[Sample]) -> dict[bool, ClipReader]:
        return clip_readers(self._settings, samples, self.streams)

    def read(self, samples: Sequence[Sample], most: int, title: str) -> Generator[tuple[Integers, Raws]]:
        """Batches of up to `most` clips a sample, each with its samples' numbers (N,)."""
        readers = self.readers(samples)
        first = next(iter(readers.values()))
        clips = len(readers) * self.at_once * team.on_this_machine()
        workers = worker_count(first, clips, None) * (len(samples) > _FEW_SAMPLES)
        with ExitStack() as stack:
            loaders = [
                stack.enter_context(closing(load(reader, self._requests(first, most), workers)))
                for reader in readers.values()
            ]
            show = stack.enter_context(progress(title))
            for loaded in zip(*loaders, strict=True):
                numbers = loaded[0][0].samples
                yield numbers, {flow: raw for flow, (_, raw) in zip(readers, loaded, strict=True)}
                done = int(numbers[-1]) + 1
                show(done / len(samples), f"{done:,} of {len(samples):,} samples")

    def cropped(self, raws: Raws, crop: Crop = CENTRE) -> list[Tensor]:
        """For each view (N, 3, T, size, size)."""
        drawn = square_crop(next(iter(raws.values())).shapes, *crop)
        return for_streams(raws, self.streams, drawn, self._settings.size, self._device)

    def _requests(self, reader: ClipReader, most: int) -> Iterator[Request]:
        clips = (
            (number, start)
            for number, choices in enumerate(reader.choices)
            for start in evenly_spread(choices, most)
        )
        while batch := list(islice(clips, self.at_once)):
            yield Request(0, *np.array(batch).T)
