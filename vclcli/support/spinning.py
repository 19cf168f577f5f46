"""Makes torch's threads sleep while they wait, for as long as other work competes for the cores.

GNU OpenMP's threads spin for milliseconds between two operations. That is fastest on a quiet machine. On a
busy one, a thread spins away its time slice while the thread that it waits for is not running.

No value of GOMP_SPINCOUNT suits both machines, and OpenMP reads it only once, as it is loaded. But OpenMP
spins just 100 times whenever it has more threads than cores, so a team of idle threads serves as a switch.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_USER_SETTINGS = ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY")
_POLL_SECONDS = 0.5
# The cores are contended if the threads wait for one this long for each second that they run.
_CONTENDED_WAIT_SECONDS = 0.15

_watcher_lock = threading.Lock()


@contextmanager
def limit_spinning() -> Iterator[None]:
    """Watches for contention during the block, and stops torch's spinning while it lasts.

    It changes no result. It does nothing outside Linux, within another such block, or if the user has set
    OpenMP's way of waiting.
    """
    is_wanted = sys.platform == "linux" and not any(name in os.environ for name in _USER_SETTINGS)
    with ExitStack() as stack:
        if is_wanted and _watcher_lock.acquire(blocking=False):
            stack.callback(_watcher_lock.release)
            stop = threading.Event()
            watcher = threading.Thread(target=_watch, args=(stop,), daemon=True)
            watcher.start()
            stack.callback(watcher.join)
            stack.callback(stop.set)
        yield


def _watch(stop: threading.Event) -> None:
    readings = _iter_contention(stop)
    for is_contended in readings:
        openmp = _find_openmp() if is_contended else None
        if openmp and openmp.omp_get_max_threads() > 1:
            # A team lasts as long as the thread that started it, so each has a thread of its own.
            leader = threading.Thread(target=_hold_idle_team, args=(openmp, readings), daemon=True)
            leader.start()
            leader.join()


def _iter_contention(stop: threading.Event) -> Iterator[bool]:
    """Yields at each poll whether the cores have been contended since the last one, until `stop` is set."""
    before = _read_thread_times()
    while not stop.wait(_POLL_SECONDS):
        now = _read_thread_times()
        threads = now.keys() & before.keys()
        running = sum(now[thread][0] - before[thread][0] for thread in threads)
        waiting = sum(now[thread][1] - before[thread][1] for thread in threads)
        yield waiting > _CONTENDED_WAIT_SECONDS * running
        before = now


def _read_thread_times() -> dict[str, tuple[int, int]]:
    """Returns the nanoseconds for which each thread of this process has run, and has waited for a core."""
    times = {}
    with suppress(OSError):  # /proc may not be mounted.
        for folder in Path("/proc/self/task").iterdir():
            with suppress(OSError):  # The thread has ended, or the kernel keeps no such statistics.
                running, waiting, *_ = (folder / "schedstat").read_bytes().split()
                times[folder.name] = (int(running), int(waiting))
    return times


def _find_openmp() -> ctypes.CDLL | None:
    """Returns a library that gives the functions of torch's OpenMP, or None if no such thing is loaded."""
    # Other packages bring their own copies of OpenMP, so the symbols are looked up through torch's.
    path = getattr(sys.modules.get("torch._C"), "__file__", None)
    library = ctypes.CDLL(path) if path else None
    return library if hasattr(library, "GOMP_parallel") else None


def _hold_idle_team(openmp: ctypes.CDLL, readings: Iterator[bool]) -> None:
    """Gives OpenMP more threads than cores, and returns once the contention is over. The threads sleep."""
    do_nothing = ctypes.CDLL(None).free  # Each thread calls it with a null pointer.
    openmp.GOMP_parallel(do_nothing, None, openmp.omp_get_num_procs() + 1, 0)
    while next(readings, False):
        pass
