"""The program that a decoder process runs. It reads jobs from stdin and replies on stdout."""

import io
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import IO

from vclcli.data.build.decoder_protocol import DecodeJob, Job, Reply, parse_job, write_reply
from vclcli.data.build.outdated import is_outdated
from vclcli.data.build.sampled_writer import write_sampled_entry
from vclcli.data.build.writer import write_entry
from vclcli.media.facts import UnreadableVideoError
from vclcli.support.errors import VclError
from vclcli.support.files import atomic_write

_HEARTBEAT_SECONDS = 0.2


class _Replies:
    def __init__(self) -> None:
        self._last_sent = 0.0

    def send(self, reply: Reply) -> None:
        self._last_sent = time.monotonic()
        write_reply(sys.stdout.buffer, reply)

    def send_heartbeat(self) -> None:
        if time.monotonic() - self._last_sent > _HEARTBEAT_SECONDS:
            self.send(Reply("working"))


def _read_jobs(lines: queue.SimpleQueue[str]) -> None:
    for line in sys.stdin:
        lines.put(line)
    os._exit(0)  # The parent has ended or was killed, so stop even in the middle of a file.


def _write(job: DecodeJob, file: IO[bytes], on_progress: Callable[[], None]) -> None:
    if job.settings.sampled_frames:
        write_sampled_entry(job.source, file, job.settings, on_progress, job.threads)
    else:
        write_entry(job.source, file, job.settings, on_progress, job.audio_path, job.threads)


def _decode(job: DecodeJob, on_progress: Callable[[], None]) -> bytes:
    """Writes the entry to the job's destination, or returns its bytes if the job has none."""
    if job.earlier and not is_outdated(job.earlier, job.source, on_progress):
        return b""
    if job.destination is None:
        buffer = io.BytesIO()
        _write(job, buffer, on_progress)
        return buffer.getvalue()
    # There is no fsync, because an entry that a power cut tore fails its check and is made again.
    with atomic_write(job.destination, sync=False) as file:
        _write(job, file, on_progress)
    return b""


def _run_job(job: Job, on_progress: Callable[[], None]) -> Reply:
    try:
        if isinstance(job, DecodeJob):
            return Reply("done", content=_decode(job, on_progress))
        from vclcli.data.build.cutting import run_cut_job  # It loads NumPy.

        return Reply("done", content=run_cut_job(job, on_progress))
    except UnreadableVideoError as error:
        return Reply("unreadable" if error.permanent else "unavailable", str(error))
    except VclError as error:
        return Reply("fatal", str(error))
    except Exception as error:  # Whatever a file provokes must cost that file alone.
        return Reply("unavailable", f"the decoder failed on it ({error!r}); re-encode it")


def main() -> None:
    """Serves jobs until the parent closes stdin."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_read_jobs, args=(lines,), daemon=True).start()
    replies = _Replies()
    replies.send(Reply("ready"))  # PyAV is imported by now, so a broken install is not blamed on a video.
    while True:
        job = parse_job(lines.get())
        replies.send(_run_job(job, replies.send_heartbeat))


if __name__ == "__main__":
    main()
