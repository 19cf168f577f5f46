"""Fits a linear probe: logistic regression on the features of a frozen encoder, which are computed once."""

from contextlib import closing

import torch
from torch import Tensor, nn

from vclcli.data.augment.framing import CENTRE_CROP, Crop
from vclcli.data.store.samples import Samples
from vclcli.inference.classifier import build_test_crops
from vclcli.inference.embedder import Embedder
from vclcli.inference.evaluation.logistic import fit_logistic_regression, measure_features
from vclcli.inference.model import VideoModel
from vclcli.inference.sources import convert_checkpoint
from vclcli.methods.classify import Classify
from vclcli.support import distributed
from vclcli.training.budget import TrainingBudget
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import choose_device, translate_oom_errors, tune_for_throughput
from vclcli.training.eval_clips import EVAL_OOM_HINT, EvalClips
from vclcli.training.plans.prepared import TrainingSet
from vclcli.training.run_folder import RunWriter

_MAX_FEATURE_ROWS = 300_000
_MAX_CLIPS_PER_SAMPLE = 3


def fit_linear_probe(state: Checkpoint, data: TrainingSet, l2_penalty: float, budget: TrainingBudget) -> None:
    """Fits the class head of a run, and saves the run as finished. The encoder is left as it is.

    Args:
        state: The run, with its starting weights.
        data: The labelled samples.
        l2_penalty: The factor on the sum of the head's squared weights.
        budget: The run's clock. The solver runs to its end, whatever the budget's limits.
    """
    with translate_oom_errors(EVAL_OOM_HINT):
        device = choose_device(state.recipe.run.device)
        writer = RunWriter(state, budget.elapsed_seconds)
        method = freeze_classifier(state, data, device)

        features, sample_indices = _extract_features(state, data.samples, device)
        _fit_standardization(method.head.standardise, features)
        state.loss, state.step = fit_logistic_regression(
            method.head.linear,
            method.head.standardise(features),
            method.labels[sample_indices],
            method.class_weights,
            l2_penalty,
        )

        state.weights = method.state_dict()
        state.seconds = budget.elapsed_seconds
        state.clips_per_second = len(features) / state.seconds
        state.finished = True
        writer.metrics.append({"step": state.step, "seconds": round(state.seconds, 2), "loss": state.loss})
        writer.save()


def freeze_classifier(state: Checkpoint, data: TrainingSet, device: torch.device) -> Classify:
    """Gives the run the weights and statistics that its encoder keeps, and returns it in eval mode."""
    method = state.load_method(len(data.samples), device, data.labels)
    assert isinstance(method, Classify)
    # Random weights have no batch-norm statistics to freeze, so those are fitted first.
    if not state.weights:
        untrained = Embedder(state.recipe.run, device).build_untrained_encoder(data.samples)
        method.encoder.load_state_dict(untrained.state_dict())
    state.weights = {key: tensor.cpu() for key, tensor in method.state_dict().items()}
    return method.eval()


def _extract_features(state: Checkpoint, samples: Samples, device: torch.device) -> tuple[Tensor, Tensor]:
    """Returns the pooled features (N, width) of a few clips and crops a sample, and their samples (N,)."""
    crops = build_test_crops(state.recipe)
    num_clips = min(_MAX_CLIPS_PER_SAMPLE, _MAX_FEATURE_ROWS // (len(samples) * len(crops)))
    if num_clips == 0:  # The set is so large that each sample can give only one row.
        num_clips = 1
        crops = [CENTRE_CROP]
    shards = distributed.scatter_gather(_extract_shard, range(len(samples)), samples, state, num_clips, crops)
    features = torch.cat([shard_features for shard_features, _ in shards])
    sample_indices = torch.cat([shard_indices for _, shard_indices in shards])
    return features.to(device), sample_indices.to(device)


@torch.no_grad()
def _extract_shard(
    shard: range, samples: Samples, state: Checkpoint, num_clips: int, crops: list[Crop]
) -> tuple[Tensor, Tensor]:
    """Does the work of `_extract_features` for one rank's range of the samples, and returns CPU tensors."""
    model = VideoModel(convert_checkpoint(state), choose_device(state.recipe.run.device))
    tune_for_throughput(model.device)
    eval_clips = EvalClips(model.settings, [model.encoder.view], model.device)
    batches = eval_clips.iter_batches(samples[shard.start : shard.stop], num_clips, "Features")

    features = []
    sample_indices = []
    with translate_oom_errors(EVAL_OOM_HINT), closing(batches):
        for indices_in_shard, raw_clips in batches:
            for crop in crops:
                (clips,) = eval_clips.apply_crop(raw_clips, crop)
                features.append(model.encoder.encode(clips).pooled.cpu())
                sample_indices.append(torch.from_numpy(indices_in_shard) + shard.start)
    return torch.cat(features), torch.cat(sample_indices)


def _fit_standardization(norm: nn.Module, features: Tensor) -> None:
    """Sets the running statistics of the head's batch norm, if it has one, to those of the features."""
    if isinstance(norm, nn.BatchNorm1d):
        mean, variance = measure_features(features)
        norm.load_state_dict(norm.state_dict() | {"running_mean": mean, "running_var": variance})
