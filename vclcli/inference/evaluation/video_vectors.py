"""Embeds whole videos for scoring: as a model does, without and with whitening, and before any training."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.encoders.whitening import compute_whitening_matrix
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.shrunk import require_store_size
from vclcli.inference.embedder import EmbeddingFunction
from vclcli.inference.evaluation.motion_histogram import embed_by_motion_histogram
from vclcli.inference.model import VideoModel
from vclcli.inference.search.index import EmbeddingIndex
from vclcli.inference.search.knn import Vectors, l2_normalize
from vclcli.methods.base import ENCODER_KEYS

_STD_EPSILON = 1e-6
_MAX_VALUES_PER_PASS = 2**28  # This limits the vectors that are held at once to about a gigabyte.


class VideoVectors(NamedTuple):
    """The unit vectors (G + Q, D) of the gallery and then the queries.

    Attributes:
        trained: The model's own, which are either `raw` or `whitened`.
        raw: The pooled features as they are, which is what papers score.
        whitened: Those features, standardised and whitened with statistics of training videos.
        untrained: Those of the same network with its random initial weights, or None if there is no network.
    """

    trained: Vectors
    raw: Vectors
    whitened: Vectors
    untrained: Vectors | None


class _WithRawFeatures(nn.Module):
    """Gives an encoder's features and its pooled vectors side by side (N, 2 x width), from one pass."""

    def __init__(self, encoder: ClipEncoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.width = 2 * encoder.width

    def forward(self, clips: Tensor) -> Tensor:
        return torch.cat([normalize(each.float()) for each in self.encoder.compute_features(clips)], dim=1)


class VideoEmbedder:
    """Embeds these rows of a set's manifest, of which the first `gallery_size` are training videos."""

    def __init__(self, data: PreparedData, rows: list[int], gallery_size: int) -> None:
        self._data = data
        self._gallery_size = gallery_size
        self._position_of_row = {row: position for position, row in enumerate(rows)}
        self._all_samples = data.samples()
        self._samples = self._all_samples.select_videos(rows)

    def embed(self, models: Sequence[VideoModel]) -> Iterator[tuple[VideoModel, VideoVectors]]:
        """Yields each model with its vectors. Models that take the same clips share a pass over the data."""
        groups: dict[object, list[VideoModel]] = defaultdict(list)
        for model in models:
            require_store_size(self._data, model.min_store_size)
            groups[model.embedder.clips_key].append(model)
        for group in groups.values():
            values_per_model = 3 * len(self._samples) * max(model.dimensions for model in group)
            count = max(1, _MAX_VALUES_PER_PASS // values_per_model)
            for first in range(0, len(group), count):
                yield from self._embed_group(group[first : first + count])

    def embed_by_motion_histogram(self) -> VideoVectors:
        """Returns the vectors of the baseline that learns nothing. It is whitened as a trained model is."""
        raw = self._average_by_video(embed_by_motion_histogram(self._samples))
        whitened = self._whiten(raw)
        return VideoVectors(whitened, raw, whitened, None)

    def _embed_group(self, models: list[VideoModel]) -> Iterator[tuple[VideoModel, VideoVectors]]:
        """Embeds the videos in one pass, with each model and with each distinct untrained baseline."""
        baseline_owners = {_get_baseline_key(model): model for model in models}
        training_samples = self._data.samples("train")
        encoders: list[tuple[Path, EmbeddingFunction]] = [
            (model.path, _WithRawFeatures(model.encoder) if whitens_itself(model) else model.encoder)
            for model in models
        ]
        for model in baseline_owners.values():
            encoders.append((model.path, model.build_untrained_encoder(training_samples)))
        sample_vectors = models[0].embedder.embed(encoders, self._samples)

        baselines = {}
        for (key, model), vectors in zip(baseline_owners.items(), sample_vectors[len(models) :], strict=True):
            untrained = self._average_by_video(vectors)
            # A trained encoder whitens its own features, so a fair baseline must be whitened too.
            baselines[key] = self._whiten(untrained) if model.settings.whiten else untrained
        for model, own in zip(models, sample_vectors, strict=False):
            if whitens_itself(model):
                halves = own.reshape(len(own), -1, 2, model.encoder.width)
                own, raw = (l2_normalize(halves[:, :, half].reshape(len(own), -1)) for half in range(2))
                trained = whitened = self._average_by_video(own)
                raw = self._average_by_video(raw)
            else:
                trained = raw = self._average_by_video(own)
                whitened = self._whiten(raw)
            # A later search then need not embed these samples again.
            EmbeddingIndex(model, self._data, samples=self._all_samples).add(self._samples, own)
            yield model, VideoVectors(trained, raw, whitened, baselines[_get_baseline_key(model)])

    def _average_by_video(self, sample_vectors: Vectors) -> Vectors:
        """Returns the mean direction of each video's segments, so that a long video counts once."""
        sums = np.zeros((len(self._position_of_row), sample_vectors.shape[1]), np.float32)
        positions = [self._position_of_row[row] for row in self._samples.video_indices.tolist()]
        np.add.at(sums, positions, sample_vectors)
        return l2_normalize(sums)

    def _whiten(self, vectors: Vectors) -> Vectors:
        """Standardises and whitens vectors by the statistics of the gallery."""
        size = self._gallery_size
        standardised = (vectors - vectors[:size].mean(axis=0)) / (vectors[:size].std(axis=0) + _STD_EPSILON)
        correlation = standardised[:size].T @ standardised[:size] / size
        return l2_normalize(standardised @ compute_whitening_matrix(torch.from_numpy(correlation)).numpy())


def whitens_itself(model: VideoModel) -> bool:
    """Checks that a model has statistics of its training videos, with which it whitens its features."""
    return len(model.encoder.standardise) > 0 and not model.description.is_frozen


def _get_baseline_key(model: VideoModel) -> object:
    """Returns a value that is equal for models whose untrained encoders are the same."""
    return tuple(model.settings.model_dump(include={*ENCODER_KEYS, "seed"}).items())
