"""Joins a listing of videos with the outcome of decoding them, into the rows of a prepared set's tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from vclcli.data.build.ingest import IngestResult
from vclcli.data.build.layouts.listing import Annotations, SourceVideo, VideoListing
from vclcli.data.store.entry_format import EntryHeader
from vclcli.data.store.prepared import UNREACHABLE_REASON
from vclcli.data.store.segments import MIN_SEGMENT_SECONDS, compute_cut_times
from vclcli.data.store.texts import trim_cues
from vclcli.media.facts import Cue

LEFT_OUT_COLUMNS = ["path", "kind", "reason"]
_TRIM_TOLERANCE_SECONDS = 1.0  # A clip that was cut at keyframes runs a little over its range.


@dataclass(frozen=True)
class Problem:
    """A file that was skipped, or that was kept with a warning.

    Attributes:
        path: The path of the file.
        reason: What is wrong with the file.
    """

    path: str
    reason: str


class LeftOutRow(NamedTuple):
    """One row of `left-out.csv`. Its `kind` is "skipped", "missing", "ignored" or "warning"."""

    path: str
    kind: str
    reason: str


@dataclass
class FilteredVideos:
    """The videos that go into the manifest, and the rows that report on all other files."""

    kept: list[SourceVideo] = field(default_factory=list)
    left_out: list[LeftOutRow] = field(default_factory=list)


def filter_videos(listing: VideoListing, ingested: IngestResult) -> FilteredVideos:
    """Keeps the videos that are stored and whose time range has pictures, and reports the other files."""
    kept = []
    left_out = [LeftOutRow(str(path), "skipped", reason) for path, reason in listing.unreadable.items()]
    for video in listing.videos:
        path = str(video.path)
        header = ingested.headers.get(video.path)
        if header is None:
            kind = "ignored" if video.has_unknown_suffix else "skipped"
            left_out.append(LeftOutRow(path, kind, ingested.failures[video.path]))
            continue
        start, end = get_time_range(video, header)
        if end <= start:
            reason = f"its range starts at {start:g} s, but it ends at {end:g} s; correct the list"
            left_out.append(LeftOutRow(path, "skipped", reason))
            continue
        if not header.gaps.split(start, end):
            reason = (
                f"it has no pictures from {start:g} to {end:g} s, where its clock jumps; correct the list"
            )
            left_out.append(LeftOutRow(path, "skipped", reason))
            continue
        kept.append(video)
        if header.source.warning:
            left_out.append(LeftOutRow(path, "warning", header.source.warning))
    left_out += [LeftOutRow(str(path), "warning", UNREACHABLE_REASON) for path in ingested.unreachable]
    left_out += [LeftOutRow(name, "missing", "listed, but not there") for name in listing.missing]
    left_out += [LeftOutRow(str(path), "ignored", "not a video") for path in sorted(listing.ignored, key=str)]
    return FilteredVideos(_add_gaps(kept, ingested.headers), list(dict.fromkeys(left_out)))


def _add_gaps(videos: list[SourceVideo], headers: Mapping[Path, EntryHeader]) -> list[SourceVideo]:
    """Returns the videos, with an unlabelled one for each gap between the annotated ranges of a recording.

    Ranges without a label or a caption only select footage, so their gaps are left out.
    """
    result = []
    for path, group in groupby(videos, lambda video: video.path):
        ranges = list(group)
        result += ranges
        if not any(_is_annotated_range(video) for video in ranges):
            continue
        duration = headers[path].source.seconds
        times = sorted(get_time_range(video, headers[path]) for video in ranges)
        times.append((duration, duration))  # An empty range at the end closes the last gap.
        covered_until = 0.0
        for start, end in times:
            if headers[path].gaps.count_picture_seconds(covered_until, start) >= MIN_SEGMENT_SECONDS:
                result.append(SourceVideo(path, Annotations(start=covered_until, end=start), is_gap=True))
            covered_until = max(covered_until, end)
    return sorted(result, key=lambda video: (str(video.path), video.annotations.start or 0))


def _is_annotated_range(video: SourceVideo) -> bool:
    return bool(video.annotations.label or video.annotations.captions) and not video.trim_if_longer


def build_manifest_row(
    video: SourceVideo, header: EntryHeader, key: str, segment: float | None
) -> dict[str, Any]:
    """Returns a video's row of the manifest, by column.

    Args:
        video: The video, with its final annotations.
        header: The header of its entry in the store.
        key: The key of that entry.
        segment: The length of a segment in seconds, 0 for no cuts, or None for the default.
    """
    metadata = header.source
    start, end = get_time_range(video, header)
    seconds = header.gaps.count_picture_seconds(start, end)
    return {
        "path": str(video.path),
        "label": video.annotations.label,
        "split": video.annotations.split,
        "frames": max(1, round(metadata.frames * seconds / header.picture_seconds)),
        "width": metadata.width,
        "height": metadata.height,
        "seconds": round(seconds, 3),
        "start": start,
        "end": end,
        "cuts": " ".join(map(str, compute_cut_times(start, end, segment, header.shots, header.gaps))),
        "entry": key,
        "group": video.annotations.group,
        "sound": "yes" if header.sound_samples else "no",
        "content": video.content_hash,
    }


def build_text_rows(
    video: SourceVideo, header: EntryHeader, key: str, subtitles: list[Cue]
) -> list[tuple[object, ...]]:
    """Returns (key, start, end, text) for each caption of a video, and each subtitle in its time range."""
    start, end = get_time_range(video, header)
    captions = [Cue(start, end, caption) for caption in video.annotations.captions]
    return [(key, *cue) for cue in (*captions, *trim_cues(subtitles, start, end))]


def get_time_range(video: SourceVideo, header: EntryHeader) -> tuple[float, float]:
    """Returns the start and the end of the part of a file that is used, in seconds."""
    duration = header.source.seconds
    start = video.annotations.start or 0.0
    end = video.annotations.end or duration
    if video.trim_if_longer and (duration <= end - start + _TRIM_TOLERANCE_SECONDS or duration <= start):
        return 0.0, duration  # The file has been cut to the range already.
    return round(start, 3), round(min(end, duration), 3)
