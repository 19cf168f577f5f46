"""Classifies new videos as a whole, or as a timeline of segments."""

import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vclcli.data.store.segments import MIN_SEGMENT_SECONDS
from vclcli.inference.loading import open_model
from vclcli.inference.search.knn import check_k_values
from vclcli.inference.search.where import Where
from vclcli.inference.timelines.scoring import ScoredWindows
from vclcli.inference.timelines.segments import Segment, list_segments, rank_classes
from vclcli.inference.zero_shot import parse_classes
from vclcli.methods.networks import Ability
from vclcli.support.errors import require, translate_os_errors
from vclcli.support.files import StrPath, absolute_path, as_path_list
from vclcli.support.times import TimeRange, parse_time_range
from vclcli.tasks.predict.outputs import Outputs
from vclcli.tasks.predict.scoring import score_by_classifier, score_by_names


@dataclass(frozen=True)
class Prediction:
    """One of the likeliest classes of a video, or of a segment of its timeline.

    Attributes:
        path: The video's path, as it was given. A video that was found in a folder has its absolute path.
        start: The time in the video at which the segment begins, in seconds.
        end: The time at which the segment ends, in seconds.
        rank: The position of this class among the segment's likeliest, from 1.
        label: The name of the class. It is empty for "none of these".
        score: The probability that the model gives the class, in per cent. For "none of these", it is the
            probability that the likeliest class is wrong.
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
    at: TimeRange | None = None,
    min_score: float = 0,
    where: str | Sequence[str] = (),
    out: StrPath | Sequence[StrPath] = (),
    weights: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> list[Prediction]:
    """Classifies videos with a fine-tuned model, or by the names of the classes alone.

    A model of the recipe `timeline` may answer "none of these". Any other does so only with `min_score`.

    Args:
        videos: Video files, or folders to search for them. One that cannot be read is skipped with a warning.
        checkpoint: The run of `finetune` or, with `classes`, a run that has learned from text. By default it
            is the workspace's newest.
        classes: Two or more names or descriptions to choose between, for a model that knows text. If `videos`
            is one folder, its vectors are kept in an index.
        k: The number of likeliest classes to give for each video or segment.
        window: The length in seconds of the windows that are classified and then joined into a timeline. By
            default only videos over 30 seconds get a timeline. With 0, each video gets one label.
        at: The stretch of each video to classify, as `"1:20-1:26"` or `(80, 86)`. By default it is all.
        min_score: The probability in per cent below which the answer is "none of these".
        where: One or more conditions such as `"path=2024/*"`, which a video must meet. The fields are `path`,
            and the `label` and `split` that its folders give it.
        out: One or more files to write: `.csv`, `.vtt` for one video, or a picture as `.png`, `.svg` or
            `.pdf`. A folder gets all three kinds.
        weights: A pretrained model that knows text, such as `hf:google/siglip2-base-patch16-224`, to use with
            `classes` in place of `checkpoint`.
        settings: Recipe keys for `weights`, such as `{"test_clips": 8}`.
        device: The device to run on, such as `cpu` or `cuda`. With `auto`, a GPU is used if there is one.
        overwrite: Whether `out` may replace a file that vcl did not write.

    Returns:
        Up to `k` rows for each video or segment, in order of video, time and rank.
    """
    check_k_values([k])
    if window:
        require(
            MIN_SEGMENT_SECONDS <= window < math.inf,
            f"--window must be 0, or {MIN_SEGMENT_SECONDS} s or more.",
        )
    require(
        min_score == 0 or 1 <= min_score <= 100, "--min-score is in per cent here. Give 1 to 100, such as 80."
    )
    span = None if at is None else parse_time_range(at)
    paths = as_path_list(videos)
    sources = [absolute_path(path) for path in paths]
    outputs = Outputs(as_path_list(out), sources, overwrite)
    video_filter = Where.parse(where)
    names = parse_classes(classes) if classes else []
    require(
        bool(names) or not weights,
        "Pretrained weights know no classes. Name them, as in --classes cooking --classes cycling, or train "
        "a classifier with `vcl finetune --weights`.",
    )
    ability: Ability = "text" if names else "classes"
    model = open_model(checkpoint, ability=ability, weights=weights, settings=settings, device=device)

    if names:
        scored = score_by_names(model, names, sources, window, video_filter, span)
    else:
        scored = score_by_classifier(model, sources, window, video_filter, span)

    find_segments = _find_one_segment if window == 0 else _find_segments
    found = [(path, find_segments(takes, names or model.classes, min_score / 100)) for path, takes in scored]
    timelines: dict[Path, list[Segment]] = defaultdict(list)
    for path, segments in found:  # A prepared set may have several rows of one file.
        timelines[path] += segments
    outputs.write(timelines)

    given_names = {source: os.fspath(path) for source, path in zip(sources, paths, strict=True)}
    return [
        Prediction(given_names.get(path, str(path)), start, end, rank, label, round(100 * probability, 2))
        for path, segments in found
        for start, end, ranking in segments
        for rank, (label, probability) in enumerate(ranking[:k], 1)
    ]


def _find_segments(takes: list[ScoredWindows], classes: list[str], min_probability: float) -> list[Segment]:
    return [segment for take in takes for segment in list_segments(take, classes, min_probability)]


def _find_one_segment(
    takes: list[ScoredWindows], classes: list[str], min_probability: float
) -> list[Segment]:
    mean = np.concatenate([take.probabilities for take in takes]).mean(axis=0)
    start, end = float(takes[0].starts[0]), float(takes[-1].ends[-1])
    return [Segment(start, end, rank_classes(mean, classes, min_probability))]
