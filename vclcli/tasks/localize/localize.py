"""Finds where in the frame a video's sound comes from, or what words name, at regular times."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from vclcli.data.build.loose import DecodedVideo, decode_to_store
from vclcli.data.store.entry_format import StoreSettings
from vclcli.inference.evaluation.heatmap_peak import HEATMAP_SIZE, find_peak
from vclcli.inference.heatmaps import Heatmap
from vclcli.inference.loading import open_model
from vclcli.inference.model import VideoModel
from vclcli.media.companions import find_sidecar_audio
from vclcli.media.names import IMAGE_SUFFIXES, get_suffix
from vclcli.methods.networks import Ability
from vclcli.support.errors import UsageError, require, translate_os_errors
from vclcli.support.files import StrPath, absolute_path, as_path_list
from vclcli.support.reporting import format_duration, log, progress_bar
from vclcli.support.temporary import temporary_folder
from vclcli.support.times import TimeRange, parse_time_range
from vclcli.tasks.localize.overlay_paths import choose_overlay_paths, is_overlay
from vclcli.tasks.plots import heatmap_overlay

# A video that runs over a row's time by less than this fraction of the interval gets no row there.
_END_TOLERANCE = 0.1

# It yields a video's heatmap at each of some times in seconds, or None where there is nothing to look for.
_HeatmapSource = Callable[[DecodedVideo, Iterable[float]], Iterator[Heatmap | None]]


@dataclass(frozen=True, slots=True)
class SoundSource:
    """Where the sound comes from in one frame. If there is no source, `x`, `y` and `box` are None.

    Attributes:
        path: The video's path, as it was given. A video that was found in a folder has its absolute path.
        time: The frame's timestamp, in seconds.
        x: The horizontal position of the heatmap's peak, as a fraction of the frame's width from the left.
        y: The vertical position of the peak, as a fraction of the frame's height from the top.
        box: The left, top, right and bottom edge of the region round the peak, in fractions of the frame.
        score: How well the frame matches. For words, and for a run of `ground`, it is from 0 to 1, and 0.5 is
            what a random sound or name would get. For `lvs` and `ez-vsl`, it is the highest cosine similarity
            of the audio with any part of the frame, from -1 to 1. It is 0 if there is no source.
    """

    path: str
    time: float
    x: float | None
    y: float | None
    box: tuple[float, float, float, float] | None
    score: float


@translate_os_errors
def localize(
    videos: StrPath | Sequence[StrPath],
    checkpoint: StrPath | None = None,
    out: StrPath | None = None,
    *,
    at: TimeRange | None = None,
    audio: StrPath | None = None,
    text: str | None = None,
    weights: StrPath | None = None,
    rate: float = 2.0,
    min_score: float | None = None,
    overwrite: bool = False,
    each: Callable[[SoundSource], None] | None = None,
    device: str = "auto",
) -> list[SoundSource]:
    """Finds where in the frame the sound of videos comes from, or where the thing is that words name.

    A frame has no source if it is silent, or if its score says that the source is off screen.

    Args:
        videos: Video files, pictures, or folders to search for videos.
        checkpoint: A run that has learned to localize, such as one of the recipe `ground`. By default it is
            the workspace's newest such run.
        out: A folder into which each video is written as `NAME-localized.mp4`, with the heatmap drawn on it.
        at: The only stretch of each video to decode, localize and draw, as text such as `"1:20-1:26"` or as a
            pair of seconds. The rows keep the video's times.
        audio: A file whose audio goes with a picture, or replaces the videos' own.
        text: Words to look for in place of the sound, such as `"the dog"`.
        weights: A pretrained SigLIP that finds `text` with no training, in place of `checkpoint`.
        rate: The number of frames to localize for each second of video, from 0.001 to 60.
        min_score: The score, from -1 to 1, below which a frame is said to have no source. By default it is
            0.5, except that a run of `lvs` or `ez-vsl` has none.
        overwrite: Whether to replace overlays that are in `out` already.
        each: A function that is called with each row as soon as it is known. The rows are then not kept, so
            that memory does not grow with a video's length.
        device: The device to run on, such as `cpu` or `cuda`. With `auto`, a GPU is used if there is one.

    Returns:
        A row for each frame that was localized, in order of video and time. With `each`, the list is empty.
    """
    require(0.001 <= rate <= 60, "--rate must be from 0.001 to 60 frames a second.")
    require(min_score is None or -1 <= min_score <= 1, "--min-score must be from -1 to 1.")
    _check_query(text, audio, weights)
    within = None if at is None else parse_time_range(at)
    given_names = {absolute_path(path): os.fspath(path) for path in as_path_list(videos)}
    paths = list(given_names)
    audio_path = absolute_path(audio) if audio else None
    folder = absolute_path(out) if out else None
    _check_paths(paths, audio_path, folder, needs_audio=text is None)

    ability: Ability = "localization" if text is None else "grounding"
    model = open_model(checkpoint, ability=ability, weights=weights, device=device)
    short_side = model.settings.size
    if folder:
        short_side = max(short_side, heatmap_overlay.SHORT_SIDE)

    rows: list[SoundSource] = []
    with temporary_folder() as store:
        decoded = decode_to_store(paths, store, StoreSettings(short_side), audio_path, within=within)
        # Earlier overlays that merely lie in a named folder are no input.
        decoded = [
            video for video in decoded if video.path in given_names or not is_overlay(video.path, folder)
        ]
        overlay_paths = {}
        if folder:
            sources = [video.path for video in decoded]
            overlay_paths = choose_overlay_paths(sources, audio_path, folder, overwrite=overwrite)

        compute = _choose_heatmap_source(model, text)
        for video in decoded:
            if text is None and not video.header.sound_samples:
                where = " in that stretch" if within else ""
                log.warning("%s: it has no audio%s, so there is no source.", audio_path or video.path, where)
            name = given_names.get(video.path, str(video.path))
            heatmaps = _localize_video(compute, video, name, rate, min_score, on_row=each or rows.append)
            overlay_path = overlay_paths.get(video.path)
            if overlay_path:
                overlay_audio = audio_path or find_sidecar_audio(video.path)
                heatmap_overlay.write_overlay(overlay_path, video, overlay_audio, heatmaps, rate)
            # Rows are reported as their heatmaps are taken, and an overlay may not have needed the last ones.
            for _ in heatmaps:
                pass
            if overlay_path:
                log.info("The overlay is %s", overlay_path)
    return rows


def _check_query(text: str | None, audio: StrPath | None, weights: StrPath | None) -> None:
    if text is None:
        require(
            not weights,
            "--weights finds only words. Add --text, or run `vcl pretrain ground` to find sounds.",
        )
        return
    require(isinstance(text, str), "text takes one phrase. Call localize once for each.")
    require(bool(text.strip()), '--text is empty. Say what to look for, as in --text "the dog".')
    require(not audio, "--text and --audio each say what to look for. Give only one.")


def _check_paths(
    paths: list[Path], audio_path: Path | None, folder: Path | None, *, needs_audio: bool
) -> None:
    if folder and not folder.is_dir():
        require(not folder.exists() and folder.suffix.lower() != ".mp4", f"{folder}: --out must be a folder.")
    if audio_path:
        require(audio_path.is_file(), f"{audio_path}: no such file. Check --audio.")
        return
    for path in paths:
        is_picture = get_suffix(path.name) in IMAGE_SUFFIXES and path.exists()
        if needs_audio and is_picture and not find_sidecar_audio(path):
            raise UsageError(f"{path}: a picture has no audio of its own. Name some with --audio FILE.")


def _choose_heatmap_source(model: VideoModel, text: str | None) -> _HeatmapSource:
    return model.sound_heatmaps if text is None else partial(model.phrase_heatmaps, model.embed_text(text))


def _has_source(heatmap: Heatmap, min_score: float | None) -> bool:
    return heatmap.score >= (heatmap.default_min_score if min_score is None else min_score)


def _localize_video(
    compute: _HeatmapSource,
    video: DecodedVideo,
    name: str,
    rate: float,
    min_score: float | None,
    on_row: Callable[[SoundSource], None],
) -> Iterator[np.ndarray | None]:
    """Reports each frame's row, and then yields its square heatmap, or None if it has no source."""
    seconds, gaps = video.header.picture_seconds, video.header.gaps
    num_rows = max(1, math.ceil(seconds * rate - _END_TOLERANCE))
    times = np.array([gaps.to_source_time(row / rate) for row in range(num_rows)])
    with progress_bar("Localizing") as show:
        for time, heatmap in zip(map(float, times), compute(video, times), strict=True):
            timestamp = round(time, 3)
            if heatmap is None or not _has_source(heatmap, min_score):
                on_row(SoundSource(path=name, time=timestamp, x=None, y=None, box=None, score=0.0))
                yield None
            else:
                upsampled = heatmap.upsample(HEATMAP_SIZE, HEATMAP_SIZE)
                peak = find_peak(upsampled)
                score = round(heatmap.score, 4)
                on_row(SoundSource(path=name, time=timestamp, x=peak.x, y=peak.y, box=peak.box, score=score))
                yield upsampled
            done = gaps.to_picture_time(time)
            show(done / seconds, f"{format_duration(done)} of {format_duration(seconds)}")
