"""The folder that `prepare` writes: which it is, and whether it may be written."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from vclcli.data.layouts.find import common_folder, find_videos, gather
from vclcli.data.prepared import MANIFEST, read_description
from vclcli.data.store import entry_key
from vclcli.support import workspace
from vclcli.support.errors import UsageError
from vclcli.support.files import StrPath, absolute, has_visible_files
from vclcli.tasks.preparation.earlier import Earlier


class Target:
    """Its `origin` is the folder or file that the user named, or `-` for a list of paths."""

    def __init__(self, source: Path | Sequence[Path], out: StrPath | None) -> None:
        self._source, self.is_named = source, bool(out)
        self.origin = str(source) if isinstance(source, Path) else "-"
        self.root = (source if source.is_dir() else source.parent) if isinstance(source, Path) else None
        self.folder = absolute(out) if out else self._default_folder()

    def check(self, overwrite: bool) -> None:
        if not (self.folder / workspace.DATA_MARKER).exists():
            if has_visible_files(self.folder) or self.folder.is_file():
                raise UsageError(
                    f"{self.folder}: it exists, and is not prepared data. Choose a new or empty --out."
                )
        elif not overwrite and not self._has_same_source(self.folder):
            other = read_description(self.folder).get("source")
            raise UsageError(
                f"{self.folder}: it was prepared from {'another list of paths' if other == '-' else other}. "
                "Choose another --out, or replace it with --overwrite."
            )

    def _default_folder(self) -> Path:
        name = "listed" if self.origin == "-" else Path(self.origin).stem.lstrip(".") or "videos"
        return next(
            folder
            for folder in workspace.numbered(workspace.home() / "data" / name)
            if not has_visible_files(folder)
            or ((folder / workspace.DATA_MARKER).exists() and self._has_same_source(folder))
        )

    def _has_same_source(self, folder: Path) -> bool:
        """A source has moved if its old place is gone, and most of its videos are at the new one."""
        other = read_description(folder).get("source", "-")
        if other == self.origin:
            return other != "-" or self._shares_most_paths(Earlier(folder))
        if other == "-" or os.path.exists(other) or not (folder / MANIFEST).exists():
            return False
        earlier, keys = Earlier(folder), set()
        for path in self.videos:
            with suppress(OSError):
                keys.add(entry_key(path, earlier.options.store, self.root))
        return 2 * len(keys & {*earlier.entries.values()}) > len(earlier.entries)

    def _shares_most_paths(self, earlier: Earlier) -> bool:
        """Lists of paths have no name, so they are told apart by what they hold."""
        held, given = set(earlier.entries), set(self.videos)
        if 2 * len(held & given) < min(len(held), len(given)):
            return False
        # Labels are read below the folder that all paths share, so a path outside it would change them.
        root = common_folder([*held])
        if self.is_named or all(path.is_relative_to(root) for path in given):
            return True
        return held <= given and not any(record.written["label"] for record in earlier.records)

    @cached_property
    def videos(self) -> list[Path]:
        if isinstance(self._source, Path) and self._source.is_file():
            return [video.path for video in find_videos(self._source, None, None).videos]
        return gather([self._source] if isinstance(self._source, Path) else self._source)[0].videos
