"""Describes moments of a signature by vectors that an edit hardly changes, to find candidate copies.

The motion descriptor is the temporal self-similarity of a short window: the cosines between its frame
differences, and their relative sizes. It says how things move and not where, so a mirror or a logo leaves it
alone, and it tells apart the recordings of one fixed camera. The appearance descriptor is a thumbnail, for
videos that are too short or too still for that.

An index holds one description of each moment. A query has many, for the crops and speeds of a possible copy.
"""

from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter1d

from vclcli.inference.search.knn import Vectors, l2_normalize
from vclcli.tasks.dedupe.bars import Box
from vclcli.tasks.dedupe.geometry import WHOLE, resample
from vclcli.tasks.dedupe.signature import Signature, Times

_FPS = 25
_MOTION_SIZE = 16
_NUM_DIFFERENCES = 10
_DIFFERENCE_SECONDS = 0.14
_SMOOTHING_SECONDS = 0.08  # This hides the frames that a change of rate drops or repeats.
_ENERGY_WEIGHT = 0.5
_RELATIVE_ENERGY_FLOOR = 0.05
_ENERGY_FLOOR = 0.01
_THUMBNAIL_SIZE = 8
WINDOW_SECONDS = _NUM_DIFFERENCES * _DIFFERENCE_SECONDS
QUERY_SPEEDS = (0.82, 0.9, 1.0, 1.11, 1.22)


def _list_crops(side: float, per_side: int) -> list[Box]:
    starts = np.linspace(0, 1 - side, per_side).tolist()
    return [(left, top, left + side, top + side) for left, top in product(starts, starts)]


_MOTION_CROPS = [WHOLE, (0.15, 0.15, 0.85, 0.85), *_list_crops(0.7, 2)]
_THUMBNAIL_CROPS = [WHOLE, *_list_crops(0.85, 2), *_list_crops(0.7, 4)]


def describe_motion(signature: Signature, times: Times, *, as_query: bool) -> Vectors:
    """Describes the windows around some rising times (T,), which lie within seconds of each other.

    Returns:
        Descriptors (T, V, D). For a query, V counts each of `QUERY_SPEEDS` with each crop. Otherwise it is 1.
    """
    speeds, crops = (QUERY_SPEEDS, _MOTION_CROPS) if as_query else ((1.0,), [WHOLE])
    steps = (np.arange(_NUM_DIFFERENCES + 1) - _NUM_DIFFERENCES / 2) * _DIFFERENCE_SECONDS
    # A copy that plays faster shows more of this video in each step.
    frames = _read_smoothly(signature, times[:, None, None] + np.outer(speeds, steps))
    differences = np.diff(frames, axis=2)[:, :, None]
    weights = np.stack([_weigh_pixels(crop) for crop in crops])[:, None]
    products = (differences * weights) @ differences.swapaxes(-1, -2)

    energies = products.diagonal(axis1=-2, axis2=-1)
    energies = energies + _RELATIVE_ENERGY_FLOOR * energies.mean(axis=-1, keepdims=True) + _ENERGY_FLOOR
    earlier, later = np.triu_indices(_NUM_DIFFERENCES, 1)
    cosines = products[..., earlier, later] / np.sqrt(energies[..., earlier] * energies[..., later])
    levels = np.log(energies)
    levels -= levels.mean(axis=-1, keepdims=True)
    descriptors = np.concatenate([cosines, _ENERGY_WEIGHT * levels], axis=-1)
    return descriptors.reshape(len(times), len(speeds) * len(crops), -1)


def describe_appearance(signature: Signature, times: Times, *, as_query: bool) -> Vectors:
    """Describes the frames at some times (T,).

    Returns:
        Descriptors (T, V, D). For a query, V counts each crop, mirrored and not. Otherwise it is 1.
    """
    frames = signature.read(times)
    crops = _THUMBNAIL_CROPS if as_query else [WHOLE]
    thumbnails = np.stack([resample(frames, crop, _THUMBNAIL_SIZE) for crop in crops], axis=1)
    if as_query:
        thumbnails = np.concatenate([thumbnails, thumbnails[..., ::-1]], axis=1)
    pixels = thumbnails.reshape(-1, _THUMBNAIL_SIZE**2)
    return l2_normalize(pixels - pixels.mean(axis=1, keepdims=True)).reshape(*thumbnails.shape[:2], -1)


def _read_smoothly(signature: Signature, times: Times) -> Vectors:
    """Returns the flattened frames (..., P) at some times (...), blurred in time."""
    margin = 3 * _SMOOTHING_SECONDS
    first = np.floor((times.min() - margin) * _FPS)
    grid = np.arange(first, (times.max() + margin) * _FPS) / _FPS
    frames = resample(signature.read(grid), WHOLE, _MOTION_SIZE).reshape(len(grid), -1)
    frames = gaussian_filter1d(frames, _SMOOTHING_SECONDS * _FPS, axis=0)
    fractions, before = np.modf(times * _FPS - first)
    index = before.astype(int)
    smooth: Vectors = frames[index] + fractions[..., None].astype(np.float32) * np.diff(frames, axis=0)[index]
    return smooth


def _weigh_pixels(crop: Box) -> Vectors:
    """Returns weights (P,) that sum to 1, and that fade to the crop's edges, so its place matters little."""
    left, top, right, bottom = crop
    centres = (np.arange(_MOTION_SIZE, dtype=np.float32) + 0.5) / _MOTION_SIZE
    rows = np.sin(np.pi * ((centres - top) / (bottom - top)).clip(0, 1))
    columns = np.sin(np.pi * ((centres - left) / (right - left)).clip(0, 1))
    weights: Vectors = np.outer(rows, columns).ravel() / (rows.sum() * columns.sum())
    return weights
