"""Opens a folder of videos that was never prepared, as if it were a prepared set."""

from dataclasses import replace
from pathlib import Path

from vclcli.data.build.cache import locate_cache, update_cache
from vclcli.data.build.layouts.find import find_videos
from vclcli.data.build.layouts.lists.context import ListContext
from vclcli.data.build.layouts.split import assign_splits
from vclcli.data.build.manifest_rows import LeftOutRow, build_manifest_row, filter_videos
from vclcli.data.store.cached import CachedData
from vclcli.data.store.entry_format import StoreSettings
from vclcli.data.store.manifest import build_manifest
from vclcli.data.store.prepared import STORE_DIR
from vclcli.support.errors import UsageError, VclError
from vclcli.support.reporting import format_truncated_list, log, pluralize

_MAX_WARNINGS = 10


def open_unprepared(source: Path, settings: StoreSettings, segment: float | None) -> CachedData:
    """Brings the cache of a folder or of one video up to date, and returns the videos as a set.

    Labels and splits are those that `prepare` would find, except that no random split is drawn.

    Args:
        source: The folder or the video, as an absolute path.
        settings: How the videos are stored.
        segment: The length of a segment in seconds, 0 for no cuts, or None for the default.
    """
    segment = None if segment is None else float(segment)
    settings = replace(settings, segment=segment if settings.sampled_frames else None)
    listing = find_videos(source, None, None, ListContext())
    if not listing.videos:
        raise _build_no_videos_error(source, [f"{path}: {why}" for path, why in listing.unreadable.items()])

    cache = locate_cache(source, settings)
    ingested, read_lock = update_cache(cache, source, {video.path: settings for video in listing.videos})
    filtered = filter_videos(listing, ingested)
    skipped = [row for row in filtered.left_out if row.kind == "skipped"]
    if not filtered.kept:
        causes = [f"{row.path}: {row.reason}" for row in skipped]
        if causes:
            raise VclError(f"No video could be read. {format_truncated_list(causes)}.")
        raise _build_no_videos_error(source, [])
    _warn(skipped, "Skipped ")
    _warn([row for row in filtered.left_out if row.kind == "warning" and Path(row.path) in ingested.decoded])

    assign_splits(filtered.kept, None, was_random_split=False)
    rows = [
        build_manifest_row(video, ingested.headers[video.path], ingested.keys[video.path], segment)
        for video in filtered.kept
    ]
    subtitles = {} if settings.sampled_frames else ingested.collect_subtitles(cache / STORE_DIR)[0]
    return CachedData(
        folder=source,
        metadata={"source": str(source), "store": settings.to_json(), "segment": segment},
        manifest=build_manifest(rows),
        read_lock=read_lock,
        cache=cache,
        cues={ingested.keys[path]: cues for path, cues in subtitles.items()},
    )


def _build_no_videos_error(source: Path, causes: list[str]) -> UsageError:
    detail = f" ({format_truncated_list(causes)})" if causes else ""
    return UsageError(
        f"{source}: it is not prepared data, and it holds no videos{detail}. Name a folder of videos, or a "
        "set that `vcl prepare` wrote."
    )


def _warn(rows: list[LeftOutRow], prefix: str = "") -> None:
    for row in rows[:_MAX_WARNINGS]:
        log.warning("%s%s: %s.", prefix, row.path, row.reason)
    if len(rows) > _MAX_WARNINGS:
        others = pluralize(len(rows) - _MAX_WARNINGS, "more file")
        log.warning("The same goes for %s. `vcl prepare` lists them all.", others)
