"""Draws the convolution kernels of a network's first layer."""

import math
from collections.abc import Mapping

import numpy as np
from torch import nn

from vclcli.inference.model import VideoModel
from vclcli.media.packets import UInt8Array
from vclcli.support.errors import UsageError
from vclcli.tasks.plots.animation import Animation, upscale_nearest

_MAX_KERNELS = 144
_GRID_PIXELS = 400
_GAP_PIXELS = 3


def build_kernel_animation(models: Mapping[str, VideoModel]) -> Animation:
    """Builds an animation with a panel of kernels for each model. The mapping's keys are the captions."""
    grids = [build_kernel_grid(model) for model in models.values()]

    def render_panels(index: int) -> list[UInt8Array]:
        return [grid[min(index, len(grid) - 1)] for grid in grids]

    return Animation(
        title="First-layer kernels",
        note="Each kernel is scaled by its own largest weight, and grey is zero. A 3D kernel plays its time "
        "steps in turn.",
        captions=list(models),
        num_frames=max(len(grid) for grid in grids),
        fps=3,
        columns=3,
        render_panels=render_panels,
    )


def build_kernel_grid(model: VideoModel) -> UInt8Array:
    """Returns a square grid of the first convolution's kernels for each of their time steps (t, H, W, 3)."""
    kernels = _get_first_kernels(model)
    largest_weights = np.abs(kernels).max(axis=(1, 2, 3, 4), keepdims=True).clip(1e-12)
    colours = 0.5 + np.moveaxis(kernels / largest_weights, 1, -1) / 2

    columns = math.ceil(math.sqrt(len(kernels)))
    tiles = upscale_nearest(colours, _GRID_PIXELS // columns)
    blank_tiles = -len(tiles) % columns  # These fill the last row.
    padding = ((0, blank_tiles), (0, 0), (0, _GAP_PIXELS), (0, _GAP_PIXELS), (0, 0))
    tiles = np.pad(tiles, padding, constant_values=255)

    _, time_steps, height, width, _ = tiles.shape
    grid = tiles.reshape(-1, columns, time_steps, height, width, 3)
    grid = grid.transpose(2, 0, 3, 1, 4, 5)  # The axes become (t, rows, height, columns, width, 3).
    return grid.reshape(time_steps, -1, columns * width, 3)


def _get_first_kernels(model: VideoModel) -> np.ndarray:
    """Returns the first convolution's weights as (kernels, 3, t, h, w)."""
    modules = model.encoder.backbone.modules()
    layer = next((module for module in modules if isinstance(module, nn.Conv2d | nn.Conv3d)), None)
    if layer is None:
        raise UsageError(
            f"{model.path}: its network has no convolution over pixels, so there are no kernels to draw. "
            "Choose another --checkpoint."
        )
    weights = layer.weight.detach().cpu().numpy()[:_MAX_KERNELS]
    if isinstance(layer, nn.Conv3d):
        return weights
    # A 2D convolution that sees several frames has them stacked as channels.
    count, channels, height, width = weights.shape
    if channels % 3:  # Its channels are no colours, so each is drawn as a grey time step.
        return weights[:, None].repeat(3, axis=1)
    return weights.reshape(count, -1, 3, height, width).swapaxes(1, 2)
