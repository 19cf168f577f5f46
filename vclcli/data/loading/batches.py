"""Training batches, and the loader that builds each one from the seed and the step alone."""

import itertools
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vclcli.core.sharding import BatchShard
from vclcli.core.transfer import to_device
from vclcli.data.augment.params import (
    AugmentParams,
    AugmentSettings,
    sample_augment_params,
    sample_augment_params_in_boxes,
    to_tensor,
)
from vclcli.data.augment.plugins import Augmentation, apply_plugin_augmentations
from vclcli.data.loading.clips import ClipReader, RawClips
from vclcli.data.loading.inputs import InputKind, InputSpec, build_inputs, plan_inputs
from vclcli.data.loading.loader import ClipRequest, load_clips
from vclcli.data.loading.loudness import is_audible
from vclcli.data.loading.resident import ResidentClips, ResidentFrames
from vclcli.data.loading.samplers.base import ClipIndices, Sampler
from vclcli.data.loading.sampling import IntArray, RandomStream, get_batch_indices, make_rng
from vclcli.support.errors import require


class AudioBatch(NamedTuple):
    """The audio of the K clips of the whole batch that are not silent.

    Attributes:
        waveforms: Mono waveforms in [-1, 1], of shape (K, num_samples).
        batch_indices: The row of the batch that each waveform belongs to, of shape (K,).
    """

    waveforms: Tensor
    batch_indices: Tensor


class TextBatch(NamedTuple):
    """The K sentences of the whole batch. A sample may have several, or none.

    Attributes:
        sentences: The subtitles or captions.
        batch_indices: The row of the batch that each sentence belongs to, of shape (K,).
    """

    sentences: list[str]
    batch_indices: Tensor


@dataclass(frozen=True)
class Batch:
    """The input of one training step: V augmented clips of each of B samples, on the training device.

    When several processes train together, `clips`, `second_view_clips` and `masks` hold only the samples of
    this process, so they have fewer than B rows. Every other field describes the whole batch, as do the
    features that `ClipEncoder.encode` returns. Take B from `shape`.

    Attributes:
        clips: The clips as the encoder takes them, with values in [0, 1] and shape (B, V, 3, T, H, W).
        samples: The index of each sample in the training set, of shape (B,).
        seconds: The time at which each clip begins within its sample, in seconds, of shape (B, V).
        second_view_clips: The same clips with the same crops, as the method's second view takes them, or
            `None` if the method has one view.
        audio: The audio round each clip, or `None` if the sampler asks for none.
        texts: The subtitles or captions of each sample, or `None` if the sampler supplies none.
        shard: The part of the batch that this process holds.
        masks: What `Sampler.sample_masks` drew, by name. Each is an int64 tensor of shape (B, V, K), which
            holds indices into the backbone's flattened grid of tokens. It is empty by default.
    """

    clips: Tensor
    samples: Tensor
    seconds: Tensor
    second_view_clips: Tensor | None = None
    audio: AudioBatch | None = None
    texts: TextBatch | None = None
    shard: BatchShard = field(default_factory=BatchShard)
    masks: dict[str, Tensor] = field(default_factory=dict)

    @property
    def shape(self) -> torch.Size:
        """The pair (B, V): the number of samples in the whole batch, and the number of clips of each."""
        return self.seconds.shape

    @property
    def flat_clips(self) -> Tensor:
        """The clips with B and V merged, of shape (B * V, 3, T, H, W). A sample's clips are adjacent."""
        return self.clips.flatten(0, 1)

    @property
    def flat_samples(self) -> Tensor:
        """The sample index of each clip of the whole batch, in the order of `flat_clips`: shape (B * V,)."""
        return self.samples.repeat_interleave(self.clips.shape[1])

    def to_second_view(self) -> "Batch":
        """Returns the batch as the method's second view takes it.

        Returns:
            A batch whose `clips` are this one's `second_view_clips`. It has no audio and no texts.
        """
        assert self.second_view_clips is not None, "the method's views() must name a second one"
        return replace(self, clips=self.second_view_clips, second_view_clips=None, audio=None, texts=None)


