"""Cuts videos into windows, and computes the probability of each class in each window."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vclcli.data.build.footage import is_unprepared, open_footage
from vclcli.data.build.layouts.find import find_videos
from vclcli.data.build.layouts.lists.context import ListContext
from vclcli.data.build.layouts.split import assign_splits
from vclcli.data.build.loose import DecodedVideo, decode_to_store
from vclcli.data.loading.sampling import FloatArray
from vclcli.data.store.samples import Sample, Samples
from vclcli.data.store.segments import LONG_VIDEO_SECONDS
from vclcli.inference.model import VideoModel
from vclcli.inference.search.index import EmbeddingIndex
from vclcli.inference.search.spans import divide_into_windows
from vclcli.inference.search.where import Where
from vclcli.inference.timelines.activity import BACKGROUND_SECONDS
from vclcli.inference.timelines.scoring import (
    ScoredWindows,
    choose_window_seconds,
    has_timeline_head,
    score_takes,
)
from vclcli.inference.zero_shot import ZeroShotClassifier
from vclcli.media.gaps import Span
from vclcli.support.errors import VclError, require
from vclcli.support.reporting import format_time_range, format_truncated_list, log
from vclcli.support.temporary import temporary_folder

_MIN_TIMELINE_SECONDS = 10
_CONTEXT_SECONDS = 30  # A timeline head reads this much before and after a stretch that is asked for.


class ScoredVideo(NamedTuple):
    """A video, and the scored windows of each of its takes, in order."""

    path: Path
    takes: list[ScoredWindows]


def score_by_classifier(
    model: VideoModel, sources: list[Path], window: float | None, where: Where, at: Span | None
) -> list[ScoredVideo]:
    """Scores files and folders with a fine-tuned model. `window` and `at` are the arguments of `predict`."""
    within = at
    if at and has_timeline_head(model):  # It compares the stretch with what the recording shows round it.
        within = (max(0.0, at[0] - BACKGROUND_SECONDS), at[1] + BACKGROUND_SECONDS)
    with temporary_folder() as store:
        videos = decode_to_store(_select(sources, where), store, model.store_settings, within=within)
        if at:
            videos = _drop_videos_without(videos, at)
        by_head = [video for video in videos if _suits_timeline_head(model, video)]
        by_clips = [video for video in videos if not _suits_timeline_head(model, video)]
        scored = _score_by_timeline_head(model, by_head, window, at) if by_head else []
        if by_clips:
            windows = [_cut(video, _choose_classifier_window(model, window, video), at) for video in by_clips]
            scored += _score_windows(by_clips, windows, model.classify_samples)
    order = {video.path: number for number, video in enumerate(videos)}
    return sorted(scored, key=lambda video: order[video.path])


def score_by_names(
    model: VideoModel,
    classes: Sequence[str],
    sources: list[Path],
    window: float | None,
    where: Where,
    at: Span | None,
) -> list[ScoredVideo]:
    """Scores files and folders by the names of the classes. The default windows are a set's samples."""
    classifier = ZeroShotClassifier(model, classes)
    segment = window or None
    if len(sources) == 1 and sources[0].is_dir() and not at:
        return _score_folder(model, classifier, sources[0], segment, where)

    def classify(samples: Sequence[Sample]) -> FloatArray:
        return classifier.compute_probabilities(model.embed_samples(samples, "text"))

    settings = replace(model.store_settings, segment=segment)
    with temporary_folder() as store:
        videos = decode_to_store(_select(sources, where), store, settings, within=at)
        return _score_windows(videos, [_cut(video, segment, at) for video in videos], classify)


def _score_folder(
    model: VideoModel, classifier: ZeroShotClassifier, folder: Path, segment: float | None, where: Where
) -> list[ScoredVideo]:
    """Scores a folder through its index, so that other classes later cost no more than their names."""
    require(
        is_unprepared(folder) or not segment,
        f"{folder}: a prepared set keeps its own segments. Leave out --window, or name the videos' folder.",
    )
    data = open_footage(folder, model, segment=segment)
    passes = where.select(data.paths, data.labels, data.splits, data.source)
    index = EmbeddingIndex(model, data, "text")
    probabilities = classifier.compute_probabilities(index.vectors())
    scored = []
    for row in np.flatnonzero(passes).tolist():
        own = slice(*index.samples.video_indices.searchsorted([row, row + 1]))
        scored.append(
            ScoredVideo(Path(data.paths[row]), _split_at_gaps(index.samples[own], probabilities[own]))
        )
    return scored


