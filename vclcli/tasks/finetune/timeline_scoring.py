"""Scores a finished classifier's timelines of the long test recordings, and draws them."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from vclcli.data.loading.sampling import FloatArray
from vclcli.data.store.prepared import PreparedData
from vclcli.inference.evaluation.events import Comparison, Event, TimelineScores, score_timelines
from vclcli.inference.evaluation.split import get_eval_rows, list_unseen_rows
from vclcli.inference.model import VideoModel
from vclcli.inference.timelines.scoring import has_timeline_head, score_takes
from vclcli.inference.timelines.segments import list_segments
from vclcli.methods.timeline import TimelineOptions
from vclcli.tasks.finetune.stretches import (
    join_with_context,
    list_background_rows,
    list_recording_rows,
    list_stretch_rows,
)
from vclcli.tasks.plots.timelines import plot_timelines

_MARGIN_SECONDS = 60  # Sparse labels in a day's recording are scored without reading the whole day.


class TimelineEvaluation(NamedTuple):
    """The scores, if any recording could be scored, and a timeline head's class probabilities by row."""

    scores: TimelineScores | None
    probabilities: dict[int, FloatArray]


def evaluate_timelines(model: VideoModel, data: PreparedData, picture_path: Path) -> TimelineEvaluation:
    """Scores the test recordings that have labelled stretches, and that the model has never seen."""
    rows = list_unseen_rows(model, data, _list_test_rows(model, data))
    if not rows:
        return TimelineEvaluation(None, {})
    samples = data.samples().select_videos(rows)
    takes, take_of_sample = join_with_context(data, samples, _MARGIN_SECONDS)
    scored = score_takes(model, takes)

    starts, ends = data.manifest["start"].to_numpy(), data.manifest["end"].to_numpy()
    rows_by_take: dict[int, set[int]] = defaultdict(set)
    for take, row in zip(take_of_sample.tolist(), samples.video_indices.tolist(), strict=True):
        rows_by_take[take].add(row)
    comparisons = []
    probabilities: dict[int, FloatArray] = {}
    lanes: dict[str, dict[str, list[Event]]] = defaultdict(lambda: {"labels": [], "predicted": []})
    for take, windows in enumerate(scored):
        own = sorted(rows_by_take[take])
        own_starts, own_ends = starts[own].clip(windows.starts[0]), ends[own].clip(max=windows.ends[-1])
        truth = list(map(Event, own_starts.tolist(), own_ends.tolist(), [data.labels[row] for row in own]))
        predicted = [
            Event(each.start, each.end, each.label) for each in list_segments(windows, model.classes)
        ]
        comparisons.append(Comparison(truth, predicted))
        lanes[data.paths[own[0]]]["labels"] += truth
        lanes[data.paths[own[0]]]["predicted"] += predicted
        if has_timeline_head(model):
            probabilities.update(zip(own, windows.average(own_starts, own_ends), strict=True))

    scores = score_timelines(comparisons, model.classes, len(lanes))
    title = f"Frame accuracy {scores.frame_accuracy:.1f}% (largest class: {scores.largest_class:.1f}%)"
    plot_timelines(picture_path, lanes, title)
    return TimelineEvaluation(scores, probabilities)


def _list_test_rows(model: VideoModel, data: PreparedData) -> list[int]:
    list_rows = list_stretch_rows if has_timeline_head(model) else list_recording_rows
    rows = list_rows(data, get_eval_rows(data))
    if rows and isinstance(model.recipe.options, TimelineOptions):
        rows += list_background_rows(data, model.recipe.options.fully_labelled, data.splits[rows[0]])
    return rows
