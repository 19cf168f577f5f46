"""Measures recall at k between modalities, such as how often a sample's audio finds its own video."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom

from vclcli.data.loading.sampling import IntArray
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.samples import Sample, Samples
from vclcli.inference.evaluation.split import EvaluationSplit
from vclcli.inference.model import VideoModel
from vclcli.inference.search.gallery import knn_search
from vclcli.inference.search.knn import Vectors
from vclcli.methods.cross_modal import Modality
from vclcli.support.reporting import log


@dataclass(frozen=True)
class CrossModalRecall:
    """The recall from one modality to another, among test samples that the model has never seen.

    Attributes:
        recall: For each k, the percentage of queries whose k nearest results include their own sample. It is
            None if fewer than two unseen samples have both modalities.
        chance: The same percentages for a random ranking, or None.
        queries: The number of queries. A sentence that several samples share is one query.
        gallery: The number of candidates that each query is compared with.
        seen_in_training: The same figures for the samples that the model was trained on, which give no true
            score. It is None if there are too few of them.
        device: The device that searched, such as `cpu` or `cuda:0`. It is empty if `recall` is None.
    """

    recall: dict[int, float] | None = None
    chance: dict[int, float] | None = None
    queries: int = 0
    gallery: int = 0
    seen_in_training: "CrossModalRecall | None" = None
    device: str = ""


class ModalityEmbeddings(NamedTuple):
    """The videos, audio tracks or distinct sentences of some samples.

    Attributes:
        vectors: Their unit vectors (N, D).
        sample_ids: The samples that each belongs to. Several samples can share a sentence.
    """

    vectors: Vectors
    sample_ids: list[set[int]]


def evaluate_cross_modal(
    model: VideoModel, data: PreparedData, ks: Sequence[int]
) -> dict[str, CrossModalRecall]:
    """Returns the recall in each direction, under names such as `text_to_video`.

    Each direction is scored on the test samples that have both of its modalities.
    """
    split = _choose_split(data)
    rows = np.flatnonzero(np.array(data.splits) == split)
    samples = data.samples(split)

    def measure(videos: IntArray) -> dict[str, CrossModalRecall]:
        return _score_all_directions(model, samples.select_videos(rows[videos]), ks)

    unseen, seen = EvaluationSplit.from_rows(model, data, rows.tolist()).score_unseen_and_seen(measure)
    results = unseen or {}
    for name, seen_recall in (seen or {}).items():
        results[name] = replace(results.get(name, CrossModalRecall()), seen_in_training=seen_recall)
    return results


def compute_cross_modal_recall(
    queries: ModalityEmbeddings, gallery: ModalityEmbeddings, ks: Sequence[int], gpu: int | None = None
) -> CrossModalRecall:
    """Scores one direction. A result is correct if it shares a sample with its query."""
    gallery_rows_of_sample = defaultdict(set)
    for row, sample_ids in enumerate(gallery.sample_ids):
        for sample_id in sample_ids:
            gallery_rows_of_sample[sample_id].add(row)

    _, neighbours, device = knn_search(gallery.vectors, queries.vectors, max(ks), gpu)
    is_correct = np.zeros(neighbours.shape, bool)
    num_correct = []
    for query, sample_ids in enumerate(queries.sample_ids):
        correct_rows: set[int] = set()
        for sample_id in sample_ids:
            correct_rows |= gallery_rows_of_sample[sample_id]
        is_correct[query] = [row in correct_rows for row in neighbours[query].tolist()]
        num_correct.append(len(correct_rows))

    gallery_size = len(gallery.sample_ids)
    return CrossModalRecall(
        recall={k: round(100 * float(is_correct[:, :k].any(axis=1).mean()), 2) for k in sorted(ks)},
        chance=_compute_random_recall(ks, num_correct, gallery_size),
        queries=len(queries.sample_ids),
        gallery=gallery_size,
        device=device,
    )


def _compute_random_recall(ks: Sequence[int], num_correct: list[int], gallery_size: int) -> dict[int, float]:
    """Returns the expected recall of a random ranking, from the number of correct results of each query."""
    distinct_counts, frequencies = np.unique(num_correct, return_counts=True)
    recall = {}
    for k in sorted(ks):
        miss_probabilities = hypergeom.pmf(0, gallery_size, distinct_counts, min(k, gallery_size))
        recall[k] = round(100 * float(1 - np.average(miss_probabilities, weights=frequencies)), 2)
    return recall


def _choose_split(data: PreparedData) -> str:
    for split in ("test", "val"):
        if split in data.splits:
            return split
    log.info("There are no test videos. Hold some out with `vcl prepare --test-share 0.25`, and train again.")
    return "train"


def _score_all_directions(
    model: VideoModel, samples: Samples, ks: Sequence[int]
) -> dict[str, CrossModalRecall]:
    results = {}
    for first, second in model.modality_pairs():
        paired = _select_samples(model, samples, (first, second))
        if len(paired) < 2:
            log.info("No recall between %s and %s, since under 2 of these samples have both.", first, second)
            continue
        of_first = _embed_modality(model, paired, first, second)
        of_second = _embed_modality(model, paired, second, first)
        results[f"{second}_to_{first}"] = compute_cross_modal_recall(of_second, of_first, ks, model.gpu)
        results[f"{first}_to_{second}"] = compute_cross_modal_recall(of_first, of_second, ks, model.gpu)
    return results


def _select_samples(model: VideoModel, samples: Samples, modalities: Sequence[Modality]) -> list[Sample]:
    """Returns the samples that have all these modalities."""
    selected = list(samples)
    if "text" in modalities:
        selected = [sample for sample in selected if sample.cues]
    if "audio" in modalities:
        selected = [sample for sample in selected if sample.has_audio]
        if selected:
            # A video with audio can still have silent segments, whose vectors are zero.
            vectors = model.embed_sample_audio(selected)
            selected = [sample for sample, vector in zip(selected, vectors, strict=True) if vector.any()]
    return selected


def _embed_modality(
    model: VideoModel, samples: list[Sample], modality: Modality, other: Modality
) -> ModalityEmbeddings:
    """Embeds one modality of the samples, in the space that it shares with `other`."""
    if modality == "text":
        samples_of_sentence = defaultdict(set)
        for sample_id, sample in enumerate(samples):
            for cue in sample.cues:
                samples_of_sentence[cue.text].add(sample_id)
        vectors = model.embed_sentences(list(samples_of_sentence), other)
        return ModalityEmbeddings(vectors, list(samples_of_sentence.values()))
    if modality == "audio":
        vectors = model.embed_sample_audio(samples, other)
    else:
        vectors = model.embed_samples(samples, other)
    return ModalityEmbeddings(vectors, [{sample_id} for sample_id in range(len(samples))])
