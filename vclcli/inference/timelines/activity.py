"""Describes the activity in a recording: what differs from its usual picture, and what moves.

The features give the size and the shape of those regions, and not their looks or their direction. So they
carry over between days, clothes and furniture, which a few labelled recordings cannot teach an encoder.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, uniform_filter, uniform_filter1d

from vclcli.data.loading.sampling import FloatArray
from vclcli.data.store.reader import StoredVideo
from vclcli.data.store.samples import Sample
from vclcli.media.packets import UInt8Array

Floats = NDArray[np.float32]

_FPS = 5
_SHORT_SIDE = 36
_CHUNK_SECONDS = 60
_CHUNKS_AROUND = 2  # The usual picture of a chunk comes from this many on each side too.
BACKGROUND_SECONDS = _CHUNK_SECONDS * (_CHUNKS_AROUND + 1)  # No feature depends on frames further away.
_BACKGROUND_FRAMES = 64
_STILL_FRAME_WEIGHT = 0.005

# A difference starts to count at the first of two levels, and counts fully at the second. Both are for a
# picture whose levels span _USUAL_CONTRAST, and shrink with that of a darker or a flatter one.
_FOREGROUND_LEVELS = (15, 35)
_MOTION_LEVELS = (5, 30)
_USUAL_CONTRAST = 160
_MIN_CONTRAST_SHARE = 0.4
_BLACK_LEVEL = 8  # It keeps the ratio of two dark pixels finite.
_MIN_AREA = 0.0025  # A region below this share of the picture has hardly any shape.
_PRESENCE_SECONDS = 6


class _Chunk(NamedTuple):
    """The times (T,) and the frames (T, 3, H, W) of a part of a take, and how much moves in each (T,)."""

    times: FloatArray
    frames: UInt8Array
    changes: Floats


def describe_activity(sample: Sample, times: FloatArray) -> Floats:
    """Returns the features (N, 21) at some rising times (N,) of a sample, which must cross no gap."""
    with sample.open() as video:
        start, end = _find_take(video, (sample.start + sample.end) / 2)
        first_chunk, last_chunk = int(start // _CHUNK_SECONDS), math.ceil(end / _CHUNK_SECONDS) - 1

        @lru_cache(2 * _CHUNKS_AROUND + 1)
        def read(chunk: int) -> _Chunk:
            return _read_chunk(
                video, max(start, chunk * _CHUNK_SECONDS), min(end, (chunk + 1) * _CHUNK_SECONDS)
            )

        frame_times, features = [], []
        for chunk in np.unique((times // _CHUNK_SECONDS).clip(first_chunk, last_chunk)).astype(int).tolist():
            around = range(
                max(first_chunk, chunk - _CHUNKS_AROUND), min(last_chunk, chunk + _CHUNKS_AROUND) + 1
            )
            background = _estimate_background([read(each) for each in around])
            frames = np.concatenate([read(max(first_chunk, chunk - 1)).frames[-1:], read(chunk).frames])
            if chunk == first_chunk:
                frames[0] = frames[1]
            frame_times.append(read(chunk).times)
            features.append(_describe_frames(frames, background))
    shown = (np.concatenate(frame_times).searchsorted(times, side="right") - 1).clip(0)
    smoothed: Floats = uniform_filter1d(np.concatenate(features), 3, axis=0, mode="nearest")[shown]
    return smoothed


def measure_presence(activity: Floats, step_seconds: float) -> Floats:
    """Returns how much is going on within a few seconds of each step (N,), given the features (N, 21)."""
    foreground_size, motion_size = activity[:, 0], activity[:, activity.shape[1] // 3]
    presence: Floats = maximum_filter1d(
        foreground_size + motion_size, round(_PRESENCE_SECONDS / step_seconds)
    )
    return presence


def _find_take(video: StoredVideo, time: float) -> tuple[float, float]:
    return min(video.header.stretches, key=lambda take: max(take[0] - time, time - take[1]))


def _read_chunk(video: StoredVideo, start: float, end: float) -> _Chunk:
    times = start + np.arange(max(1, math.ceil((end - start) * _FPS - 0.5))) / _FPS
    frames = video.read_frames(times, _SHORT_SIDE)
    steps = abs(np.diff(frames.astype(np.int16), axis=0, prepend=frames[:1])).max(axis=1)
    return _Chunk(times, frames, np.sqrt(_ramp(steps, _MOTION_LEVELS, 1).mean(axis=(1, 2))))


def _estimate_background(chunks: list[_Chunk]) -> Floats:
    """Returns the usual picture (3, H, W), as the median of frames that lie an equal amount of change apart.

    Frames an equal time apart would make a part of the scene of someone who keeps still for long.
    """
    change = (np.concatenate([chunk.changes for chunk in chunks]) + _STILL_FRAME_WEIGHT).cumsum()
    chosen = change.searchsorted((np.arange(_BACKGROUND_FRAMES) + 0.5) / _BACKGROUND_FRAMES * change[-1])
    frames = np.concatenate([chunk.frames for chunk in chunks])[chosen].astype(np.float32)
    background: Floats = np.median(_match_exposure(frames, np.median(frames, axis=0)), axis=0)
    return background


def _match_exposure(frames: Floats, picture: Floats) -> Floats:
    """Scales each channel of frames (T, 3, H, W) to the brightness of a picture, as a camera's gain did."""
    lifted = frames + _BLACK_LEVEL
    gains = np.median((lifted / (picture + _BLACK_LEVEL))[..., ::2, ::2], axis=(2, 3), keepdims=True)
    matched: Floats = lifted / gains - _BLACK_LEVEL
    return matched


