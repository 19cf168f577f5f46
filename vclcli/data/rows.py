"""Joins a listing with what decoding found, into the rows of a manifest."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vclcli.data.ingest import Ingested
from vclcli.data.layouts.listing import Listing, Video
from vclcli.data.segments import cut_times
from vclcli.data.store import EntryHeader
from vclcli.data.texts import within
from vclcli.media.facts import Cue

_TRIMMED_SLACK = 1.0  # a clip cut at keyframes runs a little over its range


class LeftOut(NamedTuple):
    path: str
    kind: str  # skipped, missing, ignored or warning
    reason: str


@dataclass
class Sorted:
    kept: list[Video] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)


def sort_out(listing: Listing, ingested: Ingested) -> Sorted:
    result = Sorted()
    notes = [LeftOut(str(path), "skipped", reason) for path, reason in listing.unreadable.items()]
    for video in listing.videos:
        path, header = str(video.path), ingested.headers.get(video.path)
        if header is None:
            notes.append(
                LeftOut(path, "ignored" if video.doubtful else "skipped", ingested.failures[video.path])
            )
            continue
        start, end = _range(video, header)
        if end <= start:
            reason = f"its range starts at {start:g} s, but it ends at {end:g} s; correct the list"
            notes.append(LeftOut(path, "skipped", reason))
            continue
        result.kept.append(video)
        if header.source.warning:
            notes.append(LeftOut(path, "warning", header.source.warning))
    notes += [LeftOut(name, "missing", "listed, but not there") for name in listing.missing]
    notes += [LeftOut(str(path), "ignored", "not a video") for path in sorted(listing.ignored, key=str)]
    result.left_out = list(dict.fromkeys(notes))
    return result


def manifest_row(video: Video, header: EntryHeader, key: str, segment: float | None) -> dict[str, Any]:
    facts = header.source
    start, end = _range(video, header)
    return {
        "path": str(video.path),
        "label": video.tags.label,
        "split": video.tags.split,
        "frames": max(1, round(facts.frames * (end - start) / facts.seconds)),
        "width": facts.width,
        "height": facts.height,
        "seconds": round(end - start, 3),
        "start": start,
        "end": end,
        "cuts": " ".join(map(str, cut_times(start, end, segment, header.shots))),
        "entry": key,
        "group": video.tags.group,
        "sound": "yes" if header.sound_samples else "no",
    }


def text_rows(video: Video, header: EntryHeader, key: str, subtitles: list[Cue]) -> list[tuple[object, ...]]:
    start, end = _range(video, header)
    captions = [Cue(start, end, caption) for caption in video.tags.captions]
    return [(key, *cue) for cue in (*captions, *within(subtitles, start, end))]


def _range(video: Video, header: EntryHeader) -> tuple[float, float]:
    seconds = header.source.seconds
    start, end = video.tags.start or 0.0, video.tags.end or seconds
    if video.trim_if_longer and (seconds <= end - start + _TRIMMED_SLACK or seconds <= start):
        return 0.0, seconds
    return round(start, 3), round(min(end, seconds), 3)
