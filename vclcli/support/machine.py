"""What this process may use."""

import os


def core_count() -> int:
    """The cores that a scheduler or `taskset` left to this process."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
