"""Builds the training loader that suits a recipe, its data and the machine."""

from collections.abc import Generator, Sequence
from typing import Protocol

import torch

from vclcli.core.sharding import BatchShard
from vclcli.core.views import View
from vclcli.data.loading.batches import Batch, TrainLoader
from vclcli.data.loading.clips import ClipReader
from vclcli.data.loading.inputs import InputKind, InputSpec
from vclcli.data.loading.loader import choose_num_workers
from vclcli.data.loading.resident import ResidentFrames
from vclcli.data.loading.samplers import Sampler
from vclcli.data.store.derived.flow import build_flow_samples
from vclcli.data.store.samples import Sample
from vclcli.media.packets import UInt8Array
from vclcli.support import distributed
from vclcli.support.errors import require
from vclcli.support.reporting import log
from vclcli.training.device import build_batch_shard
from vclcli.training.memory import compute_frame_budget, count_local_clips
from vclcli.training.recipes.run_settings import RunSettings
from vclcli.training.recipes.schema import Recipe

_CPU = torch.device("cpu")

# This holds the frames that one run has decoded, for the next. A key says which samples were read, and how.
FrameCaches = dict[tuple[object, ...], dict[int, UInt8Array]]


class BatchSource(Protocol):
    """What the training loop needs of its data. `TrainLoader` is the usual one."""

    @property
    def shard(self) -> BatchShard:
        """The part of each batch that this rank holds."""

    def iter_from(self, first: int, device: torch.device, dtype: torch.dtype) -> Generator[Batch]:
        """Yields the batches from the step `first` on, without end."""


def build_input_spec(settings: RunSettings, view: View) -> InputSpec:
    """Returns what the loader must supply for a view."""
    kind: InputKind = "flow" if view.reads_flow else "rgb"
    return InputSpec(kind, settings.frames + view.extra_frames)


def build_clip_readers(
    settings: RunSettings, samples: Sequence[Sample], specs: Sequence[InputSpec]
) -> dict[InputKind, ClipReader]:
    """Builds one reader for each kind of input, in the order of `specs`, and computes any missing flow.

    Every reader reads clips of the greatest length that a spec asks for, so that all have the same starts.
    """
    num_frames = max(spec.num_frames for spec in specs)
    readers = {}
    for kind in dict.fromkeys(spec.kind for spec in specs):
        source = build_flow_samples(samples, settings.fps, settings.short_side) if kind == "flow" else samples
        readers[kind] = ClipReader(source, num_frames, settings.fps, settings.short_side)
    return readers


def build_train_loader(
    recipe: Recipe,
    samples: Sequence[Sample],
    sampler: Sampler,
    views: list[View],
    device: torch.device = _CPU,
    step_bytes: int = 0,
    frame_caches: FrameCaches | None = None,
) -> TrainLoader:
    """Builds the loader of a run, and binds the sampler to its samples.

    The batch size is lowered to fit a small set. The decoded frames are kept on the GPU if they fit there
    beside a step of `step_bytes`, or else in main memory. Otherwise worker processes decode them. Frames
    in main memory are taken from `frame_caches`, and left there.
    """
    settings = recipe.run
    specs = [build_input_spec(settings, view) for view in views]
    readers = build_clip_readers(settings, samples, specs)
    if sampler.audio_seconds:
        require(specs[0].kind == "rgb", "Stored flow has no audio. Set view to rgb or difference.")
    main_reader = readers[specs[0].kind]
    main_reader.audio_seconds = sampler.audio_seconds
    usable = sampler.bind(main_reader)

    batch_size = min(settings.batch_size, len(usable))
    if batch_size < settings.batch_size:
        log.info(
            "With %d training samples, a batch holds %d, not %d.", batch_size, batch_size, settings.batch_size
        )
    shard = build_batch_shard(batch_size, device)

    # Every rank of a machine has readers of its own, and all of them draw on the same memory.
    num_readers = len(readers) * distributed.local_world_size()
    decoded_gb = num_readers * main_reader.estimate_decoded_bytes() / 1e9
    caches = _select_caches(frame_caches, readers)
    cached_bytes = sum(frames.nbytes for cache in caches.values() for frames in cache.values())
    budget = compute_frame_budget(settings.memory_gb, step_bytes, device)
    resident = _fit_on_gpu(readers, device, budget.on_gpu)
    num_workers = 0
    if resident:
        resident_gb = sum(frames.num_bytes for frames in resident.values()) / 1e9
        log.info("The decoded frames take %.2f GB, and are held on the GPU.", resident_gb)
    elif decoded_gb * 1e9 - cached_bytes <= budget.on_host:
        for kind, reader in readers.items():
            reader.keep_in_memory(caches.get(kind))
        log.info("The decoded frames take %.2f GB, and are held in memory.", decoded_gb)
    else:
        clips_per_rank = count_local_clips(sampler, batch_size)
        num_workers = choose_num_workers(main_reader, num_readers * clips_per_rank, settings.workers)
        log.info(
            "The decoded frames would take %.2f GB, so they stream from disk (loader workers: %d).",
            decoded_gb,
            num_workers,
        )
    return TrainLoader(
        readers=readers,
        input_specs=specs,
        sampler=sampler,
        sample_indices=usable,
        augmentation=recipe.augmentation,
        crop_size=settings.size,
        batch_size=batch_size,
        seed=settings.seed,
        num_workers=num_workers,
        shard=shard,
        resident=resident,
        compiled=settings.compile,
    )


def _select_caches(
    frame_caches: FrameCaches | None, readers: dict[InputKind, ClipReader]
) -> dict[InputKind, dict[int, UInt8Array]]:
    """Returns each reader's cache, and frees those that none of them can use."""
    if frame_caches is None:
        return {}
    keys = {
        kind: (kind, reader.samples.fingerprint(), reader.num_frames, reader.fps, reader.short_side)
        for kind, reader in readers.items()
    }
    for stale_key in frame_caches.keys() - set(keys.values()):
        del frame_caches[stale_key]
    return {kind: frame_caches.setdefault(key, {}) for kind, key in keys.items()}


def _fit_on_gpu(
    readers: dict[InputKind, ClipReader], device: torch.device, room_bytes: float
) -> dict[InputKind, ResidentFrames]:
    """Returns the place of each reader's frames on the GPU, or nothing unless there is room for all."""
    # The estimate comes first, since the exact size takes a look at every sample.
    if room_bytes <= 0 or sum(reader.estimate_decoded_bytes() for reader in readers.values()) > room_bytes:
        return {}
    resident = {kind: ResidentFrames(reader, device) for kind, reader in readers.items()}
    return resident if sum(frames.num_bytes for frames in resident.values()) <= room_bytes else {}
