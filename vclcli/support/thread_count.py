"""Fits the number of torch's threads to the cores that other programs leave free.

torch's threads wait for each other hundreds of times in a training step, so one that has lost its core stalls
them all. Sleeping is not enough of a cure, since oneDNN's bfloat16 convolutions spin whatever OpenMP does.
"""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil

from vclcli.support.machine import list_allowed_cores
from vclcli.support.reporting import log

# torchrun and `--devices` set the first of these too, so several ranks keep their numbers of threads.
_IS_SET_BY_USER = any(name in os.environ for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"))
_POLL_SECONDS = 1.0
_TOLERATED_CORES = 0.4  # A core still counts as free while other programs use this much of it.


class _Usage(NamedTuple):
    """The time of a reading, and the CPU time that other programs had used by then, both in seconds."""

    seconds: float
    other_seconds: float


@contextmanager
def adaptive_thread_count(*, enabled: bool = True) -> Iterator[Callable[[], None]]:
    """Yields a function to call between steps, which sets the number of threads. The block's end restores it.

    The number changes the order in which floats are added, so it is left alone if the user has set it.

    Args:
        enabled: If False, the function does nothing.
    """
    import torch

    max_threads = torch.get_num_threads()
    if not enabled or _IS_SET_BY_USER or max_threads == 1:
        yield lambda: None
        return
    cores = list_allowed_cores()
    last = _read_usage(cores)
    has_told_user = False

    def adapt() -> None:
        nonlocal last, has_told_user
        if time.monotonic() - last.seconds < _POLL_SECONDS:
            return
        before, last = last, _read_usage(cores)
        taken = (last.other_seconds - before.other_seconds) / (last.seconds - before.seconds)
        count = choose_thread_count(max_threads, free_cores=len(cores) - taken)
        if count != torch.get_num_threads():
            torch.set_num_threads(count)
        if count < max_threads and not has_told_user:
            has_told_user = True
            log.info("Other programs are using the cores, so training uses fewer threads while they do.")

    try:
        yield adapt
    finally:
        torch.set_num_threads(max_threads)


def choose_thread_count(max_threads: int, free_cores: float) -> int:
    """Returns one thread for each free core, but at least half of `max_threads`, to claim a fair share."""
    count = math.floor(free_cores + _TOLERATED_CORES)
    return min(max_threads, max(count, math.ceil(max_threads / 2)))


def _read_usage(cores: set[int]) -> _Usage:
    """Reads the CPU time of these cores, less that of this process and its loader's workers.

    The workers are the children with a lower priority. Any other child competes as a stranger does.
    """
    total = sum(
        times.user + times.system + getattr(times, "nice", 0)
        for core, times in enumerate(psutil.cpu_times(percpu=True))
        if core in cores
    )
    this_process = psutil.Process()
    for process in (this_process, *this_process.children()):
        with suppress(psutil.Error):  # The child has ended.
            # On Windows, the workers keep their parent's priority.
            if process is this_process or sys.platform == "win32" or process.nice() > this_process.nice():
                own = process.cpu_times()
                total -= own.user + own.system
    return _Usage(time.monotonic(), total)
