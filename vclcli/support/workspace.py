"""Where results go when the user names no place, and how they are found again."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from vclcli.support.files import absolute

DATA_MARKER = "vcl-data.json"
RUN_MARKER = "checkpoint.pt"
RUN_RECIPE = "recipe.yaml"


def home() -> Path:
    return absolute(os.environ.get("VCL_HOME") or "vcl-work")


def numbered(path: Path) -> Iterator[Path]:
    """`name`, `name-2`, `name-3` and so on."""
    yield path
    for number in itertools.count(2):
        yield path.with_name(f"{path.name}-{number}")


def new_folder(path: Path) -> Path:
    """Create the first free numbered name. Creating it keeps a parallel command from taking it too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for candidate in numbered(path):
        try:
            candidate.mkdir()
        except FileExistsError:
            continue
        break
    return candidate


def new_file(stem: str, suffix: str) -> Path:
    return next(path for each in numbered(home() / stem) if not (path := each.with_suffix(suffix)).exists())


def newest_first(marker: str) -> list[Path]:
    """The workspace's folders that hold `marker`. Those of the demo lie deeper, and are left out."""
    found = [*home().glob(f"*/{marker}"), *home().glob(f"data/*/{marker}"), *home().glob(f"runs/*/{marker}")]
    return [path.parent for path in sorted(found, key=lambda path: path.stat().st_mtime_ns, reverse=True)]
