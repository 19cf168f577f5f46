"""Cuts videos into windows, and computes the probability of each class in each window."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vclcli.data.build.footage import is_unprepared, open_footage
from vclcli.data.build.layouts.find import find_videos
from vclcli.data.build.layouts.lists.context import ListContext
from vclcli.data.build.layouts.split import assign_splits
from vclcli.data.build.loose import DecodedVideo, decode_to_store
from vclcli.data.loading.sampling import FloatArray
from vclcli.data.store.entry_format import StoreSettings
from vclcli.data.store.samples import Sample
from vclcli.data.store.segments import LONG_VIDEO_SECONDS
from vclcli.inference.model import VideoModel
from vclcli.inference.search.index import EmbeddingIndex
from vclcli.inference.search.where import Where
from vclcli.inference.zero_shot import ZeroShotClassifier
from vclcli.support.errors import require
from vclcli.support.temporary import temporary_folder

_MIN_DEFAULT_WINDOW_SECONDS = 2.0


class ScoredVideo(NamedTuple):
    """A video, its N windows in order, and their class probabilities (N, classes)."""

    path: Path
    windows: list[Sample]
    probabilities: FloatArray


def score_by_classifier(
    model: VideoModel, sources: list[Path], window: float | None, where: Where
) -> list[ScoredVideo]:
    """Scores files and folders with a fine-tuned model. `window` is the argument of `predict`."""
    choose_segment = partial(_choose_classifier_window, model, window)
    return _score_files(_select(sources, where), model.store_settings, choose_segment, model.classify_samples)


def score_by_names(
    model: VideoModel, classes: Sequence[str], sources: list[Path], window: float | None, where: Where
) -> list[ScoredVideo]:
    """Scores files and folders by the names of the classes. The default windows are a search's samples."""
    classifier = ZeroShotClassifier(model, classes)
    segment = window or None
    if len(sources) == 1 and sources[0].is_dir():
        return _score_folder(model, classifier, sources[0], segment, where)

    def classify(samples: Sequence[Sample]) -> FloatArray:
        return classifier.compute_probabilities(model.embed_samples(samples, "text"))

    settings = replace(model.store_settings, segment=segment)
    return _score_files(_select(sources, where), settings, lambda _: segment, classify)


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
        scored.append(ScoredVideo(Path(data.paths[row]), list(index.samples[own]), probabilities[own]))
    return scored


def _score_files(
    sources: list[Path],
    settings: StoreSettings,
    choose_segment: Callable[[DecodedVideo], float | None],
    classify: Callable[[Sequence[Sample]], FloatArray],
) -> list[ScoredVideo]:
    with temporary_folder() as store:
        videos = decode_to_store(sources, store, settings)
        windows_by_video = [video.samples(index, choose_segment(video)) for index, video in enumerate(videos)]
        probabilities = classify([sample for windows in windows_by_video for sample in windows])
    video_ends = np.cumsum([len(windows) for windows in windows_by_video])
    parts = zip(videos, windows_by_video, np.split(probabilities, video_ends[:-1]), strict=True)
    return [ScoredVideo(video.path, windows, own) for video, windows, own in parts]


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
    clip_seconds = round(model.settings.frames / model.settings.fps)
    return max(_MIN_DEFAULT_WINDOW_SECONDS, clip_seconds)
