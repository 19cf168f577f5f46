"""The parent's handle on one decoder process: it sends a job and watches the heartbeat until the reply."""

import os
import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Generic, NamedTuple

from vclcli.data.build.decoder_protocol import DecodeJob, Job, JobT, Reply, read_replies
from vclcli.media.facts import UnreadableVideoError
from vclcli.support.errors import VclError

_POLL_SECONDS = 0.25
_MIN_START_TIMEOUT = 30.0  # seconds
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # Without these, glibc returns each decoder's and encoder's buffers to the system, and the next one has to
    # fault them in again.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
}


class DecodeResult(NamedTuple, Generic[JobT]):
    """How a job ended.

    Attributes:
        job: The job.
        error: Why the source could not be decoded, or None if it was.
        content: The bytes of the entry, if the job named no file to write them to, or another job's answer.
    """

    job: JobT
    error: UnreadableVideoError | None = None
    content: bytes = b""


class DecoderProcess:
    """A running `decoder_worker`, which takes one job at a time."""

    def __init__(self) -> None:
        self._ready = False
        self._replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "vclcli.data.build.decoder_worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, **_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(sys.path)},
        )
        threading.Thread(target=self._listen, daemon=True).start()

    def run(self, job: JobT, stall_timeout: float, abandoned: threading.Event) -> DecodeResult[JobT]:
        """Decodes one source. The process is stopped if it hangs, or if `abandoned` is set meanwhile.

        Raises:
            VclError: The failure is not the source's fault, as when the disk is full.
        """
        self._send(job)
        reply = self._wait_for_outcome(stall_timeout, abandoned)
        if reply.kind == "hung" and isinstance(job, DecodeJob):  # Only a store remembers such a failure.
            reply = reply._replace(text=f"{reply.text}, or --retry")
        if reply.kind in ("died", "hung"):
            self.stop()
        if reply.kind == "fatal":
            raise VclError(reply.text)
        if not self._ready:
            raise VclError("The video decoder did not start. Run `python -c 'import av'` to see why.")
        if reply.kind == "done":
            return DecodeResult(job, content=reply.content)
        # A crash does not count against the file for good, since the system may have been short of memory.
        permanent = reply.kind in ("unreadable", "hung")
        return DecodeResult(job, UnreadableVideoError(reply.text, permanent=permanent))

    def is_alive(self) -> bool:
        """Returns whether the process can take another job."""
        return self._process.poll() is None

    def stop(self) -> None:
        """Kills the process and waits for it to end. A second call does nothing."""
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            self._process.stdin.close()

    def _send(self, job: Job) -> None:
        assert self._process.stdin
        line = job.to_line()
        # If the pipe is broken or closed, the process has died, and the listener reports that.
        with suppress(OSError, ValueError):
            self._process.stdin.write(line)
            self._process.stdin.flush()

    def _wait_for_outcome(self, stall_timeout: float, abandoned: threading.Event) -> Reply:
        silent_seconds = 0.0
        while not abandoned.is_set():
            began = time.monotonic()
            try:
                reply = self._replies.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                # The wait is capped, so that a sleeping laptop or Ctrl-Z does not count as a hang.
                silent_seconds += min(time.monotonic() - began, 2 * _POLL_SECONDS)
                timeout = stall_timeout if self._ready else max(stall_timeout, _MIN_START_TIMEOUT)
                if silent_seconds > timeout:
                    cause = f"the decoder gave no frame for {stall_timeout:g} s; re-encode it"
                    return Reply("hung", cause)
                continue
            silent_seconds = 0.0
            if reply.kind == "ready":
                self._ready = True
            elif reply.kind != "working":
                return reply
        self.stop()
        raise CancelledError

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            for reply in read_replies(pipe):
                self._replies.put(reply)
                del reply  # An idle process must not keep its last entry in the parent's memory.
        self._replies.put(Reply("died", "it crashed the decoder; re-encode it"))
