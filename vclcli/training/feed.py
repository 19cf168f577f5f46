"""Fits a recipe's batches to the data and the machine."""

from collections.abc import Generator, Sequence
from typing import Protocol

import torch

from vclcli.core.sharing import Share
from vclcli.core.views import View
from vclcli.data.batches import Batch, Stream, TrainingBatches
from vclcli.data.clips import ClipReader
from vclcli.data.loader import worker_count
from vclcli.data.motion.flow import flow_samples
from vclcli.data.samplers import Sampler
from vclcli.data.samples import Sample
from vclcli.support import team
from vclcli.support.errors import require
from vclcli.support.report import log
from vclcli.training.device import share_of
from vclcli.training.recipe import Recipe, RunSettings

_CPU = torch.device("cpu")


class Feed(Protocol):
    @property
    def share(self) -> Share: ...

    def starting_at(self, first: int, device: torch.device, dtype: torch.dtype) -> Generator[Batch]:
        """The batches from this step on, without end."""


def stream_for(settings: RunSettings, view: View) -> Stream:
    return Stream(view.reads_flow, settings.frames + view.extra_frames)


def clip_readers(
    settings: RunSettings, samples: Sequence[Sample], streams: Sequence[Stream]
) -> dict[bool, ClipReader]:
    """By whether they read flow. Streams of one kind share a reader."""
    frames, fps, side = max(stream.frames for stream in streams), settings.fps, settings.short_side
    return {
        flow: ClipReader(flow_samples(samples, fps, side) if flow else samples, frames, fps, side)
        for flow in dict.fromkeys(stream.flow for stream in streams)
    }


def training_batches(
    recipe: Recipe,
    samples: Sequence[Sample],
    sampler: Sampler,
    views: list[View],
    device: torch.device = _CPU,
) -> TrainingBatches:
    settings = recipe.run
    streams = [stream_for(settings, view) for view in views]
    readers = clip_readers(settings, samples, streams)
    first = readers[streams[0].flow]
    require(
        not (sampler.sound_seconds and streams[0].flow),
        "Stored flow has no sound. Set view to rgb or difference.",
    )
    first.sound_seconds = sampler.sound_seconds
    usable = sampler.bind(first)
    batch_size = min(settings.batch_size, len(usable))
    if batch_size < settings.batch_size:
        log.info(
            "With %d training samples, a batch holds %d, not %d.", batch_size, batch_size, settings.batch_size
        )
    share = share_of(batch_size, device)
    decoded_gb = len(readers) * first.decoded_bytes() * team.on_this_machine() / 1e9
    if decoded_gb <= settings.memory_gb:
        for reader in readers.values():
            reader.keep_in_memory()
        workers = 0
        log.info("The frames take %.2f GB, and are held in memory.", decoded_gb)
    else:
        # All of a machine's processes draw on one shared memory.
        clips = sampler.clips * -(-batch_size // share.ranks) * team.on_this_machine()
        workers = worker_count(first, len(readers) * clips, settings.workers)
        log.info("The frames would take %.2f GB, and stream from disk (workers: %d).", decoded_gb, workers)
    return TrainingBatches(
        readers,
        streams,
        sampler,
        usable,
        recipe.augmentation,
        settings.size,
        batch_size,
        settings.seed,
        workers,
        share,
    )
