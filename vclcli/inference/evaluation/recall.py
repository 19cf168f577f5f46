"""Measures recall at k: how often a test video has one of its class among its k nearest training videos."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from vclcli.data.build.layouts.groups import group_by_footage
from vclcli.data.build.layouts.listing import Annotations, SourceVideo
from vclcli.data.loading.sampling import FloatArray, IntArray
from vclcli.data.store.prepared import PreparedData
from vclcli.inference.evaluation.bootstrap import GroupBootstrap
from vclcli.inference.evaluation.logistic import predict_linearly
from vclcli.inference.evaluation.split import EvaluationSplit, get_eval_rows
from vclcli.inference.evaluation.video_vectors import VideoEmbedder, VideoVectors
from vclcli.inference.model import VideoModel
from vclcli.inference.search.gallery import knn_search
from vclcli.inference.search.knn import Neighbours, Vectors, join_devices
from vclcli.methods.classify import ClassifyOptions
from vclcli.support.errors import UsageError
from vclcli.support.reporting import log

DEFAULT_KS = (1, 5, 10, 20)

Hits = NDArray[np.bool_]


@dataclass(frozen=True)
class RecallScores:
    """The recall of a group of test videos.

    Attributes:
        recall: For each k, the percentage of these videos whose k nearest training videos include their
            class.
        untrained: The same percentages for the same network with its random initial weights.
        queries: The number of these videos.
        interval: For each k, the low and high ends of the 95% interval of `recall`, from resampling the
            groups of these videos.
        raw: The recall of the features before any standardisation or whitening, which is what papers score.
        whitened: The recall with both. A model that does not whiten itself is whitened on the gallery.
    """

    recall: dict[int, float]
    untrained: dict[int, float]
    queries: int
    interval: dict[int, tuple[float, float]]
    raw: dict[int, float]
    whitened: dict[int, float]


def has_retrieval_labels(data: PreparedData) -> bool:
    """Checks whether a set has labelled videos both for the gallery and for the queries."""
    return bool(data.get_labelled_rows("train") and get_eval_rows(data))


class RetrievalEvaluator:
    """Scores models on the labelled videos of a set. The test videos query a gallery of the training videos.

    Attributes:
        gallery_rows: The manifest rows of the G gallery videos.
        query_rows: The manifest rows of the Q queries.
        videos: Embeds the gallery videos and then the queries.
        bootstrap: Resamples the groups of the queries.
        labels: The class index (G + Q,) of the gallery videos and then the queries.
        device: The devices that have searched so far.
    """

    def __init__(self, data: PreparedData) -> None:
        self.device = ""
        self._data = data
        self.gallery_rows, self.query_rows = _get_gallery_and_query_rows(data)
        rows = self.gallery_rows + self.query_rows
        self.videos = VideoEmbedder(data, rows, len(self.gallery_rows))
        _, self.labels = np.unique([data.labels[row] for row in rows], return_inverse=True)
        self.bootstrap = GroupBootstrap(_name_footage(data, rows)[len(self.gallery_rows) :])

    def search(self, vectors: Vectors, k: int, gpu: int | None) -> Neighbours:
        """Returns each query's k neighbours among `vectors`. Their ids are positions in the gallery."""
        gallery_size = len(self.gallery_rows)
        neighbours = knn_search(vectors[:gallery_size], vectors[gallery_size:], k, gpu)
        self.device = join_devices([self.device, neighbours.device])
        return neighbours

    def build_evaluation(self, model: VideoModel) -> EvaluationSplit:
        """Builds a model's evaluation split, whose indices are positions in `query_rows`."""
        return EvaluationSplit.from_rows(model, self._data, self.query_rows, gallery=self.gallery_rows)

    def find_hits(self, vectors: Vectors, ks: Sequence[int], gpu: int | None) -> dict[int, Hits]:
        """Returns, for each k, whether each query (Q,) has its class among its k nearest neighbours."""
        neighbour_labels = self.labels[self.search(vectors, max(ks), gpu).ids]
        is_correct = neighbour_labels == self.labels[len(self.gallery_rows) :, None]
        return {k: is_correct[:, :k].any(axis=1) for k in sorted(ks)}

    def classify_linearly(self, vectors: Vectors, device: torch.device) -> Hits:
        """Fits a linear probe to the gallery, and returns whether it gets each query (Q,) right."""
        features, labels = (torch.from_numpy(each).to(device) for each in (vectors, self.labels))
        gallery_size = len(self.gallery_rows)
        penalty = ClassifyOptions.model_fields["linear_penalty"].default
        predicted = predict_linearly(features, labels[:gallery_size], penalty)
        return (predicted == labels[gallery_size:]).cpu().numpy()

    def keep_only(self, hits: Hits, queries: IntArray) -> FloatArray:
        """Returns hits (Q,) as outcomes for the bootstrap, which are NaN except for these queries."""
        outcomes = np.full(len(hits), np.nan)
        outcomes[queries] = hits[queries]
        return outcomes

    def compute_recall(
        self, evaluation: EvaluationSplit, vectors: VideoVectors, ks: Sequence[int], gpu: int | None
    ) -> tuple[RecallScores | None, RecallScores | None]:
        """Returns the recall of the queries that the model has not seen, and of those that it has."""
        assert vectors.untrained is not None
        untrained, raw, whitened = (
            self.find_hits(each, ks, gpu) for each in (vectors.untrained, vectors.raw, vectors.whitened)
        )
        trained = raw if vectors.trained is vectors.raw else whitened

        def measure(queries: IntArray) -> RecallScores:
            def average(hits: dict[int, Hits]) -> dict[int, float]:
                return {k: round(100 * float(each[queries].mean()), 2) for k, each in hits.items()}

            scores = {k: self.bootstrap.score(self.keep_only(each, queries)) for k, each in trained.items()}
            return RecallScores(
                recall=average(trained),
                untrained=average(untrained),
                queries=len(queries),
                interval={k: (score.low, score.high) for k, score in scores.items()},
                raw=average(raw),
                whitened=average(whitened),
            )

        return evaluation.score_unseen_and_seen(measure)


def _name_footage(data: PreparedData, rows: list[int]) -> list[str]:
    """Returns a name for each row, which is shared by the videos that a random split would keep together."""
    groups, contents = (data.manifest[column].str.strip().tolist() for column in ("group", "content"))
    videos = [
        SourceVideo(
            Path(data.paths[row]),
            Annotations(data.labels[row], group=groups[row]),
            content_hash=contents[row],
        )
        for row in rows
    ]
    names = {video.path: str(group[0].path) for group in group_by_footage(videos) for video in group}
    return [names[video.path] for video in videos]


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
