"""The workspace, where results go when the user names no place, and where later commands find them."""

import itertools
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from vclcli.support.files import absolute_path, has_visible_files
from vclcli.support.temporary import remove_stale_partials

# A folder with DATA_MARKER is a prepared set, and one with CHECKPOINT_FILE is a run. DATA_FILES and RUN_FILES
# are what vcl writes in them, which no other output may replace.
DATA_MARKER = "vcl-data.json"
DATA_FILES = (DATA_MARKER, "manifest.csv", "text.csv", "left-out.csv", "store")
CHECKPOINT_FILE = "checkpoint.pt"
RECIPE_FILE = "recipe.yaml"
RUN_FILES = (
    CHECKPOINT_FILE,
    RECIPE_FILE,
    "metrics.jsonl",
    "events.out.tfevents.vcl",
    "scores.json",
    "confusion.png",
    "timelines.png",
    "indexes",
)
MAX_EXPERIMENT_RUNS = 500
_RESERVATIONS_DIR = ".reserved"


def home() -> Path:
    """Returns the workspace, which is `VCL_HOME`, or else `vcl-work` in the current folder."""
    return absolute_path(os.environ.get("VCL_HOME") or "vcl-work")


def iter_numbered_paths(path: Path) -> Iterator[Path]:
    """Yields `name`, `name-2`, `name-3` and so on, without end."""
    yield path
    for number in itertools.count(2):
        yield path.with_name(f"{path.name}-{number}")


def create_unique_folder(path: Path) -> Path:
    """Creates and returns the first free numbered folder, so that no parallel command takes it too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for candidate in iter_numbered_paths(path):
        try:
            candidate.mkdir()
        except FileExistsError:
            continue
        break
    return candidate


@contextmanager
def reserve_path(stem: str, suffix: str = "") -> Iterator[Path]:
    """Yields the workspace's first free name for a file or a folder, and locks it against other commands."""
    from filelock import FileLock, Timeout

    (home() / _RESERVATIONS_DIR).mkdir(parents=True, exist_ok=True)
    for candidate in iter_numbered_paths(home() / stem):
        path = candidate.with_name(candidate.name + suffix)
        if _is_taken(path):
            continue
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(home() / _RESERVATIONS_DIR / path.name, timeout=0))
            except Timeout:
                continue
            if not _is_taken(path):
                remove_stale_partials(path.parent)
                yield path
                return


def reserve_output_path(named: Path | None, stem: str, suffix: str = "") -> AbstractContextManager[Path]:
    """Returns a context that gives the path that the user named, or else reserves one in the workspace."""
    return nullcontext(named) if named else reserve_path(stem, suffix)


def _is_taken(path: Path) -> bool:
    """Returns whether a name is in use. A folder with only a killed command's partial files is free."""
    remove_stale_partials(path)
    return has_visible_files(path) if path.is_dir() else os.path.lexists(path)


def list_newest_first(marker: str) -> list[Path]:
    """Returns the workspace's folders that hold the file `marker`, by that file's age.

    The folders of the demo lie deeper, and so are left out.
    """
    markers: list[Path] = []
    for pattern in ("*", "data/*", "runs/*"):
        markers += home().glob(f"{pattern}/{marker}")
    markers.sort(key=lambda path: path.stat().st_mtime_ns, reverse=True)
    return [path.parent for path in markers]
