"""Opens a prepared set whose frames are too small for a model, with those videos read from their sources."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from vclcli.data.build.cache import locate_cache, update_cache
from vclcli.data.store.cached import CachedData
from vclcli.data.store.content import compute_source_content_hash
from vclcli.data.store.entry_format import (
    StoreSettings,
    compute_source_key,
    extract_source_key,
    read_header,
)
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.segments import list_sample_spans, list_video_spans
from vclcli.data.store.shrunk import describe_small_store, suggest_prepare
from vclcli.support.errors import VclError
from vclcli.support.reporting import format_truncated_list, log, pluralize


def open_redecoded(data: PreparedData, rows: list[int], settings: StoreSettings) -> CachedData:
    """Returns a set with the rows, labels, splits, cuts and content hashes of `data`, and larger frames.

    Args:
        data: The prepared set, which is not changed.
        rows: The rows whose videos are decoded again. The others keep their entries.
        settings: How they are stored. A video is sampled only if the set cuts it as a sampled entry is cut.

    Raises:
        VclError: If the source of one of these rows has gone or changed.
    """
    rows_by_path: dict[Path, list[int]] = defaultdict(list)
    for row in rows:
        rows_by_path[Path(data.paths[row])].append(row)
    faults = {path: _find_fault(data, own_rows[0]) for path, own_rows in rows_by_path.items()}
    _require_sources(data, settings.size, {path: fault for path, fault in faults.items() if fault})

    segment = data.metadata.get("segment") if settings.sampled_frames else None
    settings = replace(settings, frame_rate=data.store_settings.frame_rate, segment=segment)
    dense = replace(settings, sampled_frames=0, segment=None)
    videos = defaultdict(list)
    for path, own_rows in rows_by_path.items():
        can_sample = settings.sampled_frames and _has_plain_cuts(data, own_rows, segment)
        videos[settings if can_sample else dense].append(path)
    cache = locate_cache(data.folder, settings)
    ingested, read_lock = update_cache(cache, data.folder, videos)
    _require_sources(data, settings.size, ingested.failures)
    if ingested.decoded:
        count = pluralize(len(ingested.decoded), "video")
        log.info("%s, so vcl decoded %s again.", describe_small_store(data, settings.size), count)

    keys = list(data.entry_keys)
    for row in rows:
        keys[row] = ingested.keys[Path(data.paths[row])]
    manifest = data.manifest.copy()
    manifest.loc[:, "entry"] = keys
    return CachedData(
        folder=data.folder,
        metadata=data.metadata | {"store": settings.to_json()},
        manifest=manifest,
        read_lock=read_lock,
        cache=cache,
        cues={
            new: data.texts[old] for old, new in zip(data.entry_keys, keys, strict=True) if old in data.texts
        },
        original=data,
    )


def _find_fault(data: PreparedData, row: int) -> str:
    """Returns why a row's source is not the file that was prepared, or an empty string if it is."""
    path = Path(data.paths[row])
    try:
        if compute_source_key(path) == extract_source_key(data.entry_keys[row]):
            return ""
        # A copy has another modification time, and is as good as the file itself.
        is_copy = data.get_content_hashes([row])[0].startswith(compute_source_content_hash(path))
    except FileNotFoundError:
        return "it is gone"
    except OSError as error:
        return str(error.strerror)
    return "" if is_copy else "it has changed"


def _require_sources(data: PreparedData, size: int, faults: dict[Path, str]) -> None:
    if faults:
        listed = format_truncated_list([f"{path}: {fault}" for path, fault in faults.items()])
        raise VclError(
            f"{describe_small_store(data, size)}, but not every source can be read again ({listed}). Put "
            f"those back, or run {suggest_prepare(data, size)}."
        )


def _has_plain_cuts(data: PreparedData, rows: list[int], segment: float | None) -> bool:
    """Returns whether the samples of one video's rows are all among those of its sampled entry."""
    header = read_header(data.store.get_path(data.entry_keys[rows[0]]))
    plain_spans = set(list_video_spans(header.source.seconds, segment, header.gaps))
    starts, cuts, ends = (data.manifest[column].to_numpy() for column in ("start", "cuts", "end"))
    return all(
        plain_spans.issuperset(list_sample_spans(starts[row], cuts[row], ends[row], header.gaps))
        for row in rows
    )
