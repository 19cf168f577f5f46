"""Recall at k: how often a test video has one of its class among its k nearest training videos."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from vclcli.core.whitening import whitening_matrix
from vclcli.data.prepared import PreparedData, Sample
from vclcli.data.store import file_key
from vclcli.support.errors import UsageError, explained, require
from vclcli.support.files import StrPath, output_file
from vclcli.support.report import counted, log
from vclcli.tasks.inputs import open_data
from vclcli.tasks.retrieval import page
from vclcli.tasks.retrieval.index import Index
from vclcli.tasks.retrieval.model import Model
from vclcli.tasks.retrieval.neighbours import Vectors, nearest, unit

USUAL_KS = (1, 5, 10, 20)
_PAGE_QUERIES, _PAGE_NEIGHBOURS = 30, 5


@dataclass(frozen=True)
class RecallResult:
    recall: dict[int, float]  # per cent, by k
    untrained: dict[int, float]
    queries: int
    gallery: int
    classes: int
    protocol: str
    data: Path
    checkpoint: Path


@explained
def retrieve(
    data: StrPath | None = None,
    checkpoint: StrPath | None = None,
    *,
    k: Sequence[int] = USUAL_KS,
    html: StrPath | None = None,
    device: str = "auto",
) -> RecallResult:
    """Score a run on labelled data, beside the same network before training."""
    require(len(k) > 0 and min(k) >= 1, "--k must be at least 1.")
    page_path = output_file(html, ".html", ".htm")
    model = Model(checkpoint, device)
    prepared = open_data(data, model.checkpoint.data)
    train, test = _sides(prepared)
    index = Index(model, prepared)
    positions = {row: position for position, row in enumerate(train + test)}
    samples = [sample for sample in index.samples if sample.video in positions]
    _warn_of_leak(model, samples, set(test))
    trained, untrained = model.vectors_beside_untrained(samples, prepared.samples("train"))
    index.add(samples, trained)

    owners = [positions[sample.video] for sample in samples]
    trained, untrained = _by_video(trained, owners), _whitened(_by_video(untrained, owners), len(train))
    labels = np.unique([prepared.labels[row] for row in positions], return_inverse=True)[1]

    def search(vectors: Vectors) -> tuple[Vectors, NDArray[np.int64]]:
        return nearest(vectors[: len(train)], vectors[len(train) :], max(*k, _PAGE_NEIGHBOURS), model.gpu)

    scores, found = search(trained)
    result = RecallResult(
        recall=recall_at(k, labels[found], labels[len(train) :]),
        untrained=recall_at(k, labels[search(untrained)[1]], labels[len(train) :]),
        queries=len(test),
        gallery=len(train),
        classes=int(labels.max()) + 1,
        protocol=f"test videos query training videos by cosine; mean of up to {model.settings.test_clips} "
        "centre-cropped clips; features whitened on the training side",
        data=prepared.folder,
        checkpoint=model.checkpoint.path,
    )
    if page_path:
        _write_page(page_path, result, prepared, test, np.array(train)[found], scores)
    return result


def recall_at(ks: Sequence[int], found: NDArray[np.int64], wanted: NDArray[np.int64]) -> dict[int, float]:
    """From the labels of each query's neighbours (Q, K), and its own (Q,)."""
    hits = found == wanted[:, None]
    return {k: round(100 * float(hits[:, :k].any(axis=1).mean()), 2) for k in sorted(ks)}


def _sides(data: PreparedData) -> tuple[list[int], list[int]]:
    train, test = data.labelled("train"), data.labelled("test")
    if not test and (test := data.labelled("val")):
        log.info("There are no labelled test videos, so the val videos are the queries.")
    if not (train and test):
        lacking = "labels" if not (train or test) else f"labelled {'test' if train else 'training'} videos"
        raise UsageError(
            f"{data.folder}: it has no {lacking}, so there is no recall to measure. Search it with "
            "--query VIDEO, or prepare class folders with a training and a test side."
        )
    return train, test


def _warn_of_leak(model: Model, samples: list[Sample], test: set[int]) -> None:
    seen = set(model.checkpoint.trained_on.split())
    if leaked := test & {sample.video for sample in samples if file_key(sample.entry) in seen}:
        log.warning(
            "This run was trained on %s, so its recall is too high.", counted(len(leaked), "test video")
        )


def _by_video(vectors: Vectors, owners: list[int]) -> Vectors:
    """A long video counts once, as the mean of its segments."""
    sums = np.zeros((max(owners) + 1, vectors.shape[1]), np.float32)
    np.add.at(sums, owners, vectors)
    return unit(sums)


def _whitened(vectors: Vectors, gallery: int) -> Vectors:
    """By the first `gallery` rows. A trained encoder whitens its own features, so the baseline must too."""
    scaled = (vectors - vectors[:gallery].mean(axis=0)) / (vectors[:gallery].std(axis=0) + 1e-6)
    correlation = torch.from_numpy(scaled[:gallery].T @ scaled[:gallery] / gallery)
    return unit(scaled @ whitening_matrix(correlation).numpy())


def _write_page(
    path: Path,
    result: RecallResult,
    data: PreparedData,
    test: list[int],
    found: NDArray[np.int64],
    scores: Vectors,
) -> None:
    first = {sample.video: sample for sample in reversed(data.samples())}
    by_class = sorted(range(len(test)), key=lambda query: data.labels[test[query]])
    spread = np.linspace(0, len(test) - 1, min(len(test), _PAGE_QUERIES)).round().astype(int)
    rows = [
        [page.card(data, first[test[query]])]
        + [page.card(data, first[row], score) for row, score in zip(found[query], scores[query], strict=True)]
        for query in (by_class[place] for place in spread)
    ]
    figures = ", ".join(
        f"R@{k} {value:.1f} (untrained {result.untrained[k]:.1f})" for k, value in result.recall.items()
    )
    summary = f"{figures}. Shown: {len(rows)} of {len(test):,} test videos, evenly spread over the classes."
    page.write(path, summary, [row[: 1 + _PAGE_NEIGHBOURS] for row in rows])
