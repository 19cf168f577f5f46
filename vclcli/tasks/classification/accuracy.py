"""Scores a classifier on the test side of a set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from vclcli.data.prepared import PreparedData
from vclcli.data.samples import Samples
from vclcli.data.sampling import Integers, Reals
from vclcli.support import team
from vclcli.support.report import counted, first_few, log
from vclcli.tasks.classification.classifier import Classifier
from vclcli.tasks.classification.confusion import draw_confusion
from vclcli.tasks.retrieval.scoring import scored_rows, warn_of_leak
from vclcli.training.checkpoint import Checkpoint
from vclcli.training.device import choose_device


@dataclass(frozen=True)
class Accuracy:
    """In per cent. Without labelled test videos there is none."""

    tested: int = 0
    top1: float | None = None
    top5: float | None = None
    mean_class: float | None = None
    majority: float | None = None  # of always naming the largest test class
    per_class: dict[str, float] = field(default_factory=dict)
    confusion: Path | None = None


def score(state: Checkpoint, data: PreparedData, picture: Path) -> Accuracy:
    rows = scored_rows(data)
    if not rows:
        log.info("No accuracy, since %s holds no labelled test videos.", data.folder)
        return Accuracy()
    if not data.labelled("test"):
        log.info("There are no labelled test videos, so the val videos are scored.")
    places = {row: place for place, row in enumerate(rows)}
    samples = data.samples().of_videos(places)
    warn_of_leak(state, samples, "accuracy")
    by_video = np.zeros((len(rows), len(state.classes)))
    probabilities = np.concatenate(team.in_parts(_probabilities, samples, state))
    np.add.at(by_video, [places[video] for video in samples.videos.tolist()], probabilities)

    names, truth = list(state.classes), [data.labels[row] for row in rows]
    if unseen := sorted(set(truth) - set(names)):
        log.warning(
            "%s no training video, and can only be wrong: %s.",
            counted(len(unseen), "test class has", "test classes have"),
            first_few(unseen),
        )
    numbers = {name: number for number, name in enumerate(names + unseen)}
    wanted = np.array([numbers[name] for name in truth])
    accuracy = accuracy_of(by_video, wanted, list(numbers), picture)
    draw_confusion(picture, list(numbers), wanted, by_video.argmax(axis=1), f"Top-1 {accuracy.top1:.1f}%")
    return accuracy


def _probabilities(samples: Samples, state: Checkpoint) -> Reals:
    return Classifier(state, choose_device(state.recipe.run.device)).probabilities(samples)


def accuracy_of(scores: Reals, wanted: Integers, names: Sequence[str], picture: Path | None) -> Accuracy:
    """From each video's scores (N, classes) and its true class (N,)."""
    hits = np.argsort(-scores, axis=1, kind="stable")[:, :5] == wanted[:, None]
    per_class = {names[number]: 100 * float(hits[wanted == number, 0].mean()) for number in np.unique(wanted)}
    return Accuracy(
        tested=len(wanted),
        top1=round(100 * float(hits[:, 0].mean()), 2),
        top5=round(100 * float(hits.any(axis=1).mean()), 2),
        mean_class=round(float(np.mean(list(per_class.values()))), 2),
        majority=round(100 * max(Counter(wanted.tolist()).values()) / len(wanted), 2),
        per_class={name: round(value, 2) for name, value in per_class.items()},
        confusion=picture,
    )
