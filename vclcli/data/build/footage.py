"""Opens the videos that a model is to read: a prepared set, or a folder that was never prepared."""

from dataclasses import replace
from pathlib import Path
from typing import Protocol

from vclcli.data.build.layouts.lists.read import LIST_SUFFIXES
from vclcli.data.build.redecoded import open_redecoded
from vclcli.data.build.unprepared import open_unprepared
from vclcli.data.store.entry_format import StoreSettings
from vclcli.data.store.lookup import open_data
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.shrunk import find_shrunk_rows
from vclcli.media.names import get_suffix
from vclcli.support.files import StrPath, absolute_path
from vclcli.support.workspace import DATA_MARKER


class FrameNeeds(Protocol):
    """What a model needs of stored frames. A `VideoModel` has these attributes."""

    @property
    def store_settings(self) -> StoreSettings:
        """How videos are decoded for it."""

    @property
    def min_store_size(self) -> int:
        """The short side in pixels below which frames must not have been scaled down, or 0."""


def open_footage(
    named: StrPath | None, needs: FrameNeeds, fallback: str | None = None, segment: float | None = None
) -> PreparedData:
    """Opens videos for a model to read. Whatever has to be decoded for that is cached in the workspace.

    The videos of a prepared set are read from their sources if they were scaled down too far for the model,
    or if it reads only a few frames of each sample.

    Args:
        named: A prepared set, a folder of videos or one video. None means the workspace's newest set.
        needs: The model.
        fallback: The set to open if none is named and the workspace holds none.
        segment: How videos that were never prepared are cut, as in `prepare`. A prepared set keeps its cuts.
    """
    settings = _raise_size(needs.store_settings, needs.min_store_size)
    if named is not None and is_unprepared(absolute_path(named)):
        return open_unprepared(absolute_path(named), settings, segment)
    data = open_data(named, fallback)
    shrunk_rows = find_shrunk_rows(data, needs.min_store_size)
    return open_redecoded(data, shrunk_rows, settings) if shrunk_rows or settings.sampled_frames else data


def is_unprepared(path: Path) -> bool:
    """Returns whether a path is a folder that is no prepared set, or a file that may be a video."""
    if path.is_dir():
        return not (path / DATA_MARKER).exists()
    return path.is_file() and get_suffix(path.name) not in LIST_SUFFIXES


def choose_query_settings(data: PreparedData, needs: FrameNeeds, segment: float | None) -> StoreSettings:
    """Returns how to decode a video that is to be compared with those of `data`, and cut by `segment`."""
    settings = data.store_settings
    if needs.store_settings.sampled_frames:
        settings = replace(needs.store_settings, frame_rate=settings.frame_rate, segment=segment)
    return _raise_size(settings, needs.min_store_size)


def _raise_size(settings: StoreSettings, min_size: int) -> StoreSettings:
    return replace(settings, size=max(settings.size, min_size))
