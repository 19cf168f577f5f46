"""Lists the pairs of videos in a prepared set that share footage, in groups with the best copy first.

Each video becomes a `signature`. An index of `descriptors` proposes `candidates`, which `align` checks in
space and time. `edits` then tells the better video of each match, and `groups` gathers the matches.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vclcli.data.store.lookup import open_data
from vclcli.data.store.prepared import PreparedData
from vclcli.media.gaps import Span
from vclcli.support.errors import require, translate_os_errors
from vclcli.support.files import StrPath
from vclcli.support.machine import available_cpu_count
from vclcli.support.reporting import progress_bar
from vclcli.support.temporary import temporary_folder
from vclcli.support.threads import map_in_threads
from vclcli.tasks.dedupe.edits import Verdict, judge_match
from vclcli.tasks.dedupe.groups import build_groups
from vclcli.tasks.dedupe.matching import find_matches
from vclcli.tasks.dedupe.signature import SignatureFile, to_source_times, write_signature

DEFAULT_THRESHOLD = 0.7
_SNAP_SECONDS = 0.03
_EPSILON_SECONDS = 0.001


@dataclass(frozen=True)
class Duplicate:
    """Two videos that share footage.

    Attributes:
        path: The path of the better video: the fuller, then the less edited, and then the sharper.
        other: The path of the other video.
        score: The correlation of their motion where they overlap, from 0 to 1, where 1 is identical. For
            videos without motion, it is the similarity of their appearance.
        crosses_split: Whether the videos are in different splits, so that one leaks into the other's. The
            split `unused` does not count.
        split: The split of the better video.
        other_split: The split of the other video.
        start: The start of the shared footage in the better video, in seconds.
        other_start: The start of the shared footage in the other video, in seconds.
        seconds: The length of the shared footage in the better video, in seconds.
        end: Its end in the better video. It is later than `start + seconds` if the video's clock jumps.
        other_end: Its end in the other video.
        speed: How many times as fast as the better video the other plays.
        changes: What else sets the other video apart: any of `trimmed`, `cropped`, `grey`, `logo`,
            `letterboxed`, `mirrored` and `smaller`.
        group: The number of the pair's group, from 1. A group holds the copies of one stretch of footage.
        best: The path of the best copy in the group.
    """

    path: str
    other: str
    score: float
    crosses_split: bool
    split: str
    other_split: str
    start: float
    other_start: float
    seconds: float
    end: float
    other_end: float
    speed: float
    changes: tuple[str, ...]
    group: int
    best: str


@translate_os_errors
def dedupe(data: StrPath | None = None, *, threshold: float = DEFAULT_THRESHOLD) -> list[Duplicate]:
    """Finds the videos of a prepared set that share footage, even if it was edited.

    A copy may be re-encoded, resized, trimmed, mirrored, cropped to 70% of each side, letterboxed, given a
    logo, turned grey, or played at 0.8 to 1.25 times the speed. It needs no model, and it deletes nothing.

    Args:
        data: The prepared set. The default is the newest in the workspace.
        threshold: The lowest score to list, above 0 and at most 1. Identical motion scores 1.

    Returns:
        One `Duplicate` for each pair. The pairs that cross splits come first, and then the highest scores.
    """
    require(0 < threshold <= 1, "--threshold must be above 0, and at most 1.")
    prepared = open_data(data)
    with temporary_folder() as scratch:
        signatures = _write_signatures(prepared, scratch)
        matches = find_matches(signatures, prepared.paths, scratch)
        listed = [match for match in matches if round(match.alignment.score, 3) >= threshold]
        verdicts = [judge_match(prepared, signatures, match) for match in listed]
    duplicates = [
        _build_duplicate(prepared, signatures, verdict, number, group.best)
        for number, group in enumerate(build_groups(verdicts))
        for verdict in group.verdicts
    ]
    duplicates.sort(key=lambda pair: (not pair.crosses_split, -pair.score))
    in_order = dict.fromkeys(pair.group for pair in duplicates)
    numbers = {group: number for number, group in enumerate(in_order, 1)}
    return [replace(pair, group=numbers[pair.group]) for pair in duplicates]


def _write_signatures(data: PreparedData, folder: Path) -> list[SignatureFile]:
    keys, starts, ends = data.entry_keys, data.manifest["start"].tolist(), data.manifest["end"].tolist()

    def write(row: int) -> SignatureFile:
        with data.store.open(keys[row]) as video:
            return write_signature(video, starts[row], ends[row], folder / str(row))

    signatures = []
    with progress_bar("Reading") as show_progress:
        for done, signature in enumerate(map_in_threads(write, range(len(keys)), available_cpu_count()), 1):
            signatures.append(signature)
            show_progress(done / len(keys), f"{done:,} of {len(keys):,} videos")
    return signatures


def _snap_to_ends(span: Span, seconds: float) -> Span:
    """Extends a span to each end of its video that it misses by less than a frame."""
    start, end = span
    return 0.0 if start < _SNAP_SECONDS else start, seconds if end > seconds - _SNAP_SECONDS else end


def _find_source_range(data: PreparedData, row: int, span: Span) -> Span:
    """Returns the start and the end in a row's video that a span of its signature stands for."""
    # Footage that ends where a gap begins does not reach across it.
    times = np.array([span[0], span[1] - _EPSILON_SECONDS])
    with data.store.open(data.entry_keys[row]) as video:
        start, end = to_source_times(video, data.manifest["start"][row], times).tolist()
    return round(start, 2), round(end, 2)


def _build_duplicate(
    data: PreparedData, signatures: list[SignatureFile], verdict: Verdict, group: int, best: int
) -> Duplicate:
    match, better, worse = verdict.match, verdict.better, verdict.worse
    split, other_split = data.splits[better], data.splits[worse]
    span, other_span = (
        _snap_to_ends(match.get_span(row), signatures[row].seconds) for row in (better, worse)
    )
    start, end = _find_source_range(data, better, span)
    other_start, other_end = _find_source_range(data, worse, other_span)
    return Duplicate(
        path=data.paths[better],
        other=data.paths[worse],
        score=round(match.alignment.score, 3),
        crosses_split=split != other_split and "unused" not in (split, other_split),
        split=split,
        other_split=other_split,
        start=start,
        other_start=other_start,
        seconds=round(span[1] - span[0], 2),
        end=end,
        other_end=other_end,
        speed=match.get_speed(worse),
        changes=verdict.changes,
        group=group,
        best=data.paths[best],
    )