@dataclass(frozen=True, eq=False)
class TrainLoader:
    """Samples, reads and augments training batches.

    A batch depends only on the seed and the step. It does not depend on the world size, the number of
    workers, what is held in memory or earlier steps, so a run resumes exactly.

    Attributes:
        readers: One reader for each kind of input.
        input_specs: What each of the method's views needs.
        sampler: The method's sampler, which is bound to the reader of the first view.
        sample_indices: The samples that the sampler can use.
        augmentation: The recipe's augmentation keys.
        crop_size: The side of the square crops, in pixels.
        batch_size: The number of samples in a batch, over all ranks.
        seed: The run's seed.
        num_workers: The number of worker processes of each reader. With 0, this process reads the clips.
        shard: The part of each batch that this rank reads.
        resident: The frames of each kind of input, if they are kept on the training device.
        compiled: Whether a GPU's augmentation is compiled.
    """

    readers: dict[InputKind, ClipReader]
    input_specs: Sequence[InputSpec]
    sampler: Sampler
    sample_indices: IntArray
    augmentation: AugmentSettings
    crop_size: int
    batch_size: int
    seed: int
    num_workers: int
    shard: BatchShard
    resident: Mapping[InputKind, ResidentFrames] = field(default_factory=dict)
    compiled: bool = False

    @property
    def in_memory(self) -> bool:
        """Whether decoded frames are kept in memory, whether the host's or the GPU's."""
        return bool(self.resident) or self.sampler.reader.in_memory

    def iter_from(self, first: int, device: torch.device, dtype: torch.dtype) -> Generator[Batch]:
        """Yields the batches from the step `first` on, without end. Closing the generator ends the workers.

        `dtype` is the network's precision, which a GPU's augmentation follows. Clips are always float32.
        """
        # The loaders ask for a step's indices some steps before its batch is built.
        get_indices = lru_cache(maxsize=1024)(self.sample_clip_indices)
        with ExitStack() as stack:
            loaders = {}
            for kind in self.readers:
                requests = (self._build_request(step, get_indices(step)) for step in itertools.count(first))
                loaders[kind] = stack.enter_context(closing(self._read(kind, requests, device)))
            for step in itertools.count(first):
                raw_clips = {kind: next(loader) for kind, loader in loaders.items()}
                yield self._build_batch(step, get_indices(step), raw_clips, device, dtype)

    def sample_clip_indices(self, step: int) -> ClipIndices:
        """Returns which clips make up the whole batch of a step."""
        positions = get_batch_indices(step, len(self.sample_indices), self.batch_size, self.seed)
        rng = make_rng(self.seed, RandomStream.CLIPS, step)
        return self.sampler.sample_clips(self.sample_indices[positions], rng)

    def _read(
        self, kind: InputKind, requests: Iterator[ClipRequest], device: torch.device
    ) -> Generator[RawClips | ResidentClips]:
        if kind in self.resident:
            for request in requests:
                yield self.resident[kind].read(request.sample_indices, request.starts, request.speeds)
        else:
            with closing(load_clips(self.readers[kind], requests, self.num_workers, device)) as loaded:
                for _, clips in loaded:
                    yield clips

    def _build_request(self, step: int, indices: ClipIndices) -> ClipRequest:
        local_rows = self.shard.local_slice(self.batch_size)
        return ClipRequest(
            step=step,
            sample_indices=indices.sample_indices[local_rows].ravel(),
            starts=indices.starts[local_rows].ravel(),
            speeds=None if indices.speeds is None else indices.speeds[local_rows].ravel(),
        )

    def _build_batch(
        self,
        step: int,
        indices: ClipIndices,
        raw_clips: Mapping[InputKind, RawClips | ResidentClips],
        device: torch.device,
        dtype: torch.dtype,
    ) -> Batch:
        first_raw = next(iter(raw_clips.values()))
        params = self._sample_local_augmentation(step, indices, first_raw.shapes)
        on_host = (
            plan_inputs(raw_clips, params, self.crop_size, device, dtype),
            torch.from_numpy(indices.sample_indices[:, 0].copy()),
            to_tensor(indices.starts / self.sampler.reader.fps),
            None if first_raw.audio is None else _gather_audio(first_raw.audio, self.shard),
            None if indices.texts is None else _flatten_texts(indices.texts),
            self._sample_local_masks(step, indices),
        )
        planned, samples, seconds, audio, texts, masks = to_device(on_host, device)
        finish_rgb = partial(self._apply_plugins, step) if self._plugins else None
        inputs = build_inputs(planned, self.input_specs, compiled=self.compiled, finish_rgb=finish_rgb)
        clips = [flat.unflatten(0, (-1, self.sampler.clips)) for flat in inputs]
        return Batch(
            clips=clips[0],
            samples=samples,
            seconds=seconds,
            second_view_clips=clips[1] if len(clips) > 1 else None,
            audio=audio,
            texts=texts,
            shard=self.shard,
            masks=masks,
        )

    def _sample_local_augmentation(
        self, step: int, indices: ClipIndices, local_shapes: IntArray
    ) -> AugmentParams:
        # Every rank draws for the whole batch, so that the world size changes nothing. No clip's parameters
        # depend on another's shape, so the shapes that only other ranks know can be placeholders.
        num_clips = indices.starts.size
        local_clips = self.shard.local_slice(num_clips)
        shapes = np.ones((num_clips, 2), np.int64)
        shapes[local_clips] = local_shapes
        rng = make_rng(self.seed, RandomStream.AUGMENTATION, step)
        if indices.boxes is not None:
            boxes = indices.boxes.reshape(-1, 3)
            return sample_augment_params_in_boxes(self.augmentation, shapes, boxes, rng).select(local_clips)
        params = sample_augment_params(self.augmentation, shapes, rng)
        if self.sampler.same_crop:
            params = params.with_same_crop(self.sampler.clips)
        return params.select(local_clips)

    @cached_property
    def _plugins(self) -> list[Augmentation]:
        return self.augmentation.build_plugins()

    def _apply_plugins(self, step: int, clips: Tensor) -> Tensor:
        rng = make_rng(self.seed, RandomStream.PLUGIN_AUGMENTATION, step)
        num_clips = self.batch_size * self.sampler.clips
        return apply_plugin_augmentations(self._plugins, clips, rng, num_clips, self.shard)

    def _sample_local_masks(self, step: int, indices: ClipIndices) -> dict[str, Tensor]:
        masks = self.sampler.sample_masks(indices, make_rng(self.seed, RandomStream.MASKS, step))
        local_rows = self.shard.local_slice(self.batch_size)
        local_masks = {}
        for name, mask in masks.items():
            require(
                mask.ndim == 3 and mask.shape[:2] == indices.starts.shape and mask.dtype.kind in "iu",
                f"{type(self.sampler).__name__}.sample_masks: '{name}' is {mask.dtype} of shape "
                f"{mask.shape}. Return integers of shape ({self.batch_size}, {self.sampler.clips}, K).",
            )
            local_masks[name] = torch.from_numpy(mask[local_rows].astype(np.int64))
        return local_masks


def _gather_audio(local_waveforms: Tensor, shard: BatchShard) -> AudioBatch:
    # The waveforms are gathered on the CPU, because every host must know which of them are audible.
    waveforms = replace(shard, process_group=None).all_gather(local_waveforms)
    rows = torch.from_numpy(np.flatnonzero(is_audible(waveforms.numpy())))
    return AudioBatch(waveforms[rows], rows)


def _flatten_texts(bags: list[list[str]]) -> TextBatch:
    sentences = [sentence for bag in bags for sentence in bag]
    rows = torch.tensor([row for row, bag in enumerate(bags) for _ in bag], dtype=torch.long)
    return TextBatch(sentences, rows)
