"""Finds how the picture of one video lies in that of another: cropped, stretched or mirrored."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from vclcli.inference.search.knn import Vectors
from vclcli.tasks.dedupe.bars import Box
from vclcli.tasks.dedupe.signature import SIZE

COMPARED_SIZE = 22  # Shared pictures are compared at this size, which a crop to 70% still fills.
WHOLE: Box = (0.0, 0.0, 1.0, 1.0)
INNER = np.s_[:, 1:-1, 1:-1]  # This drops the outermost pixels of frames, which may hold the rest of a bar.

_SEARCH_SIZE = 16
_CROPS = (0.9, 0.8, 0.7, 0.62)
_CROP_STEP = 0.05
_CROP_PENALTY = 0.05  # Among geometries that fit about equally, this favours the one that crops least.
_MAX_REFINEMENTS = 5
_MIN_STEP = 0.004
_MAX_STEP = 0.04
_DAMPING = 0.02
_BLUR = 0.55  # A resampled picture is blurred by this fraction of its pixels, whatever the scale.
_SIGNATURE_VARIANCE = 0.17  # A signature's frames are already blurred by this many square pixels.
_EDGE_BLUR = 0.1
_EDGE_CONTRAST = 15
_TINY = 1e-6


class Axis(NamedTuple):
    """The map `second = offset + scale * first` along one side. A mirror has a negative scale."""

    scale: float
    offset: float

    def find_shared(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """Returns the interval of the first picture that both show, and where its ends lie in the second."""
        low, high = sorted((-self.offset / self.scale, (1 - self.offset) / self.scale))
        low, high = max(low, 0.0), min(high, 1.0)
        return (low, high), (self.offset + self.scale * low, self.offset + self.scale * high)


class Geometry(NamedTuple):
    """The map from the first picture to the second, in fractions of their sides."""

    x: Axis
    y: Axis

    @property
    def mirrored(self) -> bool:
        """Whether left and right are swapped."""
        return self.x.scale < 0

    @property
    def boxes(self) -> tuple[Box, Box]:
        """The shared part of each picture. If it is mirrored, the second's left exceeds its right."""
        first, second = (
            (left, top, right, bottom)
            for (left, right), (top, bottom) in zip(self.x.find_shared(), self.y.find_shared(), strict=True)
        )
        return first, second

    def crop(self, first: Vectors, second: Vectors) -> tuple[Vectors, Vectors]:
        """Returns the shared part of each video's frames (T, SIZE, SIZE), at `COMPARED_SIZE`."""
        first_box, second_box = self.boxes
        return resample(first, first_box, COMPARED_SIZE), resample(second, second_box, COMPARED_SIZE)


SAME_PICTURE = Geometry(Axis(1.0, 0.0), Axis(1.0, 0.0))


def resample(frames: Vectors, box: Box, size: int) -> Vectors:
    """Scales a box of square frames (T, N, N) to (T, size, size)."""
    left, top, right, bottom = box
    side = frames.shape[-1]
    columns = frames.reshape(-1, side) @ _build_weights(left, right, side, size).T
    return _build_weights(top, bottom, side, size) @ columns.reshape(len(frames), side, size)


@lru_cache(maxsize=16)
def weigh_pixels(box: Box, height: int, width: int) -> Vectors:
    """Returns weights (H, W) that sum to 1, and that fade to a box's edges, so its place matters little."""
    left, top, right, bottom = box
    rows, columns = (
        np.sin(np.pi * np.interp((np.arange(size) + 0.5) / size, sorted(ends), (0, 1)))
        for size, ends in ((height, (top, bottom)), (width, (left, right)))
    )
    weights: Vectors = (np.outer(rows, columns) + _TINY).astype(np.float32)
    weights /= weights.sum()
    return weights


def search_geometry(first: Vectors, second: Vectors) -> tuple[Geometry, float]:
    """Tries every crop of either video, mirrored or not, on corresponding pictures (T, SIZE, SIZE).

    A crop resamples rows and columns separately, so three matrix products score all of them.

    Returns:
        The best geometry, and the correlation of the pictures under it.
    """
    small = [resample(each, WHOLE, _SEARCH_SIZE) for each in (first, second)]
    rows, columns = _list_crops(mirrored=False), _list_crops(mirrored=True)
    products = np.tensordot(small[0], small[1], (0, 0)).transpose(0, 2, 1, 3).reshape(_SEARCH_SIZE**2, -1)
    first_energy = rows.first_windows @ np.square(small[0]).sum(axis=0) @ columns.first_windows.T
    second_energy = rows.second_windows @ np.square(small[1]).sum(axis=0) @ columns.second_windows.T
    scores = rows.pairings @ products @ columns.pairings.T / np.sqrt(first_energy * second_energy + _TINY)
    penalties = rows.penalties[:, None] + columns.penalties
    row, column = np.unravel_index(np.argmax(scores - penalties), scores.shape)
    return Geometry(columns.axes[column], rows.axes[row]), float(scores[row, column])


