"""Measures a model's retrieval recall beside that of the untrained network, and writes its page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vclcli.data.build.footage import open_footage
from vclcli.data.loading.sampling import IntArray
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.samples import Sample
from vclcli.inference.evaluation.cross_modal import CrossModalRecall, evaluate_cross_modal
from vclcli.inference.evaluation.recall import (
    DEFAULT_KS,
    RecallScores,
    RetrievalEvaluator,
    has_retrieval_labels,
)
from vclcli.inference.evaluation.video_vectors import whitens_itself
from vclcli.inference.loading import open_model
from vclcli.inference.search.catalogue import Hit
from vclcli.inference.search.holdings import build_item
from vclcli.inference.search.knn import Vectors, check_k_values, join_devices
from vclcli.support.errors import require, translate_os_errors
from vclcli.support.files import StrPath
from vclcli.support.outputs import check_output_files, resolve_output_file
from vclcli.tasks.plots.neighbours_page import NeighboursPage

_MAX_PAGE_QUERIES = 30
_PAGE_NEIGHBOURS = 5


@dataclass(frozen=True)
class RecallResult:
    """The retrieval scores of a model. They leave out any test video that the model was trained on.

    Attributes:
        recall: For each k, the percentage of test videos whose k nearest training videos include their class.
            It is None if the model has seen every test video, or if the set has no labels.
        untrained: The same percentages for the same network with its random initial weights, or None.
        queries: The number of test videos that these scores are of.
        gallery: The number of training videos that each test video is compared with.
        classes: The number of classes among the test and training videos.
        protocol: A short description of how the scores were measured.
        data: The folder of the prepared set.
        checkpoint: The file of the model, or the name of its weights.
        across: The recall between modalities, under names such as `text_to_video`. It is empty unless the
            model has learned from audio or text.
        device: The device that searched, such as `cpu` or `cuda:0`. If several shared the work, they are
            listed with commas between.
        seen_in_training: The scores of the test videos that the model was trained on, or that have a copy
            among the training videos. They are no true score. It is None if there are no such videos.
        interval: For each k, the low and high ends of the 95% interval of `recall`, from resampling the
            groups of test videos, or None.
        raw: The recall of the features before any standardisation or whitening, which is what papers score,
            or None.
        whitened: The recall with both, or None. A model that does not whiten itself, such as one of
            `weights`, is whitened with the statistics of the training videos.
    """

    recall: dict[int, float] | None
    untrained: dict[int, float] | None
    queries: int
    gallery: int
    classes: int
    protocol: str
    data: Path
    checkpoint: Path
    across: dict[str, CrossModalRecall]
    device: str
    seen_in_training: RecallScores | None = None
    interval: dict[int, tuple[float, float]] | None = None
    raw: dict[int, float] | None = None
    whitened: dict[int, float] | None = None


@translate_os_errors
def retrieve(
    data: StrPath | None = None,
    checkpoint: StrPath | None = None,
    *,
    k: Sequence[int] = DEFAULT_KS,
    html: StrPath | None = None,
    weights: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> RecallResult:
    """Measures recall at k on a labelled set, beside that of the same network before training.

    Each test video queries the training videos. A model that has learned from audio or text is also scored
    between modalities, which needs no labels.

    Args:
        data: A prepared set, or a folder of videos. The default is the newest set in the workspace, or else
            the set that the model was trained on.
        checkpoint: A run or an export. The default is the newest run in the workspace.
        k: The numbers of nearest neighbours at which to measure recall.
        html: An HTML page to write, with moving thumbnails of up to 30 test videos and 5 neighbours of each.
        weights: Pretrained weights to use as they are in place of `checkpoint`, named as for `load`.
        settings: Recipe keys for `weights`, such as `{"size": 224}`.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        overwrite: Whether `html` may replace a file that vcl did not write.

    Returns:
        The scores, in per cent.
    """
    check_k_values(k)
    page_path = resolve_output_file(html, ".html", ".htm")
    check_output_files([page_path], overwrite=overwrite)
    model = open_model(checkpoint, weights=weights, settings=settings, device=device)
    prepared = open_footage(data, model, model.training.data)

    across = evaluate_cross_modal(model, prepared, k) if model.modality_pairs() else {}
    if across and not has_retrieval_labels(prepared):
        require(not html, "--html shows classes, and the data has none. Use it with --text or --audio.")
        return RecallResult(
            recall=None,
            untrained=None,
            queries=0,
            gallery=0,
            classes=0,
            protocol="each modality of a sample queries another, by cosine",
            data=prepared.folder,
            checkpoint=model.path,
            across=across,
            device=_list_cross_modal_devices(across),
        )

    evaluator = RetrievalEvaluator(prepared)
    ((_, vectors),) = evaluator.videos.embed([model])
    evaluation = evaluator.build_evaluation(model)
    unseen, seen = evaluator.compute_recall(evaluation, vectors, k, model.gpu)
    if page_path:
        queries = evaluation.unseen if unseen else evaluation.seen
        page = _build_page(prepared, evaluator, vectors.trained, queries, model.gpu)
        page.write(page_path, _summarise_page(unseen, seen, len(page)))

    whitened = "only the baseline" if model.settings.whiten else "nothing"
    if whitens_itself(model):
        whitened = "features"
    return RecallResult(
        recall=unseen.recall if unseen else None,
        untrained=unseen.untrained if unseen else None,
        queries=unseen.queries if unseen else 0,
        gallery=len(evaluator.gallery_rows),
        classes=int(evaluator.labels.max()) + 1,
        protocol=f"test videos query training videos by cosine; mean of up to {model.settings.test_clips} "
        f"centre-cropped clips; {whitened} whitened on the training split",
        data=prepared.folder,
        checkpoint=model.path,
        across=across,
        device=join_devices([evaluator.device, _list_cross_modal_devices(across)]),
        seen_in_training=seen,
        interval=unseen.interval if unseen else None,
        raw=unseen.raw if unseen else None,
        whitened=unseen.whitened if unseen else None,
    )


def _list_cross_modal_devices(across: Mapping[str, CrossModalRecall]) -> str:
    parts = [part for scores in across.values() for part in (scores, scores.seen_in_training) if part]
    return join_devices(part.device for part in parts)


def _build_page(
    data: PreparedData, evaluator: RetrievalEvaluator, vectors: Vectors, queries: IntArray, gpu: int | None
) -> NeighboursPage:
    """Builds a page of some of `queries`, evenly spread over the classes. A video shows its first segment."""
    samples = data.samples()

    def get_first_sample(row: int) -> Sample:
        return samples[int(samples.video_indices.searchsorted(row))]

    scores, neighbours, _ = evaluator.search(vectors, _PAGE_NEIGHBOURS, gpu)
    by_class = sorted(queries.tolist(), key=lambda query: data.labels[evaluator.query_rows[query]])
    positions = np.linspace(0, len(by_class) - 1, min(len(by_class), _MAX_PAGE_QUERIES)).round().astype(int)
    page = NeighboursPage()
    for position in positions:
        query = by_class[position]
        hits = []
        for neighbour, score in zip(neighbours[query].tolist(), scores[query].tolist(), strict=True):
            hits.append(Hit(build_item(data, get_first_sample(evaluator.gallery_rows[neighbour])), score))
        row = evaluator.query_rows[query]
        page.add_row(data.paths[row], get_first_sample(row), hits, data.labels[row])
    return page


def _summarise_page(unseen: RecallScores | None, seen: RecallScores | None, num_shown: int) -> str:
    scores = unseen or seen
    assert scores is not None  # Every test video is in one part or the other.
    figures = ", ".join(
        f"R@{k} {recall:.1f} (untrained {scores.untrained[k]:.1f})" for k, recall in scores.recall.items()
    )
    warning = "" if unseen else "No true score: all of these videos were seen in training. On them, "
    return (
        f"{warning}{figures}. R@k is the percentage of test videos whose k nearest training videos include "
        f"their class. Shown: {num_shown} of {scores.queries:,} test videos, evenly spread over the classes."
    )