def _cut(video: DecodedVideo, segment: float | None, at: Span | None) -> Samples:
    """Cuts a video into windows, and keeps what lies in a stretch of it."""
    samples = Samples.from_rows(video.samples(segment=segment))
    start, end = at or (0, math.inf)
    samples = samples[(samples.ends > start) & (samples.starts < end)]
    return samples.with_times(samples.starts.clip(start), samples.ends.clip(max=end))


def _drop_videos_without(videos: list[DecodedVideo], at: Span) -> list[DecodedVideo]:
    """Leaves out, with a warning, the videos of which only the time round a stretch could be decoded."""
    kept = [video for video in videos if len(_cut(video, 0, at)) > 0]
    if len(kept) < len(videos):
        paths = {video.path for video in videos} - {video.path for video in kept}
        problem = f"{format_truncated_list(sorted(paths))}: it has no pictures at {format_time_range(*at)}"
        if not kept:
            raise VclError(f"{problem}. Give --at a time within the video.")
        log.warning("Skipped %s.", problem)
    return kept


def _score_windows(
    videos: list[DecodedVideo], windows: list[Samples], classify: Callable[[Sequence[Sample]], FloatArray]
) -> list[ScoredVideo]:
    numbered = [sample._replace(video_index=index) for index, own in enumerate(windows) for sample in own]
    probabilities = np.split(classify(numbered), np.cumsum([len(own) for own in windows])[:-1])
    return list(
        map(ScoredVideo, [video.path for video in videos], map(_split_at_gaps, windows, probabilities))
    )


def _split_at_gaps(windows: Samples, probabilities: FloatArray) -> list[ScoredWindows]:
    after_gaps = np.flatnonzero(windows.starts[1:] > windows.ends[:-1]) + 1
    return [
        ScoredWindows(windows.starts[first:stop], windows.ends[first:stop], probabilities[first:stop])
        for first, stop in pairwise([0, *after_gaps.tolist(), len(windows)])
    ]


def _suits_timeline_head(model: VideoModel, video: DecodedVideo) -> bool:
    """A short video shows too little of its scene for the head, and is classified as a clip."""
    return has_timeline_head(model) and video.header.picture_seconds >= _MIN_TIMELINE_SECONDS


def _score_by_timeline_head(
    model: VideoModel, videos: list[DecodedVideo], window: float | None, at: Span | None
) -> list[ScoredVideo]:
    context = at and (at[0] - _CONTEXT_SECONDS, at[1] + _CONTEXT_SECONDS)
    takes = Samples.from_rows(
        take._replace(video_index=index)
        for index, video in enumerate(videos)
        for take in _cut(video, 0, context)
    )
    scored = [ScoredVideo(video.path, []) for video in videos]
    for index, steps in enumerate(score_takes(model, takes)):
        windows = steps.crop(*at) if at else steps
        if len(windows.starts) == 0:
            continue
        if window:
            kept = takes[index : index + 1].with_times(windows.starts[:1], windows.ends[-1:])
            spans, _ = divide_into_windows(kept, window, 0)
            windows = ScoredWindows(spans.starts, spans.ends, steps.average(spans.starts, spans.ends), True)
        scored[takes.video_indices[index]].takes.append(windows)
    return scored


def _select(sources: list[Path], where: Where) -> list[Path]:
    """Returns the videos of the sources that pass a filter, with the labels and splits of their folders."""
    if not where:
        return sources
    is_one_folder = len(sources) == 1 and sources[0].is_dir()
    videos = find_videos(sources[0] if is_one_folder else sources, None, None, ListContext()).videos
    if not videos:
        return sources  # Decoding says why there are none.
    assign_splits(videos, None, was_random_split=False)
    passes = where.select(
        [str(video.path) for video in videos],
        [video.annotations.label for video in videos],
        [video.annotations.split for video in videos],
        str(sources[0]) if is_one_folder else "",
    )
    return [video.path for video in compress(videos, passes)]


def _choose_classifier_window(model: VideoModel, window: float | None, video: DecodedVideo) -> float | None:
    """Returns the `segment` argument with which `DecodedVideo.samples` cuts a video into windows."""
    if window == 0:
        return None  # There is no timeline, but a long video is still cut, so that all of it counts.
    if window is not None:
        return window
    if video.header.picture_seconds <= LONG_VIDEO_SECONDS:
        return 0
    return choose_window_seconds(model)
