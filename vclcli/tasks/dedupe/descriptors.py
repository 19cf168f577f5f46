"""Describes moments of a signature by vectors that an edit hardly changes, to find candidate copies.

The motion descriptor is the temporal self-similarity of a short window: the cosines between its frame
differences, and their relative sizes. It says how things move and not where, so a mirror or a logo leaves it
alone, and it tells apart the recordings of one fixed camera. The appearance descriptor is a thumbnail, for
videos that are too short or too still for that.

An index holds one description of each moment. A query has many, for the crops and speeds of a possible copy.
"""

from itertools import product

import numpy as np

from vclcli.inference.search.knn import Vectors, l2_normalize
from vclcli.tasks.dedupe.bars import Box
from vclcli.tasks.dedupe.geometry import WHOLE, resample, weigh_pixels
from vclcli.tasks.dedupe.signature import Signature, Times

_FPS = 25
_MOTION_SIZE = 16
_NUM_DIFFERENCES = 10
_DIFFERENCE_SECONDS = 0.14
_BLUR_SECONDS = 0.08  # This hides the frames that a change of rate drops or repeats.
_BLUR_REACH = 3.5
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
    blurs = _BLUR_SECONDS * np.array(speeds)[:, None]
    frames = _read_smoothly(signature, times[:, None, None] + np.outer(speeds, steps), blurs)
    differences = np.diff(frames, axis=2)[:, :, None]
    weights = np.stack([weigh_pixels(crop, _MOTION_SIZE, _MOTION_SIZE).ravel() for crop in crops])[:, None]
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


def _read_smoothly(signature: Signature, times: Times, blurs: Times) -> Vectors:
    """Returns the flattened frames (..., P) at some times (...), each blurred over about `blurs` seconds."""
    margin = _BLUR_REACH * blurs.max()
    grid = np.arange(np.floor((times.min() - margin) * _FPS), (times.max() + margin) * _FPS) / _FPS
    frames = resample(signature.read(grid), WHOLE, _MOTION_SIZE).reshape(len(grid), -1)
    distances = np.abs((times[..., None] - grid) / blurs[..., None], dtype=np.float32).reshape(-1, len(grid))
    weights = np.exp(-np.square(distances) / 2, where=distances < _BLUR_REACH, out=np.zeros_like(distances))
    smooth: Vectors = weights @ frames / weights.sum(axis=1, keepdims=True)
    return smooth.reshape(*times.shape, -1)