def refine_geometry(
    geometry: Geometry, first: Vectors, second: Vectors, draw: Callable[[Vectors], Vectors]
) -> Geometry:
    """Improves a geometry by Lucas-Kanade steps, on corresponding frames (T, SIZE, SIZE).

    `draw` turns the shared part of each video into the pictures that are compared. It follows the cropping,
    so that it sees both at one scale.
    """
    positions = ((np.arange(COMPARED_SIZE) + 0.5) / COMPARED_SIZE - 0.5).astype(np.float32)
    for _ in range(_MAX_REFINEMENTS):
        pictures = map(draw, geometry.crop(first, second))
        fixed, moving = (each / (np.linalg.norm(each) + _TINY) for each in pictures)
        down, across = np.gradient((fixed + moving) * (COMPARED_SIZE / 2), axis=(1, 2))
        jacobian = np.stack([across, across * positions, down, down * positions[:, None]]).reshape(4, -1)
        hessian = jacobian @ jacobian.T
        hessian += np.diag(_DAMPING * hessian.diagonal() + _TINY)
        step = np.linalg.solve(hessian, jacobian @ (fixed - moving).ravel())
        shift_x, stretch_x, shift_y, stretch_y = step.clip(-_MAX_STEP, _MAX_STEP).tolist()
        geometry = Geometry(_move(geometry.x, shift_x, stretch_x), _move(geometry.y, shift_y, stretch_y))
        if np.abs(step).max() < _MIN_STEP:
            break
    return geometry


def _move(axis: Axis, shift: float, stretch: float) -> Axis:
    """Shifts and stretches the second picture's shared interval, by fractions of its length."""
    (low, _), (start, end) = axis.find_shared()
    scale = axis.scale * (1 + stretch)
    return Axis(scale, start + (end - start) * (shift - stretch / 2) - scale * low)


class _Crops(NamedTuple):
    """The C ways to crop one side of either of two pictures, which have N pixels on that side.

    Attributes:
        axes: The map of each.
        pairings: The weight (C, N * N) with which each pixel of the first meets each pixel of the second.
        first_windows: The total weight (C, N) of each pixel of the first.
        second_windows: The same for the second.
        penalties: The handicap (C,) of each in the search.
    """

    axes: list[Axis]
    pairings: Vectors
    first_windows: Vectors
    second_windows: Vectors
    penalties: NDArray[np.float64]


@cache
def _list_crops(*, mirrored: bool) -> _Crops:
    axes = [Axis(1.0, 0.0)]
    for side in _CROPS:
        for start in np.linspace(0, 1 - side, round((1 - side) / _CROP_STEP) + 1).tolist():
            axes += [Axis(side, start), Axis(1 / side, -start / side)]
    if mirrored:
        axes += [Axis(-scale, 1 - offset) for scale, offset in axes]
    shared = [axis.find_shared() for axis in axes]
    first, second = (
        np.stack([_build_weights(*interval, _SEARCH_SIZE, SIZE) for interval in intervals])
        for intervals in zip(*shared, strict=True)
    )
    pairings = (first.transpose(0, 2, 1) @ second).reshape(len(axes), -1)
    penalties = _CROP_PENALTY * np.abs(np.log([abs(axis.scale) for axis in axes]))
    return _Crops(axes, pairings, first.sum(axis=1), second.sum(axis=1), penalties)


@lru_cache(maxsize=256)
def _build_weights(start: float, end: float, side: int, size: int) -> Vectors:
    """Returns the Gaussian weights (size, side) that scale an interval of `side` pixels to `size` pixels."""
    step = (end - start) * side / size
    centres = start * side + step * (np.arange(size, dtype=np.float32) + 0.5) - 0.5
    variance = max((_BLUR * step) ** 2 - _SIGNATURE_VARIANCE, _SIGNATURE_VARIANCE)
    exponents = np.square(np.arange(side, dtype=np.float32) - centres[:, None]) / (-2 * variance)
    weights: Vectors = np.exp(exponents.clip(-20))  # Smaller weights would be denormal, and slow.
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def keep_edges(frames: Vectors) -> Vectors:
    """Returns the edges in square frames (T, N, N), from -1 to 1, so that a logo's weigh no more."""
    blur = _build_blur(frames.shape[-1])
    return np.tanh((frames - blur @ frames @ blur.T) / _EDGE_CONTRAST)


@cache
def _build_blur(side: int) -> Vectors:
    weights: Vectors = gaussian_filter1d(np.eye(side, dtype=np.float32), _EDGE_BLUR * side)
    return weights
