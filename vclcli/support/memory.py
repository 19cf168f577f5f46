"""Finds how much main memory this process may use. A container or a Slurm job may get less than there is."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


class _CgroupLayout(NamedTuple):
    """Where one version of Linux's control groups keeps a group's memory limit, and what counts as used.

    The page cache does not count, since the kernel gives it up on demand.
    """

    limit_file: str
    used_keys: tuple[str, ...]


# Version 2 names no controller, and version 1 has a folder for each.
_LAYOUTS = {
    "": _CgroupLayout("memory.max", ("anon", "shmem")),
    "memory": _CgroupLayout("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def total_memory_bytes() -> int:
    """Returns the size of the machine's memory, or the limit on this process if that is lower."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _iter_limits())])


def free_memory_bytes() -> int:
    """Returns how much more memory this process can take, without swapping and within its limits."""
    left = [max(0, limit - used) for limit, used in _iter_limits()]
    return min([psutil.virtual_memory().available, *left])


def _iter_limits() -> Iterator[tuple[int, int]]:
    """Yields the limit and the bytes in use of this process's control group, and of each one above it."""
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for line in lines:
        _, controller, name = line.split(":", 2)
        if controller not in _LAYOUTS:
            continue
        layout = _LAYOUTS[controller]
        group = PurePosixPath(name.lstrip("/"))
        for folder in (_CGROUP_ROOT / controller / each for each in (group, *group.parents)):
            with suppress(OSError, ValueError):  # A container hides the group, or it has no limit.
                limit = int((folder / layout.limit_file).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield limit, sum(int(counts.get(key, 0)) for key in layout.used_keys)
