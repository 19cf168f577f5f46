"""Describes image crops by their colours, which outlast changes of pose better than a network's features."""

import numpy as np

from vclcli.media.packets import UInt8Array
from vclcli.tracking.boxes import FloatArray

_LEVELS = 6
_NUM_COLOURS = _LEVELS**3
_NUM_STRIPES = 4


def compute_colour_histograms(crops: UInt8Array) -> FloatArray:
    """Returns the roots (N, C) of the counts of colours in each horizontal stripe of crops (N, H, W, 3).

    The cosine between two such rows is their Bhattacharyya coefficient.
    """
    count, height, width, _ = crops.shape
    middles = crops[:, :, width // 4 : width - width // 4]  # The sides are mostly background.
    colours = (middles.astype(np.int64) * _LEVELS // 256) @ [_LEVELS**2, _LEVELS, 1]
    stripes = np.arange(count)[:, None] * _NUM_STRIPES + np.arange(height) * _NUM_STRIPES // height
    bins = stripes[:, :, None] * _NUM_COLOURS + colours
    counts = np.bincount(bins.ravel(), minlength=count * _NUM_STRIPES * _NUM_COLOURS)
    return np.asarray(np.sqrt(counts.reshape(count, -1), dtype=np.float32))
