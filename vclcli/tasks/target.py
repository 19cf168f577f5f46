"""The folder that `prepare` writes: which it is, whether it may be written, and what it held."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from vclcli.data.manifest import read_manifest
from vclcli.data.prepared import MANIFEST, read_description
from vclcli.data.store import StoreSettings, entry_key
from vclcli.support import workspace
from vclcli.support.errors import UsageError, VclError
from vclcli.support.files import StrPath, absolute, has_visible_files


class Target:
    def __init__(
        self, origin: str, sources: Sequence[Path], settings: StoreSettings, out: StrPath | None
    ) -> None:
        """`origin` is the folder or file that the user named, or `-` for a list of paths."""
        self._origin, self._sources, self._settings = origin, sources, settings
        self.root = None if origin == "-" else Path(origin if os.path.isdir(origin) else Path(origin).parent)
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

    def earlier(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The last description, and each path's side of the last split. Empty where they cannot be read."""
        description, sides = {}, {}
        with suppress(VclError, FileNotFoundError):
            description = read_description(self.folder)
            manifest = read_manifest(self.folder / MANIFEST)
            moved = self._paths_by_key() if description.get("source") != self._origin else {}
            paths = map(moved.get, manifest["entry"], manifest["path"])
            sides = dict(zip(map(str, paths), manifest["split"], strict=True))
        return description, sides

    def _default_folder(self) -> Path:
        name = "listed" if self._origin == "-" else Path(self._origin).stem.lstrip(".") or "videos"
        return next(
            folder
            for folder in workspace.numbered(workspace.home() / "data" / name)
            if not has_visible_files(folder)
            or ((folder / workspace.DATA_MARKER).exists() and self._has_same_source(folder))
        )

    def _has_same_source(self, folder: Path) -> bool:
        """A source has moved if its old place is gone, and most of its videos are at the new one."""
        other = read_description(folder).get("source", "-")
        if other == self._origin:
            return other != "-" or self._shares_most_paths(folder)
        if other == "-" or os.path.exists(other) or not (folder / MANIFEST).exists():
            return False
        entries = set(read_manifest(folder / MANIFEST)["entry"])
        return 2 * len(entries & self._paths_by_key().keys()) > len(entries)

    def _shares_most_paths(self, folder: Path) -> bool:
        """Lists of paths have no name, so they are told apart by what they hold."""
        try:
            held = set(read_manifest(folder / MANIFEST)["path"])
        except VclError:  # the run was killed, or its manifest needs rewriting
            return True
        given = set(map(str, self._sources))
        return 2 * len(held & given) >= min(len(held), len(given))

    def _paths_by_key(self) -> dict[str, Path]:
        paths = {}
        for source in self._sources:
            with suppress(OSError):
                paths[entry_key(source, self._settings, self.root)] = source
        return paths
