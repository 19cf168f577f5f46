"""Conversions between feature maps, tokens on a grid, and masks.

A grid (t, h, w) divides a clip evenly into cells, which are numbered in that order, with w running fastest.
`keep` is an int64 tensor (N, K) that lists K different cells for each of N clips.
"""

import math

import torch
from torch import Tensor

Grid = tuple[int, int, int]


def map_to_tokens(maps: Tensor) -> Tensor:
    """Returns the cells of feature maps (N, C, t, h, w) as tokens (N, t x h x w, C)."""
    return maps.movedim(1, -1).flatten(1, 3)


def tokens_to_map(tokens: Tensor, grid: Grid, keep: Tensor | None = None) -> Tensor:
    """Returns tokens (N, K, C) as feature maps (N, C, t, h, w). Cells that `keep` leaves out are zero."""
    if keep is not None:
        empty = tokens.new_zeros(len(tokens), math.prod(grid), tokens.shape[2])
        tokens = empty.scatter(1, keep[:, :, None].expand_as(tokens), tokens)
    return torch.unflatten(tokens, 1, grid).movedim(-1, 1)


def select_tokens(tokens: Tensor, keep: Tensor) -> Tensor:
    """Returns the kept tokens (N, K, C) of a whole grid's (N, t x h x w, C), in the order of `keep`."""
    return tokens.gather(1, keep[:, :, None].expand(-1, -1, tokens.shape[2]))


def cut_into_cells(clips: Tensor, grid: Grid, cell_shape: Grid) -> Tensor:
    """Returns the pixels of clips (N, C, T, H, W) by cell, as (N, t x h x w, C, pixels of `cell_shape`).

    Where the grid does not divide a clip evenly, a cell repeats some of its own pixels.
    """
    for axis, (num_cells, side) in enumerate(zip(grid, cell_shape, strict=True), start=2):
        length = clips.shape[axis]
        if length != num_cells * side:
            edges = (torch.arange(num_cells + 1, device=clips.device) * length + num_cells - 1) // num_cells
            offsets = edges.diff()[:, None] * torch.arange(side, device=clips.device) // side
            clips = clips.index_select(axis, (edges[:-1, None] + offsets).flatten())
    (t, h, w), (frames, rows, columns) = grid, cell_shape
    cells = clips.reshape(-1, clips.shape[1], t, frames, h, rows, w, columns).permute(0, 2, 4, 6, 1, 3, 5, 7)
    return cells.reshape(-1, t * h * w, clips.shape[1], frames * rows * columns)


def keep_to_mask(keep: Tensor, grid: Grid) -> Tensor:
    """Returns a boolean mask (N, t, h, w) that is true at the kept cells."""
    mask = torch.zeros(len(keep), math.prod(grid), dtype=torch.bool, device=keep.device)
    return mask.scatter_(1, keep, True).view(-1, *grid)


def blank_dropped_cells(clips: Tensor, keep: Tensor, grid: Grid) -> Tensor:
    """Returns a copy of the clips (N, C, T, H, W) in which the pixels of all cells but the kept are zero."""
    dropped = ~keep_to_mask(keep, grid)[:, None]
    for axis, num_cells in enumerate(grid, start=2):
        length = clips.shape[axis]
        cell_of_pixel = torch.arange(length, device=clips.device) * num_cells // length
        dropped = dropped.index_select(axis, cell_of_pixel)
    return clips.clone().masked_fill_(dropped, 0)  # Unlike masked_fill, clone keeps the memory format.
