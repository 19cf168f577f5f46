"""Reads labels and splits from the names of folders."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from vclcli.data.layouts.listing import SPLIT_WORDS, Tags


def tags_from_folders(paths: Sequence[Path], root: Path) -> list[Tags]:
    """The label is the first folder below `root` that is neither a split nor shared by all videos."""
    depth = len(root.parts)
    folders = [path.parts[depth:-1] for path in paths]
    splits = [_split_of(parts) for parts in folders]
    # One class that happens to be called "training" is a class.
    if len(set(splits) - {""}) > 1 or all(splits):
        folders = [tuple(part for part in parts if part.lower() not in SPLIT_WORDS) for parts in folders]
    else:
        splits = [""] * len(paths)
    while all(len(parts) > 1 for parts in folders) and len({parts[0] for parts in folders}) == 1:
        folders = [parts[1:] for parts in folders]
    return [
        Tags(unicodedata.normalize("NFC", parts[0]) if parts else "", split)
        for parts, split in zip(folders, splits, strict=True)
    ]


def _split_of(parts: Sequence[str]) -> str:
    return next((SPLIT_WORDS[part.lower()] for part in parts if part.lower() in SPLIT_WORDS), "")
