"""Keeps decoded videos in the workspace, for footage that has no prepared set to suit a model."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from vclcli.data.build.ingest import IngestResult, collect_garbage, ingest
from vclcli.data.store.cached import CACHE_MARKER
from vclcli.data.store.entry_format import StoreSettings
from vclcli.data.store.locks import StoreReadLock, has_readers
from vclcli.data.store.prepared import STORE_DIR
from vclcli.support import workspace
from vclcli.support.files import write_json
from vclcli.support.reporting import log

_CACHE_FORMAT = 1
_MAX_NAME_LENGTH = 40


def locate_cache(source: Path, settings: StoreSettings) -> Path:
    """Returns the cache of a folder, a video or a prepared set. Other settings have another cache."""
    real_path = os.path.realpath(source)
    digest = hashlib.sha256(json.dumps([real_path, settings.to_json()]).encode()).hexdigest()[:8]
    name = os.path.basename(real_path).lstrip(".")[:_MAX_NAME_LENGTH]
    return workspace.home() / "indexes" / f"{name}-{digest}"


def update_cache(
    cache: Path, source: Path, videos: Mapping[Path, StoreSettings]
) -> tuple[IngestResult, StoreReadLock]:
    """Decodes the videos that a cache lacks, and deletes the entries of all others.

    Args:
        cache: The folder that `locate_cache` gave.
        source: The folder, the video or the prepared set that the videos belong to.
        videos: The videos, each with how it is stored.

    Returns:
        What became of each video, and a lock that keeps other commands from deleting these entries.
    """
    store = cache / STORE_DIR
    root = source if source.is_dir() else source.parent
    with _wait_for_lock(cache):
        if not (cache / CACHE_MARKER).exists():
            write_json(cache / CACHE_MARKER, {"format": _CACHE_FORMAT, "source": str(source)})
        result = ingest(videos, store, root=root)
        collect_garbage(store, result.keys.values(), in_use=has_readers(cache))
        return result, StoreReadLock(cache)


@contextmanager
def _wait_for_lock(cache: Path) -> Iterator[None]:
    """Locks a cache for writing. A second command waits, since the first is doing its work too."""
    from filelock import FileLock, Timeout

    cache.mkdir(parents=True, exist_ok=True)
    lock = FileLock(cache / ".lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another command that is decoding these videos into %s.", cache)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
