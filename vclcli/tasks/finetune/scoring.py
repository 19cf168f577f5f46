"""Scores a finished classifier on the test split, and draws its confusion matrix."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from vclcli.data.loading.sampling import FloatArray, IntArray
from vclcli.data.store.prepared import PreparedData
from vclcli.inference.evaluation.accuracy import Accuracy, compute_accuracy
from vclcli.inference.evaluation.split import EvaluationSplit, get_eval_rows
from vclcli.inference.model import VideoModel
from vclcli.methods.timeline import BACKGROUND
from vclcli.support.reporting import NO_CLASS, format_truncated_list, log, pluralize
from vclcli.tasks.plots.confusion import plot_confusion_matrix


def evaluate_classifier(
    model: VideoModel, data: PreparedData, confusion_path: Path, known: Mapping[int, FloatArray]
) -> tuple[Accuracy | None, Accuracy | None]:
    """Scores a classifier on the labelled test videos, or on the val videos if there are none.

    Args:
        model: The classifier.
        data: The prepared set that holds the videos.
        confusion_path: Where to draw the confusion matrix of the unseen videos, if there are any.
        known: The class probabilities of the rows that a timeline has scored already.

    Returns:
        The accuracy on the videos that the model has never seen, and on those that it was trained on. Each
        is None if there is no such video.
    """
    rows = get_eval_rows(data)
    if not rows:
        log.info("No accuracy, since %s holds no labelled test videos.", data.folder)
        return None, None
    if not data.get_labelled_rows("test"):
        log.info("There are no labelled test videos, so the val videos are scored.")

    others = [row for row in rows if row not in known]
    by_row = {
        **known,
        **dict(zip(others, _classify_videos(model, data, others) if others else [], strict=True)),
    }
    scores = np.array([by_row[row] for row in rows])
    classes = model.classes
    is_empty = ~scores.any(axis=1)  # A timeline found nothing going on there.
    if is_empty.any():
        classes = list(dict.fromkeys([*classes, BACKGROUND]))
        scores = np.pad(scores, ((0, 0), (0, len(classes) - scores.shape[1])))
        scores[is_empty, -1] = 1
    class_names, targets = _index_labels([data.labels[row] for row in rows], classes)

    def measure(indices: IntArray) -> Accuracy:
        return compute_accuracy(scores[indices], targets[indices], class_names)

    evaluation = EvaluationSplit.from_rows(model, data, rows)
    on_unseen, on_seen = evaluation.score_unseen_and_seen(measure)
    if on_unseen:
        predictions = scores[evaluation.unseen].argmax(axis=1)
        title = f"Top-1 accuracy {on_unseen.top1:.1f}% on {pluralize(on_unseen.tested, 'video')}"
        names = [name or NO_CLASS for name in class_names]
        plot_confusion_matrix(confusion_path, names, targets[evaluation.unseen], predictions, title)
    return on_unseen, on_seen


def _classify_videos(model: VideoModel, data: PreparedData, rows: list[int]) -> FloatArray:
    """Returns the class probabilities (videos, classes) of each manifest row, summed over its samples."""
    position_of_row = {row: position for position, row in enumerate(rows)}
    samples = data.samples().select_videos(rows)
    probabilities = model.classify_samples(samples)
    scores = np.zeros((len(rows), len(model.classes)))
    np.add.at(scores, [position_of_row[row] for row in samples.video_indices.tolist()], probabilities)
    return scores


def _index_labels(labels: list[str], trained_classes: list[str]) -> tuple[list[str], IntArray]:
    """Returns all class names, with those that training lacked at the end, and the index of each label."""
    untrained_classes = sorted(set(labels) - set(trained_classes))
    if untrained_classes:
        log.warning(
            "%s no training video, and can only be wrong: %s.",
            pluralize(len(untrained_classes), "test class has", "test classes have"),
            format_truncated_list(untrained_classes),
        )
    class_names = [*trained_classes, *untrained_classes]
    index_of_class = {name: index for index, name in enumerate(class_names)}
    return class_names, np.array([index_of_class[label] for label in labels])
