"""Encodes stretches of the sources for the player, and keeps the latest in a folder of bounded size."""

import asyncio
import itertools
import os
import time
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vclcli.media.excerpt import write_excerpt
from vclcli.support.errors import VclError, require, translate_os_errors
from vclcli.tasks.serve.recordings import Stretch

MAX_EXCERPT_SECONDS = 60
_SHORT_SIDE = 540
_MAX_CACHE_BYTES = 512 * 2**20
_ENCODERS = 2
_MAX_WAITING = 32
_MAX_ENCODING_SECONDS = 120


class BusyError(VclError):
    """Too much work is waiting, so the client should try again later."""


class Excerpts:
    """Playable copies of stretches. Only the thread of the event loop may call `get`.

    Args:
        folder: An empty folder, which the caller deletes after `close`.
        frame_rate: The frames per second of sources that are folders of pictures.
        max_bytes: The size above which the excerpts that were least recently asked for are deleted.
    """

    def __init__(self, folder: Path, frame_rate: float, max_bytes: int = _MAX_CACHE_BYTES) -> None:
        self._new_paths = (folder / f"excerpt-{number}.mp4" for number in itertools.count())
        self._frame_rate = frame_rate
        self._max_bytes = max_bytes
        self._encoders = ThreadPoolExecutor(_ENCODERS)
        self._jobs: dict[Stretch, asyncio.Task[Path]] = {}
        self._files: OrderedDict[Stretch, tuple[Path, int]] = OrderedDict()
        self._is_stopped = False

    async def get(self, stretch: Stretch) -> Path:
        """Returns the MP4 of a stretch. Clients that ask for one at the same time share the work."""
        require(
            round(stretch.end - stretch.start, 3) <= MAX_EXCERPT_SECONDS,
            f"An excerpt lasts {MAX_EXCERPT_SECONDS} seconds at most. `vcl cut` writes longer ones.",
        )
        if stretch in self._files:
            self._files.move_to_end(stretch)
            return self._files[stretch][0]
        if stretch not in self._jobs:
            if len(self._jobs) >= _MAX_WAITING:
                raise BusyError("Too many excerpts are being encoded. Try again in a moment.")
            self._jobs[stretch] = asyncio.create_task(self._add(stretch))
        return await self._jobs[stretch]

    def stop(self) -> None:
        """Makes the encoders give up at their next frame. A signal handler may call it."""
        self._is_stopped = True

    def close(self) -> None:
        """Stops the encoders, and waits for them."""
        self.stop()
        self._encoders.shutdown()

    async def _add(self, stretch: Stretch) -> Path:
        path = next(self._new_paths)
        try:
            size = await asyncio.wrap_future(self._encoders.submit(self._write, stretch, path))
        finally:
            del self._jobs[stretch]
        excess = size + sum(size for _, size in self._files.values()) - self._max_bytes
        while excess > 0 and self._files:
            _, (old_path, old_size) = self._files.popitem(last=False)
            old_path.unlink(missing_ok=True)
            excess -= old_size
        self._files[stretch] = (path, size)
        return path

    @translate_os_errors
    def _write(self, stretch: Stretch, path: Path) -> int:
        """Writes an excerpt, and returns its size in bytes."""
        if not os.path.exists(stretch.path):
            raise VclError(f"{stretch.path}: the source is not there, so it cannot be played. Put it back.")
        deadline = time.monotonic() + _MAX_ENCODING_SECONDS

        def check_progress() -> None:
            if self._is_stopped:
                raise BusyError("The server is stopping.")
            if time.monotonic() > deadline:
                raise VclError(f"{stretch.path}: it decodes too slowly to be played. Use `vcl cut` on it.")

        write_excerpt(
            Path(stretch.path),
            stretch.start,
            stretch.end,
            path,
            max_short_side=_SHORT_SIDE,
            quick=True,
            frame_rate=self._frame_rate,
            on_progress=check_progress,
        )
        return path.stat().st_size
