"""Reads clips ahead of the network, in worker processes."""

import gc
import multiprocessing
import os
import shutil
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

from vclcli.data.loading.clips import ClipReader, RawClips
from vclcli.data.loading.prefetch import prefetch
from vclcli.data.loading.sampling import FloatArray, IntArray
from vclcli.support.errors import VclError
from vclcli.support.machine import available_cpu_count
from vclcli.support.reporting import log

_PREFETCH_FACTOR = 2
_BUFFERS_PER_WORKER = _PREFETCH_FACTOR + 1  # The extra one holds the batch that is being consumed.
_MAX_DEFAULT_WORKERS = 16
_PADDING_ALLOWANCE = 2  # Padding clips to a common shape may about double a batch.
_WORKER_NICENESS = 2  # With more, other programs would starve the workers.
_SHARED_MEMORY_DIR = "/dev/shm"
_CPU = torch.device("cpu")


class ClipRequest(NamedTuple):
    """Asks for the N clips of one step. The arrays have shape (N,), and are those of `ClipReader.read`."""

    step: int
    sample_indices: IntArray
    starts: IntArray
    speeds: FloatArray | None = None


def choose_num_workers(reader: ClipReader, num_clips: int, requested: int | None) -> int:
    """Returns the number of workers to use, which is lowered if their batches do not fit in shared memory.

    Args:
        reader: The reader that the workers will use.
        num_clips: The number of clips that one step reads, over all of this machine's ranks.
        requested: The number that the user asked for. None means one for each core, up to a limit.
    """
    count = min(available_cpu_count(), _MAX_DEFAULT_WORKERS) if requested is None else requested
    if not count or not os.path.isdir(_SHARED_MEMORY_DIR):
        return count
    batch_bytes = _PADDING_ALLOWANCE * num_clips * reader.num_frames * reader.estimate_frame_bytes()
    free_batches = shutil.disk_usage(_SHARED_MEMORY_DIR).free // batch_bytes
    capacity = max(0, (free_batches - 1) // _BUFFERS_PER_WORKER)
    if capacity < count:
        log.info(
            "%s has room for %d loader workers, not %d. Enlarge it for speed.",
            _SHARED_MEMORY_DIR,
            capacity,
            count,
        )
    return min(count, capacity)


def load_clips(
    reader: ClipReader, requests: Iterable[ClipRequest], workers: int, device: torch.device = _CPU
) -> Generator[tuple[ClipRequest, RawClips]]:
    """Yields each request with its clips, in order. Closing the generator ends the workers.

    Buffers are reused, so a batch's pixels may be overwritten once the next batch has been asked for.

    Args:
        reader: The reader of the samples.
        requests: The batches to read. There may be no end to them.
        workers: The number of worker processes. With 0, this process reads the clips.
        device: The device that the clips are meant for. For a GPU, a thread gets the next batches ready in
            pinned memory. A CPU has no core to spare for that.
    """
    # torch warns if there are more workers than it would advise.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        loader = DataLoader(
            _ClipDataset(reader),
            batch_size=None,
            sampler=requests,
            num_workers=workers,
            collate_fn=_identity,
            prefetch_factor=_PREFETCH_FACTOR if workers else None,
            worker_init_fn=_init_worker,
            # Forked workers share the samples, whereas each spawned one is sent a copy.
            multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
            generator=torch.Generator(),  # Without one, the loader would draw from torch's global RNG.
        )
        iterator = iter(loader)
    batches = _receive(iterator, workers)
    if device.type == "cuda":
        # torch's own thread for pinning serves only workers, and ends in a traceback if one of them dies.
        batches = prefetch(_pin(batches, device))
    with _supervise_workers(iterator) if workers else nullcontext(), closing(batches):
        yield from batches


def _receive(iterator: Iterator[Any], workers: int) -> Generator[tuple[ClipRequest, RawClips]]:
    # While a shared buffer is referenced here, torch need not map it again each time that it comes back.
    mapped_buffers: deque[RawClips] = deque(maxlen=workers * _BUFFERS_PER_WORKER)
    for item in iterator:
        if isinstance(item, VclError):
            raise item
        request, clips = item
        mapped_buffers.append(clips)
        yield request, clips


def _pin(
    batches: Iterator[tuple[ClipRequest, RawClips]], device: torch.device
) -> Iterator[tuple[ClipRequest, RawClips]]:
    torch.cuda.set_device(device)  # Otherwise a new thread would take memory on the first GPU.
    for request, clips in batches:
        pinned = torch.empty_like(clips.pixels, pin_memory=True)
        np.copyto(pinned.numpy(), clips.pixels.numpy())  # torch's copy would take the workers' cores.
        yield request, clips._replace(pixels=pinned)


@contextmanager
def _supervise_workers(iterator: Any) -> Iterator[None]:
    """Reports a worker that dies while it hands over a batch, and ends all workers on leaving.

    torch has no public way to stop the workers. It waits for the iterator to be collected, which a traceback
    can put off for as long as it is held.
    """
    with ExitStack() as stack:
        # The news of a dead worker can interrupt torch's shutdown. The others ignore SIGTERM, so this process
        # would wait for them for ever as it exits.
        for process in iterator._workers:
            stack.callback(process.join)
            stack.callback(process.kill)
        stack.callback(iterator._shutdown_workers)
        try:
            yield
        except (ConnectionError, EOFError) as error:
            # It begins as torch's own report of a dead worker does, which `translate_oom_errors` explains.
            raise RuntimeError("DataLoader worker exited while it handed over a batch") from error


class _ClipDataset(Dataset[Any]):
    """A dataset whose keys are requests, and whose items are whole batches."""

    def __init__(self, reader: ClipReader) -> None:
        self._reader = reader
        self._buffers: deque[torch.Tensor] = deque()

    def __getitem__(self, request: ClipRequest) -> tuple[ClipRequest, RawClips] | VclError:
        try:
            clips = self._reader.read(request.sample_indices, request.starts, request.speeds, self._allocate)
        except VclError as error:
            return VclError(str(error))  # If it were raised, torch would put a traceback into the message.
        return request, clips

    def _allocate(self, count: int) -> torch.Tensor:
        """Returns the oldest buffer, in shared memory in a worker. Fresh pages would cost a fault each."""
        buffer = self._buffers.popleft() if len(self._buffers) == _BUFFERS_PER_WORKER else None
        if buffer is None or len(buffer) < count:
            buffer = torch.empty(count, dtype=torch.uint8)
            if get_worker_info():
                buffer = buffer.share_memory_()
        self._buffers.append(buffer)
        return buffer[:count]


def _identity(item: Any) -> Any:
    return item


def _init_worker(_: int) -> None:
    gc.freeze()  # A forked process would crash if it collected one of its parent's CUDA tensors.
    # Ctrl-C and a scheduler's SIGTERM reach the whole process group. The parent saves, then ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if hasattr(os, "nice"):
        # torch's threads wait for each other, so a worker that displaces one of them stalls them all.
        os.nice(_WORKER_NICENESS)
    sys.excepthook = _report_unless_disconnected
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _report_unless_disconnected(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
    """Hides the broken connection that a parent leaves if it is killed while it receives a batch."""
    if not isinstance(error, ConnectionError | EOFError):
        sys.__excepthook__(kind, error, traceback)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(0)
