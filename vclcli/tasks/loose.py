"""Videos that belong to no prepared set, read by the very path that `prepare` takes."""

from pathlib import Path
from typing import NamedTuple

from vclcli.data.ingest import ingest
from vclcli.data.layouts.find import gather
from vclcli.data.samples import Sample, Samples, segments
from vclcli.data.segments import cut_times
from vclcli.data.store import EntryHeader, StoreSettings, entry_path
from vclcli.support.errors import VclError, require
from vclcli.support.report import first_few, log


class LooseVideo(NamedTuple):
    path: Path
    entry: Path
    header: EntryHeader

    def samples(self, number: int = 0, segment: float | None = None) -> list[Sample]:
        """Cut as `prepare --segment` would."""
        seconds = self.header.source.seconds
        return list(
            Samples.of(segments(number, self.entry, [0.0, *cut_times(0.0, seconds, segment), seconds]))
        )


def store_loose(
    paths: list[Path], store: Path, settings: StoreSettings, sound: Path | None = None
) -> list[LooseVideo]:
    """Decode files and folders into `store`. Bad ones are skipped by name, unless all are bad."""
    scan, missing = gather(paths)
    ingested = ingest([*scan.videos, *scan.doubtful], store, settings, sound=sound)
    failures = {
        path: why for path, why in ingested.failures.items() if path not in scan.doubtful or path in paths
    }
    problems = [f"{name}: no such file; check the path" for name in missing]
    problems += [f"{path}: {why}" for path, why in (scan.unreadable | failures).items()]
    videos = [
        LooseVideo(path, entry_path(store, key), ingested.headers[path])
        for path, key in ingested.keys.items()
        if path in ingested.headers
    ]
    if not videos:
        named = first_few(paths) or "The list of paths"
        raise VclError(f"{first_few(problems)}." if problems else f"{named}: no videos found. Name a video.")
    for problem in problems:
        log.warning("Skipped %s.", problem)
    for video in videos:
        if video.header.source.warning:
            log.warning("%s: %s.", video.path, video.header.source.warning)
    return videos


def store_one(path: Path, store: Path, settings: StoreSettings) -> LooseVideo:
    found = store_loose([path], store, settings)
    require(len(found) == 1, f"{path}: it holds {len(found):,} videos. Name one.")
    return found[0]
