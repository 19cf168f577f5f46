"""Looks at a few training samples, and measures what decides how they are best learned from.

No label is read. The samples are evenly spread, so the same set always gives the same result.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, avg_pool1d, normalize

from vclcli.core.backbones.audio import Spectrogram
from vclcli.data.loading.loudness import is_audible
from vclcli.data.loading.sampling import spread_evenly
from vclcli.data.store.samples import Sample, Samples
from vclcli.media.facts import AUDIO_SAMPLE_RATE
from vclcli.support.machine import available_cpu_count
from vclcli.support.threads import map_in_threads

_MAX_FPS = 25.0
_DARK_LEVEL = 0.15  # A picture is dark if its mean level, from 0 to 1, is below this.
_MAX_SAMPLES = 96
_MAX_SECONDS = 4.0
_WANTED_FRAMES = 8  # A time-lapse is read for longer, to get this many.
_SIDE = 32
_CELLS_PER_SIDE = 8
_LAGS = (0.04, 0.08, 0.12, 0.16, 0.24, 0.32, 0.48, 0.64, 1.0, 1.5)  # These are in seconds.
_MIN_CONTRAST = 0.01
_MIN_CHANGE = 0.03  # A cell's smaller mean squared change, relative to the contrast, is only noise.
_MOTION_SECONDS = 0.25
_MAX_STILL_CHANGE = 0.5
_MIN_SCENE_CORRELATION = 0.8
_MOVING_SHARE_OF_CHANGE = 0.8
_MEL_BANDS = 16
_SMOOTHED_FRAMES = 3
_MIN_SOUND_FRAMES = 16
_MIN_SOUND_SAMPLES = 8
_STANDARD_ERRORS = 3


class Survey(NamedTuple):
    """What the footage is like. Shares and correlations run from 0 to 1.

    Attributes:
        dark_share: The share of the samples that are dark.
        still_share: The share of the samples whose camera stands still.
        repeated_share: The share of the samples whose scene is also that of another sample that was seen.
        segment_share: The share of the samples that are segments of a longer recording.
        moving_area: The share of the picture in which most of a typical sample's motion lies.
        change_seconds: The time in which a typical sample's picture changes by half as much as it ever does.
            It is None if nothing moves.
        seconds: The typical length of a sample.
        fps: The typical frame rate, up to 25.
        sound_correlation: The correlation between the amounts of motion and of change in the sound, less what
            chance could explain. It is None if under half of the samples have sound.
    """

    dark_share: float
    still_share: float
    repeated_share: float
    segment_share: float
    moving_area: float
    change_seconds: float | None
    seconds: float
    fps: float
    sound_correlation: float | None


class _Excerpt(NamedTuple):
    """The middle of a sample: its mean level, its standardised grey frames (T, H, W), and any sound."""

    level: float
    frames: Tensor
    fps: float
    waveform: Tensor | None


def survey_footage(samples: Samples) -> Survey:
    """Measures up to 96 of two or more samples, over the middle four seconds of each."""
    chosen = samples[spread_evenly(min(len(samples), _MAX_SAMPLES), len(samples))]
    excerpts = list(map_in_threads(_read_excerpt, chosen, available_cpu_count()))
    moving = [excerpt for excerpt in excerpts if _has_motion(excerpt)]
    scenes = torch.stack([excerpt.frames.median(dim=0).values for excerpt in excerpts])
    same_scene_counts = (_correlate(scenes) > _MIN_SCENE_CORRELATION).sum(dim=1)
    areas = [_measure_area(_map_change(excerpt, _MOTION_SECONDS)) for excerpt in moving]
    samples_per_video = np.bincount(samples.video_indices)[samples.video_indices]
    return Survey(
        dark_share=float(np.mean([excerpt.level < _DARK_LEVEL for excerpt in excerpts])),
        still_share=float(np.mean([_is_camera_still(excerpt) for excerpt in excerpts])),
        repeated_share=float((same_scene_counts > 1).float().mean()),
        segment_share=float(np.mean(samples_per_video > 1)),
        moving_area=float(np.median(areas)) if moving else 0.0,
        change_seconds=float(np.median([_time_change(each) for each in moving])) if moving else None,
        seconds=float(np.median(samples.ends - samples.starts)),
        fps=float(np.median([excerpt.fps for excerpt in excerpts])),
        sound_correlation=_measure_sound_correlation(excerpts),
    )


def _read_excerpt(sample: Sample) -> _Excerpt:
    middle = (sample.start + sample.end) / 2
    with sample.open() as video:
        intervals = np.diff(video.timestamps)
        fps = 1 / max(float(np.median(intervals)), 1 / _MAX_FPS) if len(intervals) > 0 else _MAX_FPS
        seconds = min(sample.end - sample.start, max(_MAX_SECONDS, _WANTED_FRAMES / fps))
        times = middle - seconds / 2 + np.arange(max(1, math.floor(seconds * fps))) / fps
        pixels = torch.from_numpy(video.read_frames(times, _SIDE))
        waveform = video.read_audio(middle, seconds, sample.start, sample.end) if sample.has_audio else None
    grey = adaptive_avg_pool2d(pixels.float().mean(dim=1) / 255, _SIDE)
    # Each frame loses its own mean, so that a change of exposure does not count as motion.
    centred = grey - grey.mean(dim=(1, 2), keepdim=True)
    frames = centred / (centred.std() + _MIN_CONTRAST)
    sound = torch.from_numpy(waveform) if waveform is not None and is_audible(waveform) else None
    return _Excerpt(float(grey.mean()), frames, fps, sound)


def _compute_change(excerpt: _Excerpt, seconds: float) -> Tensor:
    """Returns the differences (N, H, W) between frames that are about this far apart, or as far as can be."""
    lag = min(max(1, round(seconds * excerpt.fps)), len(excerpt.frames) // 2)
    return excerpt.frames[lag:] - excerpt.frames[: len(excerpt.frames) - lag]


def _has_motion(excerpt: _Excerpt) -> bool:
    return len(excerpt.frames) > 1 and float(_map_change(excerpt, 1.0).max()) > _MIN_CHANGE


def _is_camera_still(excerpt: _Excerpt) -> bool:
    """Checks that most edges change less in a second than a shift by half a pixel would make them.

    Flat parts are left out, because they look the same however the camera moves. The median over time
    leaves out whatever only passes by.
    """
    edges = torch.hypot(*torch.gradient(excerpt.frames.median(dim=0).values))
    is_edge = edges >= edges.median()
    changes = _compute_change(excerpt, 1.0)
    shifts_of_level = changes.flatten(1).median(dim=1).values[:, None, None]
    change = (changes - shifts_of_level).abs().median(dim=0).values
    return float((change / (edges + _MIN_CONTRAST))[is_edge].median()) < _MAX_STILL_CHANGE


def _map_change(excerpt: _Excerpt, seconds: float) -> Tensor:
    """Returns the mean squared change over this time in each of a few cells (h, w)."""
    return adaptive_avg_pool2d(_compute_change(excerpt, seconds).square(), _CELLS_PER_SIDE).mean(dim=0)


def _measure_area(motion_map: Tensor) -> float:
    """Returns the least share of the cells that holds most of the change."""
    totals = motion_map.flatten().sort(descending=True).values.cumsum(dim=0)
    return (int((totals < _MOVING_SHARE_OF_CHANGE * totals[-1]).sum()) + 1) / len(totals)


def _time_change(excerpt: _Excerpt) -> float:
    """Returns the time, in seconds, in which the mean squared change reaches half of its greatest value."""
    changes = np.maximum.accumulate([float(_compute_change(excerpt, lag).square().mean()) for lag in _LAGS])
    return max(float(np.interp(changes[-1] / 2, changes, _LAGS)), 1 / excerpt.fps)


def _correlate(rows: Tensor) -> Tensor:
    """Returns the correlations (N, N) between tensors (N, ...). Those of a constant one are 0."""
    flat = rows.flatten(1)
    directions = normalize(flat - flat.mean(dim=1, keepdim=True))
    return directions @ directions.T


def _measure_sound_correlation(excerpts: list[_Excerpt]) -> float | None:
    spectrogram = Spectrogram(_MEL_BANDS, AUDIO_SAMPLE_RATE)
    correlations = []
    for excerpt in excerpts:
        if excerpt.waveform is not None and len(excerpt.frames) >= _MIN_SOUND_FRAMES:
            bands = torch.adaptive_avg_pool1d(spectrogram(excerpt.waveform[None]), (len(excerpt.frames),))[0]
            motion = excerpt.frames.diff(dim=0).abs().mean(dim=(1, 2))
            amounts = torch.stack([motion, bands.diff(dim=1).abs().mean(dim=0)])
            correlations.append(float(_correlate(avg_pool1d(amounts, _SMOOTHED_FRAMES, stride=1))[0, 1]))
    if len(correlations) < max(_MIN_SOUND_SAMPLES, len(excerpts) / 2):
        return None
    standard_error = np.std(correlations, ddof=1) / math.sqrt(len(correlations))
    return max(0.0, float(np.mean(correlations) - _STANDARD_ERRORS * standard_error))
