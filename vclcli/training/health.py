"""Measures the health of an encoder's features during training. Nothing here affects a gradient."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.data.augment.apply import center_crop
from vclcli.data.loading.batches import TrainLoader
from vclcli.data.loading.clips import RawClips
from vclcli.data.loading.sampling import IntArray
from vclcli.support.machine import available_cpu_count
from vclcli.support.threads import map_in_threads
from vclcli.training.device import pause_kernel_search
from vclcli.training.memory import count_local_clips

MAX_KNN_CLIPS = 256
_MIN_KNN_CLIPS = 32
_MAX_READING_THREADS = 6  # More would only wait for Python's global lock.
# This limits the pixels of one batch. On a CPU it limits the total too, so that a large model is not held up.
_MAX_PIXELS = 5_000_000


class KnnLabel(NamedTuple):
    """What the kNN accuracy needs to know about a training sample.

    Attributes:
        label: The sample's class, or "" if it has none.
        group: The video or group that it comes from. Samples of one group are never each other's neighbours.
    """

    label: str
    group: str


def compute_feature_spread(features: Tensor) -> float:
    """Returns the feature std: the mean standard deviation of the L2-normalised `features` (N, D), scaled.

    The factor sqrt(D) makes it near 1 when their directions are spread evenly. It is 0 after a collapse.
    """
    directions = normalize(features.detach().float(), dim=1)
    return float(directions.std(dim=0).mean()) * math.sqrt(features.shape[1])


def compute_effective_rank(features: Tensor) -> float:
    """Returns the number of dimensions that `features` (N, D) use, or 0 if they are all the same.

    That is the exponential of the entropy of their normalised singular values (Roy and Vetterli 2007).
    """
    centred = (features - features.mean(dim=0)).nan_to_num(nan=0, posinf=0, neginf=0)
    singular_values = torch.linalg.svdvals(centred.cpu())
    total = singular_values.sum()
    if total == 0:
        return 0.0
    entropy = torch.special.entr(singular_values / total).sum()
    return float(entropy.exp())


def compute_knn_accuracy(features: Tensor, knn_labels: Sequence[KnnLabel]) -> float | None:
    """Returns the percentage of labelled samples whose nearest neighbour in another group has their label.

    Args:
        features: The samples' features, with shape (N, D). They are compared by cosine similarity.
        knn_labels: The label and the group of each sample.

    Returns:
        The accuracy, or None if the samples that have a neighbour span fewer than two classes.
    """
    labels = np.array([sample.label for sample in knn_labels])
    groups = np.array([sample.group for sample in knn_labels])
    is_labelled = labels != ""
    is_candidate = (groups[:, None] != groups) & is_labelled[:, None] & is_labelled
    is_query = is_candidate.any(axis=1)
    if len(set(labels[is_query])) < 2:
        return None
    directions = normalize(features, dim=1).cpu().numpy()
    nearest = np.where(is_candidate, directions @ directions.T, -np.inf).argmax(axis=1)
    is_correct = labels[nearest] == labels
    return 100 * float(is_correct[is_query].mean())


class EncoderMonitor(Protocol):
    """Measures an encoder on fixed training data, whenever the training loop asks."""

    def measure(self, encoder: ClipEncoder) -> dict[str, float]:
        """Returns metrics for the log, and leaves the encoder in training mode."""


class KnnMonitor:
    """Measures the effective rank and the kNN accuracy on the middle clips of some training samples.

    Args:
        loader: The training loader, whose reader and clip shape are used.
        knn_labels: The samples to choose from, by index and in order of preference.
        device: The encoder's device.
    """

    def __init__(self, loader: TrainLoader, knn_labels: Mapping[int, KnnLabel], device: torch.device) -> None:
        spec = loader.input_specs[0]
        self._reader = loader.readers[spec.kind]
        self._num_frames = spec.num_frames
        self._crop_size = loader.crop_size
        self._device = device

        affordable_clips = max(1, _MAX_PIXELS // (self._num_frames * self._crop_size**2))
        num_clips = max(_MIN_KNN_CLIPS, affordable_clips) if device.type == "cpu" else MAX_KNN_CLIPS
        sample_indices = list(knn_labels)[:num_clips]
        self._knn_labels = [knn_labels[index] for index in sample_indices]
        # A batch is no larger than this rank's training batch, which is known to fit into memory.
        batch_size = min(count_local_clips(loader.sampler, loader.batch_size), affordable_clips)
        num_batches = math.ceil(len(sample_indices) / batch_size)
        self._batches = np.array_split(np.array(sample_indices), num_batches)

    @torch.no_grad()
    def measure(self, encoder: ClipEncoder) -> dict[str, float]:
        """Returns `effective_rank`, and `neighbour_score` (the kNN accuracy) if there are enough labels."""
        encoder.eval()
        pooled = []
        features = []
        threads = min(available_cpu_count(), _MAX_READING_THREADS)
        with pause_kernel_search():
            for raw_clips in map_in_threads(self._read_middle_clips, self._batches, threads):
                clips = center_crop(raw_clips, self._crop_size, self._device)
                output = encoder.encode(clips[:, :, : self._num_frames])
                pooled.append(output.pooled)
                features.append(output.features)
        encoder.train()
        metrics = {"effective_rank": round(compute_effective_rank(torch.cat(pooled)), 1)}
        accuracy = compute_knn_accuracy(torch.cat(features), self._knn_labels)
        if accuracy is not None:
            metrics["neighbour_score"] = round(accuracy, 1)
        return metrics

    def _read_middle_clips(self, sample_indices: IntArray) -> RawClips:
        return self._reader.read(sample_indices, self._reader.num_starts[sample_indices] // 2)
