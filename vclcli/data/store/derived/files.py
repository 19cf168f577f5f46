"""Computes the files that are derived from stored videos, once, and keeps each beside its entry."""

import io
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from vclcli.data.store.entries import Entry, MemoryEntry
from vclcli.support import distributed
from vclcli.support.files import atomic_write
from vclcli.support.machine import available_cpu_count
from vclcli.support.reporting import log, pluralize, progress_bar
from vclcli.support.temporary import remove_stale_partials
from vclcli.support.threads import map_in_threads

DerivedWriter = Callable[[Entry, IO[bytes]], None]


def ensure_derived_files(
    entries: Iterable[Entry], suffix: str, title: str, write: DerivedWriter
) -> dict[Entry, Entry]:
    """Returns each entry's derived file, after computing those that are missing.

    The ranks share the work on a store. What is derived from an entry in memory stays in memory with it.

    Args:
        entries: The entries, which may repeat.
        suffix: The end of the derived file's name. It must hold the format and every setting that matters.
        title: What the progress bar calls the work.
        write: A function that writes what is derived from an entry to an open file.
    """
    names = {entry: f"{entry.name.partition('.')[0]}.{suffix}" for entry in dict.fromkeys(entries)}
    paths = {entry: entry.with_name(name) for entry, name in names.items() if isinstance(entry, Path)}
    in_memory = {entry: name for entry, name in names.items() if isinstance(entry, MemoryEntry)}
    _write_missing_files(paths, title, write)
    _compute_missing_in_memory(in_memory, write)
    return {
        entry: paths[entry] if isinstance(entry, Path) else entry.derived[name]
        for entry, name in names.items()
    }


def _write_missing_files(paths: dict[Path, Path], title: str, write: DerivedWriter) -> None:
    def write_file(entry: Path) -> None:
        with atomic_write(paths[entry], sync=False) as file:
            write(entry, file)

    local_entries = list(paths)[distributed.active_rank() :: distributed.active_world_size()]
    missing = [entry for entry in local_entries if not paths[entry].exists()]
    if missing:
        log.info("%s of %s. This is done once, and stored.", title, pluralize(len(missing), "video"))
        for folder in {entry.parent for entry in missing}:
            remove_stale_partials(folder)
        pool = ThreadPoolExecutor(available_cpu_count())
        try:
            with progress_bar(title) as show:
                for done, _ in enumerate(pool.map(write_file, missing), 1):
                    show(done / len(missing), f"{done:,} of {len(missing):,} videos")
        finally:
            pool.shutdown(cancel_futures=True)
    distributed.barrier()


def _compute_missing_in_memory(names: dict[MemoryEntry, str], write: DerivedWriter) -> None:
    def compute(entry: MemoryEntry) -> None:
        buffer = io.BytesIO()
        write(entry, buffer)
        entry.derived[names[entry]] = MemoryEntry(names[entry], buffer.getvalue())

    missing = [entry for entry, name in names.items() if name not in entry.derived]
    list(map_in_threads(compute, missing, available_cpu_count()))
