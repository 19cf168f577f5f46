"""Measures recall at k: how often a test video has one of its class among its k nearest training videos."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from vclcli.core.encoders.whitening import compute_whitening_matrix
from vclcli.data.loading.sampling import IntArray
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.shrunk import require_store_size
from vclcli.inference.evaluation.split import EvaluationSplit, get_eval_rows
from vclcli.inference.model import VideoModel
from vclcli.inference.search.gallery import knn_search
from vclcli.inference.search.index import EmbeddingIndex
from vclcli.inference.search.knn import Neighbours, Vectors, join_devices, l2_normalize
from vclcli.support.errors import UsageError
from vclcli.support.reporting import log

DEFAULT_KS = (1, 5, 10, 20)
_STD_EPSILON = 1e-6


class VideoVectors(NamedTuple):
    """The unit vectors (G + Q, D) of the gallery and then the queries, from a model and its baseline."""

    trained: Vectors
    untrained: Vectors


@dataclass(frozen=True)
class RecallScores:
    """The recall of a group of test videos.

    Attributes:
        recall: For each k, the percentage of these videos whose k nearest training videos include their
            class.
        untrained: The same percentages for the same network with its random initial weights.
        queries: The number of these videos.
    """

    recall: dict[int, float]
    untrained: dict[int, float]
    queries: int


def has_retrieval_labels(data: PreparedData) -> bool:
    """Checks whether a set has labelled videos both for the gallery and for the queries."""
    return bool(data.get_labelled_rows("train") and get_eval_rows(data))


class RetrievalEvaluator:
    """Scores models on the labelled videos of a set. The test videos query a gallery of the training videos.

    Attributes:
        gallery_rows: The manifest rows of the G gallery videos.
        query_rows: The manifest rows of the Q queries.
        labels: The class index (G + Q,) of the gallery videos and then the queries.
        device: The devices that have searched so far.
    """

    def __init__(self, data: PreparedData) -> None:
        self.device = ""
        self._data = data
        self.gallery_rows, self.query_rows = _get_gallery_and_query_rows(data)
        rows = self.gallery_rows + self.query_rows
        self._position_of_row = {row: position for position, row in enumerate(rows)}
        self._all_samples = data.samples()
        self._samples = self._all_samples.select_videos(rows)
        _, self.labels = np.unique([data.labels[row] for row in rows], return_inverse=True)

    def embed_videos(self, models: Sequence[VideoModel]) -> list[VideoVectors]:
        """Returns each model's vectors. Models that take the same clips share one pass over the data."""
        groups: dict[object, list[VideoModel]] = defaultdict(list)
        for model in models:
            require_store_size(self._data, model.min_store_size)
            groups[model.embedder.clips_key].append(model)
        vectors: dict[VideoModel, VideoVectors] = {}
        for group in groups.values():
            vectors |= self._embed_group(group)
        return [vectors[model] for model in models]

    def search(self, vectors: Vectors, k: int, gpu: int | None) -> Neighbours:
        """Returns each query's k neighbours among `vectors`. Their ids are positions in the gallery."""
        gallery_size = len(self.gallery_rows)
        neighbours = knn_search(vectors[:gallery_size], vectors[gallery_size:], k, gpu)
        self.device = join_devices([self.device, neighbours.device])
        return neighbours

    def build_evaluation(self, model: VideoModel) -> EvaluationSplit:
        """Builds a model's evaluation split, whose indices are positions in `query_rows`."""
        return EvaluationSplit.from_rows(model, self._data, self.query_rows, gallery=self.gallery_rows)

    def compute_recall(
        self, evaluation: EvaluationSplit, vectors: Vectors, ks: Sequence[int], gpu: int | None
    ) -> tuple[dict[int, float] | None, dict[int, float] | None]:
        """Returns the recall by k of the queries that the model has not seen, and of those that it has."""
        neighbour_labels = self.labels[self.search(vectors, max(ks), gpu).ids]
        query_labels = self.labels[len(self.gallery_rows) :]

        def measure(queries: IntArray) -> dict[int, float]:
            return compute_recall_at_k(ks, neighbour_labels[queries] == query_labels[queries, None])

        return evaluation.score_unseen_and_seen(measure)

    def compute_recall_with_baseline(
        self, evaluation: EvaluationSplit, vectors: VideoVectors, ks: Sequence[int], gpu: int | None
    ) -> tuple[RecallScores | None, RecallScores | None]:
        """Returns what `compute_recall` does, each beside the untrained network's recall on those queries."""
        unseen_recall, seen_recall = self.compute_recall(evaluation, vectors.trained, ks, gpu)
        unseen_baseline, seen_baseline = self.compute_recall(evaluation, vectors.untrained, ks, gpu)
        unseen = seen = None
        if unseen_recall and unseen_baseline:
            unseen = RecallScores(unseen_recall, unseen_baseline, len(evaluation.unseen))
        if seen_recall and seen_baseline:
            seen = RecallScores(seen_recall, seen_baseline, len(evaluation.seen))
        return unseen, seen

    def _embed_group(self, models: list[VideoModel]) -> dict[VideoModel, VideoVectors]:
        """Embeds the videos in one pass, with each model and with each distinct untrained baseline."""
        baseline_owners = {_get_baseline_key(model): model for model in models}
        training_samples = self._data.samples("train")
        encoders = [(model.path, model.encoder) for model in models]
        for model in baseline_owners.values():
            encoders.append((model.path, model.build_untrained_encoder(training_samples)))
        sample_vectors = models[0].embedder.embed(encoders, self._samples)

        baselines = {}
        for key, untrained in zip(baseline_owners, sample_vectors[len(models) :], strict=True):
            baselines[key] = _whiten(self._average_by_video(untrained), len(self.gallery_rows))
        results = {}
        for model, trained in zip(models, sample_vectors[: len(models)], strict=True):
            # A later search then need not embed these samples again.
            EmbeddingIndex(model, self._data, samples=self._all_samples).add(self._samples, trained)
            results[model] = VideoVectors(
                self._average_by_video(trained), baselines[_get_baseline_key(model)]
            )
        return results

    def _average_by_video(self, sample_vectors: Vectors) -> Vectors:
        """Returns the mean direction of each video's segments, so that a long video counts once."""
        sums = np.zeros((len(self._position_of_row), sample_vectors.shape[1]), np.float32)
        positions = [self._position_of_row[row] for row in self._samples.video_indices.tolist()]
        np.add.at(sums, positions, sample_vectors)
        return l2_normalize(sums)


