"""Files that are worked out from a stored video. Their names hold the format and the settings."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vclcli.support import team
from vclcli.support.machine import core_count
from vclcli.support.report import counted, log, progress
from vclcli.support.temporary import clear_abandoned


def derive(
    entries: Iterable[Path], suffix: str, title: str, write: Callable[[Path, Path], None]
) -> dict[Path, Path]:
    """Each entry's derived file. `write(entry, path)` makes those that are missing."""
    paths = {entry: entry.with_name(f"{entry.name.partition('.')[0]}.{suffix}") for entry in entries}
    missing = [entry for entry in list(paths)[team.rank() :: team.size()] if not paths[entry].exists()]
    if missing:
        log.info("%s of %s. This is done once, and stored.", title, counted(len(missing), "video"))
        for folder in {entry.parent for entry in missing}:
            clear_abandoned(folder)
        pool = ThreadPoolExecutor(core_count())
        try:
            with progress(title) as show:
                for done, _ in enumerate(pool.map(write, missing, map(paths.get, missing)), 1):
                    show(done / len(missing), f"{done:,} of {len(missing):,} videos")
        finally:
            pool.shutdown(cancel_futures=True)
    team.wait_for_all()
    return paths
