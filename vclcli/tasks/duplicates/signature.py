"""A video as a run of tiny grey pictures, which re-encoding and resizing hardly change."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vclcli.data.reader import Entry
from vclcli.media.packets import Pixels
from vclcli.tasks.retrieval.neighbours import Vectors, unit

RATE, SIDE = 25, 16
_AT_ONCE = 1000
_BLANK = 2.0  # grey levels of contrast, under which a picture counts as blank


def signature(entry: Path, start: float, end: float) -> Pixels:
    """Pictures (T, SIDE * SIDE), `RATE` a second."""
    times = start + np.arange(max(1, round((end - start) * RATE))) / RATE
    parts = []
    with Entry(entry) as stored:
        for first in range(0, len(times), _AT_ONCE):
            chunk = times[first : first + _AT_ONCE]
            colour = np.empty((len(chunk), 3, 2 * SIDE, 2 * SIDE), np.uint8)
            stored.read_into(chunk, colour)
            grey = colour.reshape(len(chunk), 3, SIDE, 2, SIDE, 2).mean(axis=(1, 3, 5), dtype=np.float32)
            parts.append(grey.round().astype(np.uint8).reshape(len(chunk), -1))
    return np.concatenate(parts)


def looks(pictures: Pixels) -> Vectors:
    """Unit vectors (T, D + 1) that ignore brightness and contrast. All blank pictures are alike."""
    centred: NDArray[np.float32] = pictures - pictures.mean(axis=1, keepdims=True, dtype=np.float32)
    return unit(np.pad(centred, ((0, 0), (0, 1)), constant_values=_BLANK * SIDE))
