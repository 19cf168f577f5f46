"""Finds out, for each run, which test videos it gets right by each measure."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from vclcli.data.loading.sampling import FloatArray, IntArray
from vclcli.inference.evaluation.recall import RecallScores, RetrievalEvaluator
from vclcli.inference.evaluation.video_vectors import VideoVectors
from vclcli.inference.model import VideoModel

LINEAR = "linear"


@dataclass(frozen=True)
class RunOutcomes:
    """How one run, or a baseline, did on the Q test videos.

    Attributes:
        unseen: The recall on the videos that it has never seen, if any.
        seen: The recall on those that it was trained on, if any.
        by_measure: Under names such as `R@1`, whether it got each video right (Q,). That is NaN for a video
            that it has seen. It is empty if there is no other.
    """

    unseen: RecallScores | None = None
    seen: RecallScores | None = None
    by_measure: dict[str, FloatArray] = field(default_factory=dict)


def score_models(
    evaluator: RetrievalEvaluator, models: Sequence[VideoModel], ks: Sequence[int], *, linear: bool
) -> list[RunOutcomes]:
    """Returns the outcomes of each model, in order."""
    outcomes = {}
    for model, vectors in evaluator.videos.embed(models):
        evaluation = evaluator.build_evaluation(model)
        unseen, seen = evaluator.compute_recall(evaluation, vectors, ks, model.gpu)
        by_measure = _measure(evaluator, vectors, evaluation.unseen, ks, model, linear=linear)
        outcomes[model] = RunOutcomes(unseen, seen, by_measure)
    return [outcomes[model] for model in models]


def score_motion_histogram(
    evaluator: RetrievalEvaluator, runs: Sequence[RunOutcomes], ks: Sequence[int], *, linear: bool
) -> RunOutcomes:
    """Returns the outcomes of the baseline, on every test video that some run is scored on."""
    is_scored = [~np.isnan(outcomes) for run in runs for outcomes in run.by_measure.values()]
    queries = np.flatnonzero(np.any(is_scored, axis=0))
    vectors = evaluator.videos.embed_by_motion_histogram()
    return RunOutcomes(by_measure=_measure(evaluator, vectors, queries, ks, None, linear=linear))


def _measure(
    evaluator: RetrievalEvaluator,
    vectors: VideoVectors,
    queries: IntArray,
    ks: Sequence[int],
    model: VideoModel | None,
    *,
    linear: bool,
) -> dict[str, FloatArray]:
    if len(queries) == 0:
        return {}
    gpu, smallest_k = model.gpu if model else None, min(ks)
    hits = {f"R@{k}": each for k, each in evaluator.find_hits(vectors.trained, ks, gpu).items()}
    if linear:
        hits[LINEAR] = evaluator.classify_linearly(
            vectors.raw, model.device if model else torch.device("cpu")
        )
    others = {"raw": vectors.raw, "whitened": vectors.whitened, "untrained": vectors.untrained}
    for name, other in others.items():
        if other is not None:
            hits[f"{name} R@{smallest_k}"] = evaluator.find_hits(other, [smallest_k], gpu)[smallest_k]
    return {name: evaluator.keep_only(each, queries) for name, each in hits.items()}
