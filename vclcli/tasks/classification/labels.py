"""Which labelled videos a classifier learns from."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from vclcli.data.prepared import PreparedData
from vclcli.data.samples import Samples
from vclcli.support.errors import require
from vclcli.support.report import counted, first_few, log
from vclcli.tasks.course import Material, tags_of


def labelled_material(data: PreparedData, per_class: int | None, seed: int) -> Material:
    """Of the training side. With one seed, a smaller `per_class` takes a part of a larger one's videos."""
    rows: dict[str, list[int]] = defaultdict(list)
    for row in np.random.default_rng([seed, 4]).permutation(data.labelled("train")).tolist():
        rows[data.labels[row]].append(row)
    classes = sorted(rows)
    require(
        len(classes) >= 2,
        f"{data.folder}: its training side has {counted(len(classes), 'class', 'classes')}, and a classifier "
        "needs at least 2. Prepare a folder for each class, or a list with a `label` column.",
    )
    if short := [name for name in classes if len(rows[name]) < (per_class or 0)]:
        log.info("Fewer than %d labelled videos, all of which are used: %s.", per_class, first_few(short))
    chosen = {row: number for number, name in enumerate(classes) for row in rows[name][:per_class]}
    samples = data.samples("train").of_videos(chosen)
    labels = tuple(chosen[video] for video in samples.videos.tolist())
    return Material(samples, tags_of(data, samples), tuple(classes), labels)


def with_target(source: Material, target: PreparedData) -> Material:
    """Adds the target's training side, without its labels."""
    samples = target.samples("train")
    require(len(samples) >= 2, f"{target.folder}: adapting takes at least 2 training samples. Add videos.")
    return replace(_with_unlabelled(source, samples), target_hold=target.hold)


def with_the_rest(source: Material, data: PreparedData) -> Material:
    """Adds the other videos of the training side, without their labels."""
    samples = data.samples("train")
    others = np.setdiff1d(samples.videos, source.samples.videos).tolist()
    return _with_unlabelled(source, samples.of_videos(others))


def _with_unlabelled(source: Material, samples: Samples) -> Material:
    labels = source.labels + (-1,) * len(samples)
    return Material(source.samples + samples, source.tags, source.classes, labels)
