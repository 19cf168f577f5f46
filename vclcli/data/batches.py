"""The training data path: samples to augmented batches on the device."""

import itertools
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vclcli.core.sharing import Share
from vclcli.core.transfer import sent
from vclcli.data.augment.apply import augment
from vclcli.data.augment.draw import AugmentSettings, Draw, draw, draw_in_boxes, on_device
from vclcli.data.clips import ClipReader, RawClips
from vclcli.data.loader import Request, load
from vclcli.data.loudness import audible
from vclcli.data.samplers.base import Picks, Sampler
from vclcli.data.sampling import Integers, batch_at


class Sounds(NamedTuple):
    """Of the K clips in which something is heard."""

    waves: Tensor  # (K, samples)
    rows: Tensor  # (K,): their places in the batch


class Texts(NamedTuple):
    sentences: list[str]
    rows: Tensor  # each one's place in the batch


@dataclass(frozen=True)
class Batch:
    """B samples, of V clips each. With several processes, the clips are of this one's `share` alone."""

    clips: Tensor  # in [0, 1] (B, V, 3, T, size, size), as the encoder takes them
    samples: Tensor  # (B,): their numbers among the training samples
    seconds: Tensor  # (B, V): when each clip begins in its sample
    second_clips: Tensor | None = None
    sounds: Sounds | None = None
    texts: Texts | None = None
    share: Share = field(default_factory=Share)

    @property
    def shape(self) -> torch.Size:
        """(B, V)."""
        return self.seconds.shape

    @property
    def flat_clips(self) -> Tensor:
        """(B x V, 3, T, size, size), sample by sample."""
        return self.clips.flatten(0, 1)

    @property
    def flat_samples(self) -> Tensor:
        """(B x V,): the sample of each of `flat_clips`."""
        return self.samples.repeat_interleave(self.clips.shape[1])

    def second(self) -> "Batch":
        """The same clips and crops, as a method's second view takes them."""
        assert self.second_clips is not None, "the method's views() must name a second one"
        return Batch(self.second_clips, self.samples, self.seconds, share=self.share)


class Stream(NamedTuple):
    """What one view needs."""

    flow: bool
    frames: int


@dataclass(frozen=True, eq=False)
class TrainingBatches:
    """The batch of a step depends only on the seed: not on processes, workers, memory or earlier steps."""

    readers: dict[bool, ClipReader]  # by whether they read flow
    streams: Sequence[Stream]
    sampler: Sampler
    usable: Integers
    augmentation: AugmentSettings
    size: int
    batch_size: int
    seed: int
    workers: int
    share: Share

    @property
    def in_memory(self) -> bool:
        return self.sampler.reader.in_memory

    def starting_at(self, first: int, device: torch.device, dtype: torch.dtype) -> Generator[Batch]:
        picks_at = lru_cache(maxsize=1024)(self.picks)  # the loaders ask ahead

        def request(step: int) -> Request:
            picks, own = picks_at(step), self.share.rows(self.batch_size)
            speeds = None if picks.speeds is None else picks.speeds[own].ravel()
            return Request(step, picks.samples[own].ravel(), picks.starts[own].ravel(), speeds)

        with ExitStack() as stack:
            loaders = {
                flow: stack.enter_context(
                    closing(
                        load(
                            reader,
                            map(request, itertools.count(first)),
                            self.workers,
                            pin=device.type == "cuda",
                        )
                    )
                )
                for flow, reader in self.readers.items()
            }
            for step in itertools.count(first):
                raws = {flow: next(loader)[1] for flow, loader in loaders.items()}
                yield self._batch(step, picks_at(step), raws, device, dtype)

    def picks(self, step: int) -> Picks:
        samples = self.usable[batch_at(step, len(self.usable), self.batch_size, self.seed)]
        return self.sampler.pick(samples, np.random.default_rng([self.seed, 1, step]))

    def _batch(
        self, step: int, picks: Picks, raws: dict[bool, RawClips], device: torch.device, dtype: torch.dtype
    ) -> Batch:
        first = next(iter(raws.values()))
        own = self.share.rows(picks.starts.size)
        shapes = np.ones((picks.starts.size, 2), np.int64)
        shapes[own] = first.shapes
        drawn = self._draw(step, picks, shapes).part(own)
        shown = for_streams(raws, self.streams, drawn, self.size, device, dtype)
        clips = [each.unflatten(0, (-1, self.sampler.clips)) for each in shown]
        return Batch(
            clips[0],
            sent(torch.from_numpy(picks.samples[:, 0].copy()), device),
            on_device(picks.starts / self.sampler.reader.fps, device),
            clips[1] if len(clips) > 1 else None,
            _sounds(first.sound, self.share, device),
            _texts(picks, device),
            self.share,
        )

    def _draw(self, step: int, picks: Picks, shapes: Integers) -> Draw:
        rng = np.random.default_rng([self.seed, 2, step])
        if picks.boxes is not None:
            return draw_in_boxes(self.augmentation, shapes, picks.boxes.reshape(-1, 3), rng)
        drawn = draw(self.augmentation, shapes, rng)
        return drawn.sharing_crops(self.sampler.clips) if self.sampler.same_crop else drawn


def _sounds(waves: Tensor | None, share: Share, device: torch.device) -> Sounds | None:
    if waves is None:
        return None
    waves = replace(share, group=None).gathered(waves)  # between hosts, which must know what is audible
    rows = torch.from_numpy(np.flatnonzero(audible(waves.numpy())))
    return Sounds(*(sent(each, device) for each in (waves[rows], rows)))


def _texts(picks: Picks, device: torch.device) -> Texts | None:
    if picks.texts is None:
        return None
    rows = torch.tensor([row for row, bag in enumerate(picks.texts) for _ in bag], dtype=torch.long)
    return Texts([text for bag in picks.texts for text in bag], sent(rows, device))


def for_streams(
    raws: dict[bool, RawClips],
    streams: Sequence[Stream],
    drawn: Draw,
    size: int,
    device: torch.device,
    dtype: torch.dtype = torch.float32,
) -> list[Tensor]:
    """Clips (N, 3, T, size, size) for each stream. `raws` are keyed by whether they hold flow."""
    augmented = {
        flow: (_augment_flow if flow else augment)(sent(raw.pixels, device), drawn, size, dtype)
        for flow, raw in raws.items()
    }
    return [augmented[flow][:, :, :frames] for flow, frames in streams]


def _augment_flow(pixels: Tensor, drawn: Draw, size: int, dtype: torch.dtype) -> Tensor:
    """Flow has no colours to change, and in a mirror it points the other way."""
    clips = augment(pixels, drawn.geometry_only(), size, dtype)
    across = clips[:, 0]
    across.sub_(0.5).mul_(on_device(1 - 2 * drawn.flip, clips.device).view(-1, 1, 1, 1)).add_(0.5)
    return clips
