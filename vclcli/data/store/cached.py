"""A set whose manifest is only in memory, and whose frames are in a cache in the workspace."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from vclcli.data.store.folder import Store
from vclcli.data.store.prepared import STORE_DIR, PreparedData
from vclcli.media.facts import Cue

CACHE_MARKER = "vcl-cache.json"  # A folder with this file is a cache, whose entries are no videos to search.


@dataclass(frozen=True, eq=False)
class CachedData(PreparedData):
    """A folder of videos that was never prepared, or a prepared set whose videos were decoded again.

    Its `folder` is what the user named, and nothing may be written there.

    Attributes:
        cache: The folder that holds the entries. `read_lock` protects them.
        cues: The subtitles and captions under each entry key.
        original: The prepared set that has the same rows, if there is one. A row that has kept its entry key
            is read from there.
    """

    cache: Path
    cues: dict[str, list[Cue]]
    original: PreparedData | None = None

    @cached_property
    def store(self) -> Store:
        """The decoded videos, under the keys in `entry_keys`."""
        if self.original is None:
            return Store(self.cache / STORE_DIR)
        return _OverlaidStore(self.cache / STORE_DIR, self.original)

    @cached_property
    def texts(self) -> dict[str, list[Cue]]:
        """The subtitles and captions under each entry key."""
        return self.cues

    @property
    def index_location(self) -> Path:
        """A path that differs between caches, and between the ways of cutting the videos of one cache."""
        return self.cache / f"segment-{self.metadata.get('segment')}"

    def _compute_content_hash(self, row: int) -> str:
        if self.original is None:
            return super()._compute_content_hash(row)
        return self.original.get_content_hashes([row])[0]


class _OverlaidStore(Store):
    """A store in which the entries of a prepared set can be found as well."""

    def __init__(self, folder: Path, original: PreparedData) -> None:
        super().__init__(folder)
        self._original = original.store
        self._original_keys = set(original.entry_keys)

    def get_path_text(self, key: str) -> str:
        return self._original.get_path_text(key) if key in self._original_keys else super().get_path_text(key)