def _describe_frames(frames: UInt8Array, background: Floats) -> Floats:
    """Returns the features (T, 21) of all but the first of T + 1 frames."""
    matched = _match_exposure(frames.astype(np.float32), background)
    low, high = np.percentile(background, [5, 95])
    contrast = float(np.clip((high - low) / _USUAL_CONTRAST, _MIN_CONTRAST_SHARE, 1))
    foreground = _ramp(abs(matched[1:] - background).max(axis=1), _FOREGROUND_LEVELS, contrast)
    motion = _ramp(abs(np.diff(matched, axis=0)).max(axis=1), _MOTION_LEVELS, contrast)
    at_rest = foreground * (1 - np.minimum(1, 3 * uniform_filter(motion, 3)))
    return np.concatenate([describe_regions(masks) for masks in (foreground, motion, at_rest)], axis=1)


def _ramp(differences: NDArray[np.number], levels: tuple[int, int], contrast: float) -> Floats:
    low, high = levels
    ramped: Floats = ((differences.astype(np.float32) / contrast - low) / (high - low)).clip(0, 1)
    return ramped


def describe_regions(masks: Floats) -> Floats:
    """Returns the size, the shape and the place (T, 7) of soft masks (T, H, W).

    The columns are the root of the area; the spreads along the long and the short axis, and their difference;
    the roots of the areas in the middle of the picture and at its edge; and the nearness to the middle.
    """
    _, height, width = masks.shape
    y, x = (
        axis.ravel() for axis in np.meshgrid(*(np.linspace(-1, 1, n) for n in (height, width)), indexing="ij")
    )
    outwards = np.maximum(abs(x), abs(y))
    x = x * width / height
    terms = [np.ones_like(x), outwards < 0.6, outwards > 0.85, 1 - outwards, x, y, x * x, y * y, x * y]
    sums = masks.reshape(len(masks), -1) @ np.array(terms, np.float32).T / (height * width)
    area, middle, edge = sums.T[:3]
    nearness, mean_x, mean_y, xx, yy, xy = sums.T[3:] / (area + 1e-9)
    xx, yy, xy = xx - mean_x**2, yy - mean_y**2, xy - mean_x * mean_y
    trust = area / (area + _MIN_AREA)
    imbalance = np.hypot(xx - yy, 2 * xy)
    long, short = (np.sqrt((trust * (xx + yy + sign * imbalance) / 2).clip(0)) for sign in (1, -1))
    columns = [np.sqrt(area), long, short, long - short, np.sqrt(middle), np.sqrt(edge), trust * nearness]
    return np.stack(columns, axis=1).astype(np.float32)
