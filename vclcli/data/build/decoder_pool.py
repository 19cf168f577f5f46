"""Runs decoding jobs in processes that can be killed, so that a hang or a crash costs one file."""

import os
import queue
import threading
import weakref
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import Any, NamedTuple, Self

from vclcli.data.build.decoder_process import DecodeResult, DecoderProcess
from vclcli.data.build.decoder_protocol import Job, JobT
from vclcli.support.errors import require
from vclcli.support.machine import available_cpu_count

DEFAULT_STALL_TIMEOUT = 30.0  # seconds
# Jobs are submitted this far ahead of the caller, so that one long video does not leave the other cores idle.
_JOBS_AHEAD_PER_WORKER = 4


class DecoderPool:
    """A pool of decoder processes that several threads may use at once.

    Processes start when they are first needed, and stay alive between calls. They end when the pool is closed
    or garbage-collected, or when this process ends. A closed pool starts new ones if it is used again.

    Args:
        workers: The largest number of processes. None means one for each core.
        stall_timeout: The number of seconds without a decoded frame after which a process is killed.
    """

    def __init__(self, workers: int | None = None, stall_timeout: float = DEFAULT_STALL_TIMEOUT) -> None:
        self._num_workers = workers or available_cpu_count()
        self._stall_timeout = stall_timeout
        # A forked child inherits its parent's item, but must neither use nor stop those processes.
        self._workers_by_pid: dict[int, _Workers] = {}
        weakref.finalize(self, _stop_own_workers, self._workers_by_pid)

    def run(self, jobs: Iterable[JobT], *, in_order: bool) -> Generator[DecodeResult[JobT]]:
        """Yields the result of each job. Closing the generator abandons the jobs that are left.

        Only a few jobs run ahead of the caller, so memory does not grow with the number of jobs.

        Args:
            jobs: What to decode.
            in_order: Whether the results come in the order of `jobs`, rather than as they are finished.
        """
        workers = self._get_workers()
        remaining = iter(jobs)
        abandoned = threading.Event()
        pending: list[Future[DecodeResult[JobT]]] = []
        try:
            while True:
                room = self._num_workers * _JOBS_AHEAD_PER_WORKER - len(pending)
                pending += [workers.submit(job, abandoned) for job in islice(remaining, room)]
                if not pending:
                    return
                future = pending[0] if in_order else wait(pending, return_when=FIRST_COMPLETED).done.pop()
                pending.remove(future)
                yield future.result()
        finally:
            for future in pending:
                future.cancel()
            abandoned.set()

    def close(self) -> None:
        """Ends the processes. A call that is still running in another thread fails."""
        _stop_own_workers(self._workers_by_pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type[Self], tuple[int, float]]:
        """Lets an object that holds a pool be pickled. The copy starts processes of its own."""
        return type(self), (self._num_workers, self._stall_timeout)

    def _get_workers(self) -> "_Workers":
        # `setdefault` is atomic, and a candidate that loses has started nothing.
        return self._workers_by_pid.setdefault(os.getpid(), _Workers(self._num_workers, self._stall_timeout))


class _Task(NamedTuple):
    job: Job
    abandoned: threading.Event
    future: Future[DecodeResult[Any]]


class _Workers:
    """The decoder processes of one parent. Each running job has a thread that watches its process.

    A `ThreadPoolExecutor` would refuse jobs once the main thread has ended, which a server's threads outlive.
    """

    def __init__(self, count: int, stall_timeout: float) -> None:
        self._stall_timeout = stall_timeout
        self._max_threads = count
        self._num_threads = 0
        self._tasks: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()  # None ends a thread.
        self._lock = threading.RLock()  # Garbage collection may call `stop` in a thread that holds it.
        self._idle: list[DecoderProcess] = []
        self._busy: set[DecoderProcess] = set()
        self._stopped = False

    def submit(self, job: JobT, abandoned: threading.Event) -> Future[DecodeResult[JobT]]:
        task = _Task(job, abandoned, Future())
        with self._lock:
            self._check_not_stopped()
            self._tasks.put(task)
            if self._num_threads < self._max_threads:
                self._num_threads += 1
                threading.Thread(target=self._serve, name="decoder", daemon=True).start()
        return task.future

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            processes = [*self._idle, *self._busy]
        for _ in range(self._num_threads):
            self._tasks.put(None)
        for process in processes:
            process.stop()

    def _serve(self) -> None:
        for task in iter(self._tasks.get, None):
            if task.future.set_running_or_notify_cancel():
                try:
                    task.future.set_result(self._run(task.job, task.abandoned))
                except Exception as error:
                    task.future.set_exception(error)
            del task  # An idle thread must not keep its last entry in memory.

    def _run(self, job: JobT, abandoned: threading.Event) -> DecodeResult[JobT]:
        process = self._acquire()
        try:
            result = process.run(job, self._stall_timeout, abandoned)
        finally:
            with self._lock:
                self._busy.remove(process)
                self._idle.append(process)
        self._check_not_stopped()  # The file is not to blame for a process that `stop` killed.
        return result

    def _acquire(self) -> DecoderProcess:
        with self._lock:
            self._check_not_stopped()
            while self._idle and not self._idle[-1].is_alive():
                self._idle.pop().stop()
            process = self._idle.pop() if self._idle else DecoderProcess()
            self._busy.add(process)
        return process

    def _check_not_stopped(self) -> None:
        require(not self._stopped, "The video decoder was closed while in use. Let its calls end first.")


def _stop_own_workers(workers_by_pid: dict[int, _Workers]) -> None:
    workers = workers_by_pid.pop(os.getpid(), None)
    if workers is not None:
        workers.stop()
