"""Runs a method's `on_train_start`, and gives it a way to compute features of unaugmented training clips."""

from collections.abc import Callable
from contextlib import closing

import torch
from torch import Tensor

from vclcli.core.precision import autocast_to
from vclcli.core.transfer import to_device
from vclcli.data.loading.sampling import IntArray
from vclcli.data.store.samples import Samples
from vclcli.methods.base import Method
from vclcli.training.device import build_batch_shard, choose_precision
from vclcli.training.eval_clips import EvalClips
from vclcli.training.recipes.run_settings import RunSettings


@torch.no_grad()
def call_on_train_start(
    method: Method, settings: RunSettings, samples: Samples, device: torch.device
) -> None:
    """Calls `method.on_train_start` in evaluation mode. Every rank must call this, to do its shard."""

    def extract_features(compute: Callable[[Tensor], Tensor], sample_indices: IntArray) -> Tensor:
        eval_clips = EvalClips(settings, method.views(), device)
        dtype = choose_precision(settings.precision, device)
        shard = build_batch_shard(len(sample_indices), device)
        local_samples = samples[sample_indices[shard.local_slice(len(sample_indices))]]

        row_batches = []
        feature_batches = []
        batches = eval_clips.iter_batches(local_samples, method.num_extraction_clips, "Extracting features")
        with closing(batches):
            for batch_rows, raw_clips in batches:
                row_batches.append(to_device(torch.from_numpy(batch_rows), device))
                clips = eval_clips.apply_crop(raw_clips)[0]
                with autocast_to(dtype, device):
                    feature_batches.append(compute(clips).float())

        rows = torch.cat(row_batches)  # It holds the local index of each clip's sample.
        features = torch.cat(feature_batches)
        sums = features.new_zeros(len(local_samples), features.shape[1]).index_add_(0, rows, features)
        return shard.all_gather(sums / rows.bincount()[:, None])

    method.eval().on_train_start(extract_features)
    method.train()
