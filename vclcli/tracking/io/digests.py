"""Identifies videos and models by all their bytes, so that any edit shows."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from vclcli.media.names import find_frame_sequence


def compute_files_digest(paths: Iterable[Path]) -> str:
    """Returns a digest of the contents of files, in this order."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def compute_video_digest(path: Path) -> str:
    """Returns a digest of a video, or of the images in a folder of frames."""
    if path.is_dir():
        return compute_files_digest(path / name for name in find_frame_sequence(os.listdir(path)))
    return compute_files_digest([path])
