"""Chooses the paths of each sequence's result and video, and writes the results."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from vclcli.support.errors import require
from vclcli.support.files import StrPath, absolute_path, write_text
from vclcli.support.outputs import record_output, resolve_output_file
from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.io.results import format_result_file, iter_track_rows

RESULT_SUFFIXES = (".txt", ".csv", ".jsonl")


def resolve_output_paths(target: StrPath, names: Sequence[str], *suffixes: str) -> list[Path]:
    """Returns an output file for each sequence.

    Args:
        target: A folder, in which each sequence gets a file of its name. For one sequence it may be a file.
        names: The names of the sequences.
        suffixes: The suffixes that a file may have. The files in a folder get the first.
    """
    path = absolute_path(target)
    if len(names) == 1 and path.suffix and not path.is_dir():
        return [resolve_output_file(path, *suffixes) or path]
    can_become_folder = not path.exists() and path.suffix.lower() not in suffixes
    require(
        path.is_dir() or can_become_folder,
        f"{path}: it must be a folder, for {len(names)} sequences; or a file that ends in {suffixes[0]}.",
    )
    return [path / f"{name}{suffixes[0]}" for name in names]


def write_result(path: Path, name: str, tracks: BoxTable) -> None:
    """Writes the tracks of the sequence `name`, as JSON rows or as a result file, by the path's suffix."""
    if path.suffix.lower() == ".jsonl":
        text = "".join(json.dumps(dataclasses.asdict(row)) + "\n" for row in iter_track_rows(name, tracks))
    else:
        text = format_result_file(tracks)
    write_text(path, text)
    record_output(path)