def compute_recall_at_k(ks: Sequence[int], is_correct: NDArray[np.bool_]) -> dict[int, float]:
    """Returns the recall in per cent for each k, from whether each query's neighbours (Q, K) are correct."""
    return {k: round(100 * float(is_correct[:, :k].any(axis=1).mean()), 2) for k in sorted(ks)}


def _get_baseline_key(model: VideoModel) -> object:
    """Returns a value that is equal for models whose untrained encoders are the same."""
    settings = model.settings
    return (
        settings.backbone,
        settings.image_model,
        settings.hf_config,
        settings.streams,
        settings.output_width,
        settings.pooling,
        settings.norm,
        settings.second_look,
        settings.view,
        settings.seed,
    )


def _get_gallery_and_query_rows(data: PreparedData) -> tuple[list[int], list[int]]:
    gallery_rows = data.get_labelled_rows("train")
    query_rows = get_eval_rows(data)
    if query_rows and data.splits[query_rows[0]] == "val":
        log.info("There are no labelled test videos, so the val videos are the queries.")
    if gallery_rows and query_rows:
        return gallery_rows, query_rows

    if gallery_rows:
        missing = "labelled test videos"
    elif query_rows:
        missing = "labelled training videos"
    else:
        missing = "labels"
    raise UsageError(
        f"{data.folder}: it has no {missing}, so there is no recall to measure. Search it with "
        "--query VIDEO, or prepare class folders with a training and a test split."
    )


def _whiten(vectors: Vectors, gallery_size: int) -> Vectors:
    """Whitens vectors by the statistics of the first `gallery_size` rows.

    A trained encoder whitens its own features, so a fair baseline must be whitened too.
    """
    gallery = vectors[:gallery_size]
    standardised = (vectors - gallery.mean(axis=0)) / (gallery.std(axis=0) + _STD_EPSILON)
    correlation = standardised[:gallery_size].T @ standardised[:gallery_size] / gallery_size
    whitening = compute_whitening_matrix(torch.from_numpy(correlation)).numpy()
    return l2_normalize(standardised @ whitening)
