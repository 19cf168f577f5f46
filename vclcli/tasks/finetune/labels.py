"""Chooses the labelled and unlabelled samples that a classifier trains on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.samples import Samples
from vclcli.methods.timeline import BACKGROUND
from vclcli.support.errors import UsageError, require
from vclcli.support.reporting import format_truncated_list, log, pluralize
from vclcli.tasks.finetune.stretches import list_stretch_rows
from vclcli.training.plans.prepared import TrainingSet, sample_knn_labels

NO_LABEL = -1
_RNG_STREAM = 4  # This keeps the choice of labels independent of the other uses of a run's seed.


def build_labelled_set(
    data: PreparedData, labels_per_class: int | None, seed: int, background_rows: Sequence[int] = ()
) -> TrainingSet:
    """Builds a training set from the labelled videos of the training split.

    Args:
        data: The prepared set.
        labels_per_class: The number of videos to draw from each class, or None for all. With the same seed,
            a smaller number draws a subset of a larger one's videos.
        seed: The seed of that draw.
        background_rows: Unlabelled rows that make up a last class, `BACKGROUND`.
    """
    rng = np.random.default_rng([seed, _RNG_STREAM])
    rows_by_class: dict[str, list[int]] = defaultdict(list)
    for row in rng.permutation(data.get_labelled_rows("train")).tolist():
        rows_by_class[data.labels[row]].append(row)

    classes = sorted(rows_by_class)
    if classes and background_rows:
        rows_by_class[BACKGROUND] = list(background_rows)
        classes.append(BACKGROUND)
    if len(classes) < 2:
        fix = "Prepare a folder for each class, or a list with a `label` column."
        if list_stretch_rows(data, data.get_labelled_rows("train")):
            fix = (
                "If its recordings show that class nowhere else, give --fully-labelled all, and the "
                "unlabelled time is the second. Otherwise label some stretches of something else."
            )
        raise UsageError(
            f"{data.folder}: its training split has {pluralize(len(classes), 'class', 'classes')}, and a "
            f"classifier needs at least 2. {fix}"
        )
    if labels_per_class is not None:
        small_classes = [name for name in classes if len(rows_by_class[name]) < labels_per_class]
        if small_classes:
            log.info(
                "Fewer than %d labelled videos, all of which are used: %s.",
                labels_per_class,
                format_truncated_list(small_classes),
            )

    label_of_row = {}
    for label, name in enumerate(classes):
        for row in rows_by_class[name][:labels_per_class]:
            label_of_row[row] = label
    samples = data.samples(None if background_rows else "train").select_videos(label_of_row)
    return TrainingSet(
        samples=samples,
        knn_labels=sample_knn_labels(data, samples),
        classes=tuple(classes),
        labels=tuple(label_of_row[row] for row in samples.video_indices.tolist()),
    )


def add_target_domain(labelled: TrainingSet, target: PreparedData) -> TrainingSet:
    """Appends the target domain's training split, without its labels."""
    samples = target.samples("train")
    require(len(samples) >= 2, f"{target.folder}: adapting takes at least 2 training samples. Add videos.")
    return replace(_append_unlabelled(labelled, samples), target_hold=target.read_lock)


def add_unlabelled_videos(labelled: TrainingSet, data: PreparedData) -> TrainingSet:
    """Appends the other videos of the training split, without their labels."""
    samples = data.samples("train")
    other_rows = np.setdiff1d(samples.video_indices, labelled.samples.video_indices).tolist()
    return _append_unlabelled(labelled, samples.select_videos(other_rows))


def _append_unlabelled(labelled: TrainingSet, samples: Samples) -> TrainingSet:
    return replace(
        labelled, samples=labelled.samples + samples, labels=labelled.labels + (NO_LABEL,) * len(samples)
    )
