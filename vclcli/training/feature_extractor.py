"""Runs a method's `on_train_start`, and gives it a way to compute features of unaugmented training clips."""

from collections.abc import Callable
from contextlib import closing

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import normalize

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.precision import autocast_to
from vclcli.core.transfer import to_device
from vclcli.data.loading.loudness import is_audible
from vclcli.data.loading.sampling import IntArray
from vclcli.data.store.samples import Sample, Samples
from vclcli.methods.base import Method
from vclcli.support.reporting import progress_bar, quiet
from vclcli.training.device import build_batch_shard, choose_precision
from vclcli.training.eval_clips import EvalClips
from vclcli.training.fast_copies import FastCopies, FastEncoder, may_use_fast_copies
from vclcli.training.pretrained.frozen import load_teacher
from vclcli.training.recipes.run_settings import RunSettings

_WAVEFORMS_PER_BATCH = 8


@torch.no_grad()
def call_on_train_start(
    method: Method, settings: RunSettings, samples: Samples, device: torch.device
) -> None:
    """Calls `method.on_train_start` in evaluation mode. Every rank must call this, to do its shard."""
    if method.learns_from_teacher:
        with quiet():  # The teacher's settings were logged when the run was planned.
            teacher = load_teacher(settings)
        settings = teacher.recipe.run
        clips = EvalClips(settings, [teacher.encoder.view], device)
        extractor = _Extractor(
            settings, clips, settings.test_clips, samples, teacher.encoder.to(device), device
        )
    else:
        clips = EvalClips(settings, method.views(), device)
        extractor = _Extractor(settings, clips, method.num_extraction_clips, samples, None, device)
    method.eval().on_train_start(extractor)
    method.train()


class _Extractor:
    """A `FeatureExtractor`. With a teacher, its functions are given the teacher's unit vectors."""

    def __init__(
        self,
        settings: RunSettings,
        eval_clips: EvalClips,
        num_clips: int,
        samples: Samples,
        teacher: ClipEncoder | None,
        device: torch.device,
    ) -> None:
        self._eval_clips = eval_clips
        self._num_clips = num_clips
        self._samples = samples
        self._teacher = teacher
        self._device = device
        self._dtype = choose_precision(settings.precision, device)
        self._fast_copies = FastCopies() if may_use_fast_copies(settings, device) else None

    def __call__(
        self, compute: Callable[[Tensor], Tensor], sample_indices: IntArray, *, per_clip: bool = False
    ) -> Tensor:
        shard = build_batch_shard(len(sample_indices), self._device)
        local_samples = self._samples[sample_indices[shard.local_slice(len(sample_indices))]]
        row_batches = []
        feature_batches = []
        batches = self._eval_clips.iter_batches(local_samples, self._num_clips, "Extracting features")
        with closing(batches):
            for batch_rows, raw_clips in batches:
                row_batches.append(batch_rows)
                inputs = self._eval_clips.apply_crop(raw_clips)[0]
                if self._teacher is not None:
                    inputs = normalize(self._run(self._teacher, inputs))
                feature_batches.append(self._run(compute, inputs))

        rows = np.concatenate(row_batches)  # It holds the local index of each clip's sample.
        counts = np.bincount(rows)[:, None]
        features = torch.cat(feature_batches)
        if per_clip:  # A short sample has fewer clips, which are repeated.
            clips = counts.cumsum()[:, None] - counts + np.arange(self._num_clips) * counts // self._num_clips
            return shard.all_gather(features[to_device(torch.from_numpy(clips), self._device)])
        rows_and_counts = to_device((torch.from_numpy(rows), torch.from_numpy(counts)), self._device)
        sums = features.new_zeros(len(local_samples), features.shape[1])
        return shard.all_gather(sums.index_add_(0, rows_and_counts[0], features) / rows_and_counts[1])

    def from_audio(
        self, compute: Callable[[Tensor], Tensor], sample_indices: IntArray, seconds: float
    ) -> Tensor:
        shard = build_batch_shard(len(sample_indices), self._device)
        local_samples = self._samples[sample_indices[shard.local_slice(len(sample_indices))]]
        feature_batches = []
        with progress_bar("Extracting features of the audio") as show:
            for start in range(0, len(local_samples), _WAVEFORMS_PER_BATCH):
                show(start / len(local_samples), f"{start:,} of {len(local_samples):,} samples")
                batch = local_samples[start : start + _WAVEFORMS_PER_BATCH]
                waveforms = np.stack([_read_middle_audio(sample, seconds) for sample in batch])
                on_host = (torch.from_numpy(waveforms), torch.from_numpy(is_audible(waveforms)))
                inputs, keep = to_device(on_host, self._device)
                feature_batches.append(self._run(compute, inputs) * keep[:, None])
        return shard.all_gather(torch.cat(feature_batches))

    def _run(self, function: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        if self._fast_copies is not None and isinstance(function, nn.Module):
            function = self._fast_copies.get(function)
        with autocast_to(torch.float32 if isinstance(function, FastEncoder) else self._dtype, self._device):
            return function(inputs).float()


def _read_middle_audio(sample: Sample, seconds: float) -> NDArray[np.float32]:
    with sample.open() as video:
        return video.read_audio((sample.start + sample.end) / 2, seconds, sample.start, sample.end)
