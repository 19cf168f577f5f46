"""Finds the bars of a letterboxed or pillarboxed video."""

import numpy as np
from numpy.typing import NDArray

from vclcli.inference.search.knn import Vectors

Box = tuple[float, float, float, float]  # It holds left, top, right and bottom, as fractions of a frame.

_TOLERANCE = 10  # A pixel of a bar stays within this many grey levels of the bar's colour.
_MAX_COVERED_SHARE = 0.4  # A logo or a subtitle may cover this share of a row of a bar.
# A bar ends abruptly, unlike a dark sky: within these rows, the picture gains this share of a row.
_EDGE_ROWS = 3
_MIN_EDGE_SHARE = 0.4
_MAX_BLACK = 40  # This allows for a copy that was brightened.
_MAX_BAR = 0.42  # This leaves room for an upright phone's picture in a wide frame.


def find_picture(frames: Vectors) -> Box:
    """Returns the part of a video that lies inside its bars, given a few greyscale frames (T, H, W)."""
    darkest, brightest = frames.min(axis=0), frames.max(axis=0)
    top, bottom = _measure_bars(darkest, brightest)
    rows = slice(top, len(darkest) - bottom)
    left, right = _measure_bars(darkest[rows].T, brightest[rows].T)
    _, height, width = frames.shape
    return left / width, top / height, 1 - right / width, 1 - bottom / height


def _measure_bars(darkest: Vectors, brightest: Vectors) -> tuple[int, int]:
    """Returns the number of rows in the top and bottom bars, given each pixel's extremes (H, W) over time."""
    top, bottom = _measure_top_bar(darkest, brightest), _measure_top_bar(darkest[::-1], brightest[::-1])
    if abs(top - bottom) <= _EDGE_ROWS:
        return top, bottom
    # A bar that has no twin must be black, or it could be a plain wall.
    is_black = np.median(brightest[[0, -1]], axis=1) <= _MAX_BLACK
    return top if is_black[0] else 0, bottom if is_black[1] else 0


def _measure_top_bar(darkest: Vectors, brightest: Vectors) -> int:
    colour = np.median(darkest[0])
    is_picture = (darkest < colour - _TOLERANCE) | (brightest > colour + _TOLERANCE)
    shares: NDArray[np.float64] = is_picture.mean(axis=1)
    rows = int(np.argmax(shares > _MAX_COVERED_SHARE))
    if not 0 < rows <= _MAX_BAR * len(shares):
        return 0
    before, after = shares[max(0, rows - _EDGE_ROWS) : rows], shares[rows : rows + _EDGE_ROWS]
    return rows if after.max() - before.min() >= _MIN_EDGE_SHARE else 0
