"""Decodes videos into a prepared set, or brings one up to date."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from operator import itemgetter
from pathlib import Path

from vclcli.data import prepared
from vclcli.data.ingest import Ingested, ingest, sweep
from vclcli.data.layouts.find import find_videos
from vclcli.data.layouts.split import USUAL_TEST_SHARE, settle_splits
from vclcli.data.manifest import COLUMNS, write_table
from vclcli.data.pool import STALL_SECONDS
from vclcli.data.rows import LeftOut, Sorted, manifest_row, sort_out, text_rows
from vclcli.data.segments import MIN_SEGMENT
from vclcli.data.store import StoreSettings, entry_path
from vclcli.data.texts import TEXT, TEXT_COLUMNS, subtitles
from vclcli.support import team, workspace
from vclcli.support.errors import VclError, require
from vclcli.support.files import StrPath, absolute, exclusive, write_json
from vclcli.support.report import first_few, log
from vclcli.support.version import __version__
from vclcli.tasks.target import Target


@dataclass(frozen=True)
class Problem:
    path: str
    reason: str


@dataclass(frozen=True)
class PrepareResult:
    data: Path
    videos: int
    train: int
    test: int
    classes: int
    segments: int
    with_sound: int
    with_text: int
    decoded: int  # sources that were new or changed
    unchanged: int
    removed: int
    ignored: int  # files that are no videos
    skipped: list[Problem]
    warnings: list[Problem]
    missing: list[str]


@team.together
def prepare(
    source: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    splits: StrPath | None = None,
    split: int | None = None,
    labels: bool = True,
    test_share: float | None = None,
    seed: int = 0,
    size: int = StoreSettings.size,
    frame_rate: float = StoreSettings.frame_rate,
    segment: float | None = None,
    shots: bool = False,
    workers: int | None = None,
    devices: int | None = None,
    timeout: float = STALL_SECONDS,
    retry: bool = False,
    overwrite: bool = False,
) -> PrepareResult:
    """Prepare a folder, a list file or a sequence of videos. The options are those of `vcl prepare`."""
    require(0 <= (test_share or 0) < 1, "--test-share must be at least 0 and below 1.")
    require(16 <= size <= 1080, "--size must be from 16 to 1080 pixels.")
    require(0.01 <= frame_rate <= 1000, "--frame-rate must be from 0.01 to 1000.")
    require(not segment or MIN_SEGMENT <= segment < 1e9, f"--segment must be 0, or {MIN_SEGMENT} s or more.")
    require(workers is None or workers > 0, "--workers must be at least 1.")
    require(timeout > 0, "--timeout must be above 0.")
    named = absolute(source) if isinstance(source, str | os.PathLike) else [*map(absolute, source)]
    origin = str(named) if isinstance(named, Path) else "-"
    listing = find_videos(named, absolute(splits) if splits else None, split)
    if not listing.videos:
        absent = [*listing.missing, *(f"{path}: {why}" for path, why in listing.unreadable.items())]
        raise VclError(
            f"{'The list of paths' if origin == '-' else origin}: no videos found"
            f"{f' ({first_few(absent)})' if absent else ''}. Name a folder of videos, or a list of them."
        )

    settings = StoreSettings(size, frame_rate, shots)
    sources = [video.path for video in listing.videos]
    target = Target(origin, sources, settings, out)
    folder = target.folder
    target.check(overwrite)
    draw = {"seed": seed, "test_share": USUAL_TEST_SHARE if test_share is None else test_share}
    description = {"format": prepared.DATA_FORMAT, "vcl": __version__, "source": origin}
    with exclusive(folder, "prepare"):
        target.check(overwrite)
        earlier_description, earlier = target.earlier()
        if not earlier_description:  # marks the folder as ours, should this run be killed
            write_json(folder / workspace.DATA_MARKER, description)
        store = folder / prepared.STORE
        ingested = ingest(
            sources, store, settings, root=target.root, workers=workers, stall=timeout, retry=retry
        )
        found = sort_out(listing, ingested)
        if not found.kept:
            causes = [f"{note.path}: {note.reason}" for note in found.left_out if note.kind != "missing"]
            raise VclError(f"No video could be read. {first_few(causes)}.")

        for video in found.kept:
            video.tags.label = video.tags.label if labels else ""
        drawn = settle_splits(
            found.kept, seed, test_share, earlier if earlier_description.get("drawn_split") == draw else {}
        )
        if not drawn and earlier_description.get("drawn_split") and test_share is None and labels:
            log.warning(
                "This set had a drawn test side, and now has none. To keep it, give --test-share again."
            )
        rows = [manifest_row(v, ingested.headers[v.path], ingested.keys[v.path], segment) for v in found.kept]
        texts = _texts(found, ingested, store)
        write_table(folder / TEXT, TEXT_COLUMNS, dict.fromkeys(chain(*texts)))
        write_table(folder / prepared.LEFT_OUT, LeftOut._fields, found.left_out)
        write_table(folder / prepared.MANIFEST, COLUMNS, map(itemgetter(*COLUMNS), rows))
        details = {"store": asdict(settings), "segment": segment, "drawn_split": draw if drawn else None}
        write_json(folder / workspace.DATA_MARKER, description | details)
        sweep(store, ingested.keys.values())

    sides = Counter(row["split"] for row in rows)
    return PrepareResult(
        data=folder,
        videos=len(rows),
        train=sides["train"],
        test=sides["test"],
        classes=len({row["label"] for row in rows} - {""}),
        segments=sum(len(row["cuts"].split()) + 1 for row in rows),
        with_sound=sum(row["sound"] == "yes" for row in rows),
        with_text=sum(map(bool, texts)),
        decoded=ingested.decoded,
        unchanged=len(ingested.headers) - ingested.decoded,
        removed=len(earlier.keys() - {row["path"] for row in rows}),
        ignored=sum(note.kind == "ignored" for note in found.left_out),
        skipped=[Problem(path, reason) for path, kind, reason in found.left_out if kind == "skipped"],
        warnings=[Problem(path, reason) for path, kind, reason in found.left_out if kind == "warning"],
        missing=listing.missing,
    )


def _texts(found: Sorted, ingested: Ingested, store: Path) -> list[list[tuple[object, ...]]]:
    """Each video's rows of the text table. Faulty subtitle files join what is left out."""
    headers, keys = ingested.headers, ingested.keys
    cues, problems = subtitles({path: entry_path(store, keys[path]) for path in headers}, headers)
    found.left_out += [LeftOut(str(file), "warning", reason) for file, reason in problems.items()]
    return [text_rows(v, headers[v.path], keys[v.path], cues.get(v.path, [])) for v in found.kept]
