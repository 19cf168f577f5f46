"""Classifies new videos as a whole, or as a timeline of segments."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from vclcli.data.loading.sampling import FloatArray
from vclcli.data.store.samples import Sample
from vclcli.data.store.segments import MIN_SEGMENT_SECONDS
from vclcli.inference.loading import open_model
from vclcli.inference.search.knn import check_k_values
from vclcli.inference.search.where import Where
from vclcli.inference.zero_shot import parse_classes
from vclcli.methods.networks import Ability
from vclcli.support.errors import require, translate_os_errors
from vclcli.support.files import StrPath, absolute_path, as_path_list
from vclcli.tasks.predict.scoring import score_by_classifier, score_by_names
from vclcli.tasks.predict.timeline import segment_timeline


@dataclass(frozen=True)
class Prediction:
    """One of the likeliest classes of a video, or of a segment of its timeline.

    Attributes:
        path: The video's path, as it was given. A video that was found in a folder has its absolute path.
        start: The time in the video at which the segment begins, in seconds.
        end: The time at which the segment ends, in seconds.
        rank: The position of this class among the segment's likeliest, from 1.
        label: The name of the class.
        score: The probability that the model gives the class, in per cent.
    """

    path: str
    start: float
    end: float
    rank: int
    label: str
    score: float


@translate_os_errors
def predict(
    videos: StrPath | Sequence[StrPath],
    checkpoint: StrPath | None = None,
    *,
    classes: str | Sequence[str] = (),
    k: int = 1,
    window: float | None = None,
    where: str | Sequence[str] = (),
    weights: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
) -> list[Prediction]:
    """Classifies videos with a fine-tuned model, or by the names of the classes alone.

    The answer is always one of the classes, even for footage that shows none of them.

    Args:
        videos: Video files, or folders to search for them. One that cannot be read is skipped with a warning.
        checkpoint: The run of `finetune` or, with `classes`, a run that has learned from text. By default it
            is the workspace's newest.
        classes: Two or more names or descriptions to choose between, for a model that knows text. If `videos`
            is one folder, its vectors are kept in the index that a search uses.
        k: The number of likeliest classes to give for each video or segment.
        window: The length in seconds of the windows that are classified and then joined into a timeline. By
            default only videos over 30 seconds get a timeline. With 0, each video gets one label.
        where: One or more conditions such as `"path=2024/*"`, which a video must meet. The fields are `path`,
            and the `label` and `split` that its folders give it.
        weights: A pretrained model that knows text, such as `hf:google/siglip2-base-patch16-224`, to use with
            `classes` in place of `checkpoint`.
        settings: Recipe keys for `weights`, such as `{"test_clips": 8}`.
        device: The device to run on, such as `cpu` or `cuda`. With `auto`, a GPU is used if there is one.

    Returns:
        Up to `k` rows for each video or segment, in order of video, time and rank.
    """
    check_k_values([k])
    if window:
        require(
            MIN_SEGMENT_SECONDS <= window < math.inf,
            f"--window must be 0, or {MIN_SEGMENT_SECONDS} s or more.",
        )
    paths = as_path_list(videos)
    video_filter = Where.parse(where)
    names = parse_classes(classes) if classes else []
    require(
        bool(names) or not weights,
        "Pretrained weights know no classes. Name them, as in --classes cooking --classes cycling, or train "
        "a classifier with `vcl finetune --weights`.",
    )
    ability: Ability = "text" if names else "classes"
    model = open_model(checkpoint, ability=ability, weights=weights, settings=settings, device=device)

    sources = [absolute_path(path) for path in paths]
    if names:
        scored = score_by_names(model, names, sources, window, video_filter)
    else:
        scored = score_by_classifier(model, sources, window, video_filter)

    given_names = {source: os.fspath(path) for source, path in zip(sources, paths, strict=True)}
    predictions = []
    for path, windows, probabilities in scored:
        name = given_names.get(path, str(path))
        for segment in [slice(None)] if window == 0 else _segment_each_stretch(windows, probabilities):
            predictions += _rank_classes(
                name, windows[segment], probabilities[segment], names or model.classes, k
            )
    return predictions


def _segment_each_stretch(windows: list[Sample], probabilities: FloatArray) -> list[slice]:
    """Returns the runs of windows that have one class, given their probabilities. None crosses a gap."""
    after_gaps = [index for index in range(1, len(windows)) if windows[index].start > windows[index - 1].end]
    return [
        slice(first + run.start, first + run.stop)
        for first, stop in pairwise([0, *after_gaps, len(windows)])
        for run in segment_timeline(probabilities[first:stop])
    ]


def _rank_classes(
    name: str, windows: list[Sample], probabilities: FloatArray, classes: list[str], k: int
) -> list[Prediction]:
    """Returns the `k` likeliest classes of a segment, from its windows' probabilities (N, classes)."""
    mean = probabilities.mean(axis=0)
    likeliest = np.argsort(-mean, kind="stable")[:k]
    return [
        Prediction(
            path=name,
            start=windows[0].start,
            end=windows[-1].end,
            rank=rank,
            label=classes[index],
            score=round(100 * float(mean[index]), 2),
        )
        for rank, index in enumerate(likeliest, 1)
    ]
