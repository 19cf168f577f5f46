"""Opens a prepared set whose frames do not suit a model, with its videos read from their sources."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from vclcli.data.build.cache import locate_cache, update_cache
from vclcli.data.store.cached import CachedData
from vclcli.data.store.content import compute_source_content_hash
from vclcli.data.store.entry_format import (
    StoreSettings,
    compute_source_key,
    extract_source_key,
)
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.shrunk import describe_small_store, suggest_prepare
from vclcli.media.gaps import Span
from vclcli.support.errors import VclError
from vclcli.support.reporting import format_truncated_list, log, pluralize


def open_redecoded(data: PreparedData, shrunk_rows: list[int], settings: StoreSettings) -> PreparedData:
    """Returns a set with the rows, labels, splits, cuts and content hashes of `data`, and better frames.

    With settings that sample, every video is read again that can be. That costs little, and the set's
    compression would move a pretrained model's vectors far.

    Args:
        data: The prepared set, which is not changed.
        shrunk_rows: The rows whose videos must be decoded again.
        settings: How they are stored.

    Raises:
        VclError: If the source of one of these rows has gone or changed.
    """
    shrunk = {Path(data.paths[row]): row for row in shrunk_rows}
    faults = {path: _find_fault(data, row) for path, row in shrunk.items()}
    _require_sources(data, settings.size, {path: fault for path, fault in faults.items() if fault})

    settings = replace(settings, frame_rate=data.store_settings.frame_rate, segment=None)
    videos = dict.fromkeys(shrunk, replace(settings, sampled_frames=0))
    if settings.sampled_frames:
        for path, (row, spans) in _list_separate_spans(data).items():
            if path in shrunk or not _find_fault(data, row):
                videos[path] = replace(settings, spans=spans)
    if not videos:
        return data
    cache = locate_cache(data.folder, settings)
    ingested, read_lock = update_cache(cache, data.folder, videos)
    _require_sources(
        data, settings.size, {path: why for path, why in ingested.failures.items() if path in shrunk}
    )
    if ingested.decoded:
        count = pluralize(len(ingested.decoded), "video")
        log.info("Read %s from the sources, since the set's copies are small or compressed.", count)

    keys = [
        ingested.keys[path] if path in ingested.headers else key
        for path, key in zip(map(Path, data.paths), data.entry_keys, strict=True)
    ]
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


def _list_separate_spans(data: PreparedData) -> dict[Path, tuple[int, tuple[Span, ...]]]:
    """Returns a row and the rising samples of each video, except those in which two samples overlap."""
    samples = data.samples()
    rows: dict[str, int] = {}
    spans: dict[str, set[Span]] = defaultdict(set)
    for row, start, end in zip(
        samples.video_indices.tolist(), samples.starts.tolist(), samples.ends.tolist(), strict=True
    ):
        rows[data.paths[row]] = row
        spans[data.paths[row]].add((start, end))
    rising = {path: tuple(sorted(own)) for path, own in spans.items()}
    return {
        Path(path): (rows[path], own)
        for path, own in rising.items()
        if all(earlier[1] <= later[0] for earlier, later in pairwise(own))
    }
