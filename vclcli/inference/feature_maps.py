"""Upsamples a feature map to the pixels that its cells are centred on."""

import math

import numpy as np


def upsample_feature_map(
    cells: np.ndarray, input_size: tuple[int, ...], output_size: tuple[int, ...], *, are_patches: bool
) -> np.ndarray:
    """Interpolates a feature map bilinearly.

    Args:
        cells: The map, with shape (h, w).
        input_size: The height and width, in pixels, at which the network saw the frame.
        output_size: The height and width of the result, which covers the same frame.
        are_patches: The backbone's `has_patch_cells`.
    """
    row_weights = _compute_weights(cells.shape[0], input_size[0], output_size[0], are_patches)
    column_weights = _compute_weights(cells.shape[1], input_size[1], output_size[1], are_patches)
    pixels: np.ndarray = row_weights @ cells @ column_weights.T
    return pixels


def _compute_weights(num_cells: int, input_length: int, output_length: int, are_patches: bool) -> np.ndarray:
    """Returns the interpolation weights along one axis, with shape (output_length, num_cells)."""
    # Padded convolutions centre cell i on input pixel i * stride, which is not the middle of its block.
    stride = math.ceil(input_length / num_cells)
    input_positions = (np.arange(output_length) + 0.5) * input_length / output_length - 0.5
    cell_positions = input_positions / stride
    if are_patches:
        cell_positions = (input_positions + 0.5) * num_cells / input_length - 0.5
    cell_positions = cell_positions.clip(0, num_cells - 1)
    weights: np.ndarray = (1 - np.abs(cell_positions[:, None] - np.arange(num_cells))).clip(0)
    return weights
