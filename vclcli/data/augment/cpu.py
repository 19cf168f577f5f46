"""What augmentation needs to be fast on a CPU."""

import threading
import weakref
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_unused: deque[NDArray[np.float32]] = deque(maxlen=1)


def recycled_empty(shape: tuple[int, ...]) -> Tensor:
    """Takes the memory of a batch that nothing refers to any more. Fresh pages cost a fault each."""
    memory = _unused.pop() if _unused and _unused[0].shape == shape else np.empty(shape, np.float32)
    lent = memory.view()
    weakref.finalize(lent, _unused.append, memory)
    return torch.from_numpy(lent)


@cache
def single_core_threads(count: int) -> ThreadPoolExecutor:
    """For many short operations, which torch's own threads share out badly: they meet after every one."""
    started = threading.Barrier(count)

    def start(_: int) -> None:
        torch.get_num_threads()  # a thread's first call applies the default, so make it now
        torch.set_num_threads(1)
        started.wait()

    default = torch.get_num_threads()
    pool = ThreadPoolExecutor(count)
    list(pool.map(start, range(count)))
    torch.set_num_threads(default)
    return pool
