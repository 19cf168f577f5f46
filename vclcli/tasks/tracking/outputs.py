"""Where each sequence's result and film go."""

import dataclasses
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from vclcli.data.manifest import write_table
from vclcli.support import workspace
from vclcli.support.errors import require
from vclcli.support.files import StrPath, absolute, output_file, write_text
from vclcli.tasks.tracking.files.write import result_text, rows_of
from vclcli.tasks.tracking.table import Boxes

RESULT_SUFFIXES = (".txt", ".csv", ".jsonl")


def places(named: StrPath, names: Sequence[str], *suffixes: str) -> list[Path]:
    """One sequence may go to a file. Otherwise each goes into the folder, under its name."""
    path = absolute(named)
    if len(names) == 1 and path.suffix and not path.is_dir():
        return [output_file(path, *suffixes) or path]
    is_folder = path.is_dir() or not (path.exists() or path.suffix.lower() in suffixes)
    require(
        is_folder,
        f"{path}: it must be a folder, for {len(names)} sequences; or a file that ends in {suffixes[0]}.",
    )
    return [path / f"{name}{suffixes[0]}" for name in names]


def usual_folder(source: Path) -> Path:
    return next(
        path for path in workspace.numbered(workspace.home() / "tracks" / source.stem) if not path.exists()
    )


def check_apart(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    given = set(map(os.path.realpath, inputs))
    for path in outputs:
        require(
            os.path.realpath(path) not in given,
            f"{path}: this is an input. Choose another place to write to.",
        )


def write_result(path: Path, name: str, tracks: Boxes) -> None:
    if path.suffix.lower() == ".jsonl":
        write_text(path, "".join(json.dumps(dataclasses.asdict(row)) + "\n" for row in rows_of(name, tracks)))
    else:
        write_text(path, result_text(tracks))


def write_detections(path: Path, found: Boxes) -> None:
    rows = zip(
        (found.frames + 1).tolist(), *found.flat.T.tolist(), found.scores.tolist(), found.labels, strict=True
    )
    write_table(path, ["frame", "x1", "y1", "x2", "y2", "score", "label"], rows)
