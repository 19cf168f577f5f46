"""Describes the activity in a recording: what differs from its usual picture, and what moves.

The features give the size and the shape of those regions, and not their looks or their direction. So they
carry over between days, clothes and furniture, which a few labelled recordings cannot teach an encoder.
"""

import math
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter, uniform_filter1d

from vclcli.data.loading.sampling import FloatArray
from vclcli.data.store.reader import StoredVideo
from vclcli.data.store.samples import Sample
from vclcli.inference.timelines import masks
from vclcli.inference.timelines.masks import Floats

# Training also sees its footage as if it had been filmed at night, and as if the subjects hardly stood out.
Look = Literal["as filmed", "dark", "faint"]

_FPS = 5
_SHORT_SIDE = 36
_CHUNK_SECONDS = 60
_CHUNKS_AROUND = 2  # The usual picture of a chunk comes from this many on each side too.
BACKGROUND_SECONDS = _CHUNK_SECONDS * (_CHUNKS_AROUND + 1)  # No feature depends on frames further away.
_BACKGROUND_FRAMES = 64
_STILL_FRAME_WEIGHT = 0.005
_BLUR_SHARE = 0.6
_RECENT_FRAMES = 11
_MIN_AREA = 0.0025  # A region below this share of the picture has hardly any shape.
_PRESENCE_SECONDS = 6

_DARK_RANGE = 45  # A darkened picture spans this many levels, of which the lowest share is lost in black.
_DARK_LOST_SHARE = 0.22
_DARK_NOISE_LEVELS = 1.2
_DARK_NOISE_FRAMES = 3  # A codec holds its noise for a few frames.
_FAINT_SHARE = 0.5


class _Chunk(NamedTuple):
    """The times (T,) and the frames (T, 3, H, W) of a part of a take, and what moves in each (T, H, W)."""

    times: FloatArray
    frames: Floats
    motion: Floats


def describe_activity(sample: Sample, times: FloatArray, look: Look = "as filmed") -> Floats:
    """Returns the features (N, 21) at some rising times (N,) of a sample, which must cross no gap."""
    with sample.open() as video:
        start, end = _find_take(video, (sample.start + sample.end) / 2)
        first_chunk, last_chunk = int(start // _CHUNK_SECONDS), math.ceil(end / _CHUNK_SECONDS) - 1

        @lru_cache(2 * _CHUNKS_AROUND + 1)
        def read(chunk: int) -> _Chunk:
            chunk_start = chunk * _CHUNK_SECONDS
            return _read_chunk(video, max(start, chunk_start), min(end, chunk_start + _CHUNK_SECONDS), look)

        frame_times, features = [], []
        for chunk in np.unique((times // _CHUNK_SECONDS).clip(first_chunk, last_chunk)).astype(int).tolist():
            first, last = max(first_chunk, chunk - _CHUNKS_AROUND), min(last_chunk, chunk + _CHUNKS_AROUND)
            background = _estimate_background([read(each) for each in range(first, last + 1)])
            before = read(chunk - 1).frames[-1:] if chunk > first_chunk else read(chunk).frames[:1]
            frame_times.append(read(chunk).times)
            features.append(
                _describe_frames(np.concatenate([before, read(chunk).frames]), background, look)[1:]
            )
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


def _read_chunk(video: StoredVideo, start: float, end: float, look: Look) -> _Chunk:
    times = start + np.arange(max(1, math.ceil((end - start) * _FPS - 0.5))) / _FPS
    frames = video.read_frames(times, _SHORT_SIDE).astype(np.float32)
    if look == "dark":
        frames = _darken(frames, np.random.default_rng(int(start)))
    frames += _BLUR_SHARE * (uniform_filter(frames, (1, 1, 3, 3)) - frames)
    return _Chunk(times, frames, masks.find_motion(frames, masks.measure_contrast(frames.mean(axis=0))))


def _darken(frames: Floats, rng: np.random.Generator) -> Floats:
    low, high = masks.measure_levels(frames.mean(axis=0))
    black = low + _DARK_LOST_SHARE * (high - low)
    noise = rng.standard_normal((len(frames) // _DARK_NOISE_FRAMES + 1, 1, *frames.shape[2:]), np.float32)
    noise = _DARK_NOISE_LEVELS * noise.repeat(_DARK_NOISE_FRAMES, axis=0)[: len(frames)]
    dark: Floats = ((frames - black) * _DARK_RANGE / max(_DARK_RANGE, high - low) + noise).clip(0).round()
    return dark


def _estimate_background(chunks: list[_Chunk]) -> Floats:
    """Returns the usual picture (3, H, W), from frames that lie an equal amount of change apart.

    Frames an equal time apart would make a part of the scene of someone who keeps still for long.
    """
    motion = np.concatenate([chunk.motion for chunk in chunks])
    change = (np.sqrt(motion.mean(axis=(1, 2))) + _STILL_FRAME_WEIGHT).cumsum()
    chosen = change.searchsorted((np.arange(_BACKGROUND_FRAMES) + 0.5) / _BACKGROUND_FRAMES * change[-1])
    recent = motion.take(
        chosen[:, None] + np.arange(_RECENT_FRAMES) - _RECENT_FRAMES // 2, axis=0, mode="clip"
    )
    frames = np.concatenate([chunk.frames for chunk in chunks])[chosen]
    return masks.estimate_background(frames, recent.mean(axis=1))


def _describe_frames(frames: Floats, background: Floats, look: Look) -> Floats:
    """Returns the features (T, 21) of frames (T, 3, H, W)."""
    frames = masks.match_exposure(frames, background)
    contrast = masks.measure_contrast(background) / (_FAINT_SHARE if look == "faint" else 1)
    foreground = masks.keep_largest_region(masks.find_foreground(frames, background, contrast))
    motion = masks.find_motion(frames, contrast)
    at_rest = foreground * (1 - np.minimum(1, 3 * uniform_filter(motion, 3)))
    regions = (foreground, masks.keep_largest_region(motion), at_rest)
    return np.concatenate([describe_regions(each) for each in regions], axis=1)


def describe_regions(regions: Floats) -> Floats:
    """Returns the size, the shape and the place (T, 7) of soft masks (T, H, W).

    The columns are the root of the area; the spreads along the long and the short axis, and their difference;
    the roots of the areas in the middle of the picture and at its edge; and the nearness to the middle.
    """
    _, height, width = regions.shape
    y, x = (
        axis.ravel() for axis in np.meshgrid(*(np.linspace(-1, 1, n) for n in (height, width)), indexing="ij")
    )
    outwards = np.maximum(abs(x), abs(y))
    x = x * width / height
    terms = [np.ones_like(x), outwards < 0.6, outwards > 0.85, 1 - outwards, x, y, x * x, y * y, x * y]
    sums = regions.reshape(len(regions), -1) @ np.array(terms, np.float32).T / (height * width)
    area, middle, edge = sums.T[:3]
    nearness, mean_x, mean_y, xx, yy, xy = sums.T[3:] / (area + 1e-9)
    xx, yy, xy = xx - mean_x**2, yy - mean_y**2, xy - mean_x * mean_y
    trust = area / (area + _MIN_AREA)
    imbalance = np.hypot(xx - yy, 2 * xy)
    long, short = (np.sqrt((trust * (xx + yy + sign * imbalance) / 2).clip(0)) for sign in (1, -1))
    columns = [np.sqrt(area), long, short, long - short, np.sqrt(middle), np.sqrt(edge), trust * nearness]
    return np.stack(columns, axis=1).astype(np.float32)
