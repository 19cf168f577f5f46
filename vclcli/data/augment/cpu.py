"""Shares a batch out among a CPU's cores."""

import weakref
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vclcli.data.augment.draw import Draw
from vclcli.data.augment.geometry import blur_radius

_unused: deque[NDArray[np.float32]] = deque(maxlen=2)
_PIECES_PER_THREAD = 4  # clips differ in cost


def augment_on_cpu(pixels: Tensor, drawn: Draw, size: int) -> Tensor:
    from vclcli.data.augment.compiled import augment_clips

    source, out = pixels.contiguous().numpy(), _recycled((len(pixels), size, 3, pixels.shape[3], size))
    crops = np.ascontiguousarray(np.column_stack([drawn.corner, drawn.extent, drawn.flip, drawn.grey]))
    sigmas, colours, orders = map(np.ascontiguousarray, (drawn.sigma, drawn.colour, drawn.order))
    threads = torch.get_num_threads()
    at_once = -(-len(out) // (_PIECES_PER_THREAD * threads))
    firsts = iter(range(0, len(out), at_once))

    def fill() -> None:
        for first in firsts:
            own = slice(first, first + at_once)
            augment_clips(
                source[own], crops[own], sigmas[own], blur_radius(size), colours[own], orders[own], out[own]
            )

    helpers = [_pool(threads).submit(fill) for _ in range(threads - 1)]
    fill()
    for helper in helpers:
        helper.result()
    return torch.from_numpy(out).permute(0, 2, 3, 1, 4)


def _recycled(shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Takes the memory of a batch that nothing refers to any more. Fresh pages cost a fault each."""
    memory = _unused.pop() if _unused else None
    if memory is None or memory.shape != shape:
        memory = np.empty(shape, np.float32)
    lent = memory.view()
    weakref.finalize(lent, _unused.append, memory)
    return lent


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)
