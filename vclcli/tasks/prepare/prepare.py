"""Decodes videos into a prepared set, or brings one up to date."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from vclcli.data.build.decoder_pool import DEFAULT_STALL_TIMEOUT
from vclcli.data.build.history import write_history
from vclcli.data.build.ingest import IngestResult, collect_garbage, ingest
from vclcli.data.build.layouts.find import find_videos
from vclcli.data.build.layouts.frame_ranges import convert_frame_ranges, require_plausible_seconds
from vclcli.data.build.layouts.listing import SourceVideo, VideoListing
from vclcli.data.build.layouts.offline import find_mount_points, find_unreachable
from vclcli.data.build.manifest_rows import (
    LEFT_OUT_COLUMNS,
    FilteredVideos,
    LeftOutRow,
    Problem,
    build_manifest_row,
    build_text_rows,
    filter_videos,
)
from vclcli.data.build.options import PrepareOptions
from vclcli.data.store import prepared
from vclcli.data.store.folder import Store
from vclcli.data.store.locks import has_readers
from vclcli.data.store.manifest import MANIFEST_COLUMNS, write_table
from vclcli.data.store.segments import MIN_SEGMENT_SECONDS
from vclcli.data.store.texts import TEXT_COLUMNS, TEXT_FILE, read_texts
from vclcli.media.facts import Cue
from vclcli.support import distributed, workspace
from vclcli.support.errors import VclError, require
from vclcli.support.files import StrPath, absolute_path, lock_folder, write_json
from vclcli.support.outputs import check_output_folder
from vclcli.support.reporting import format_truncated_list, log
from vclcli.tasks.prepare.output_folder import PrepareDestination
from vclcli.tasks.prepare.previous import PreviousState
from vclcli.tasks.prepare.transcription import Transcription, drop_transcribed, transcribe_videos

MAX_DECODE_WORKERS = 1024

_TextRow = tuple[object, ...]


@dataclass(frozen=True)
class PrepareResult:
    """What a prepared set holds, and what this call changed in it.

    Attributes:
        data: The folder of the prepared set.
        videos: The number of videos in the set. Each time range that a list names counts as one.
        train: The number of videos in the training split.
        test: The number of videos in the test split.
        classes: The number of distinct labels, which is 0 for a set without labels.
        class_names: The labels, in sorted order.
        classes_from_folders: Whether the labels are the names of folders, rather than from a list.
        segments: The number of samples after long videos are cut. A video that is not cut counts as one.
        between: How many of the videos are unlabelled gaps between the time ranges that a list names.
        with_sound: The number of videos that have audio.
        with_text: The number of videos that have captions, subtitles or a transcript.
        with_transcript: How many of those have a transcript, which a model made.
        without_speech: The number of videos that were listened to for a transcript, and have no speech.
        transcriber: The model that made the transcripts, or None if the set is not transcribed.
        transcribed: The number of files whose speech this call transcribed.
        decoded: The number of files that this call decoded, because they were new or had changed.
        unchanged: The number of files that were stored already.
        removed: The number of files that the set held before this call, and that it dropped.
        ignored: The number of files that were passed over because they are not videos.
        skipped: The videos and folders that could not be used, each with the reason.
        warnings: The files that have a fault but did not cost the set a video, such as a truncated video.
        missing: The names that were listed or given, and for which there is no file.
    """

    data: Path
    videos: int
    train: int
    test: int
    classes: int
    class_names: list[str]
    classes_from_folders: bool
    segments: int
    between: int
    with_sound: int
    with_text: int
    with_transcript: int
    without_speech: int
    transcriber: str | None
    transcribed: int
    decoded: int
    unchanged: int
    removed: int
    ignored: int
    skipped: list[Problem]
    warnings: list[Problem]
    missing: list[str]


@distributed.distributed_entrypoint
def prepare(
    source: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    splits: StrPath | None = None,
    split: int | None = None,
    column: str | Sequence[str] | None = None,
    labels: bool | None = None,
    test_share: float | None = None,
    seed: int | None = None,
    size: int | None = None,
    frame_rate: float | None = None,
    segment: float | None = None,
    shots: bool | None = None,
    transcribe: bool | None = None,
    transcriber: StrPath | None = None,
    workers: int | None = None,
    devices: int | None = None,
    timeout: float = DEFAULT_STALL_TIMEOUT,
    retry: bool = False,
    overwrite: bool = False,
) -> PrepareResult:
    """Decodes videos into a prepared set, or brings an existing set up to date.

    Only new and changed files are decoded, and the sources are never changed. The set remembers the arguments
    from `splits` to `transcriber`: one that is None keeps its remembered value, or takes its default in a new
    set.

    Args:
        source: A folder of videos, a list of videos (CSV, text, JSON or ELAN), one video, or a sequence of
            paths.
        out: The folder of the prepared set. By default it is in the workspace, and named after the source.
        splits: A list of videos that gives their splits and labels, or a folder of such lists, such as the
            split files of UCF101 or HMDB51.
        split: Which of the numbered splits of UCF101 or HMDB51 to use. The default is 1.
        column: What the columns of the list mean, where vcl cannot tell. Each item is `MEANING=COLUMN`, as in
            `"label=verb"`, or all the meanings in order, as in `"path,start,end"`.
        labels: Whether to take class labels from the folders' names and from lists. The default is True.
        test_share: The fraction of each class to hold out as a random test split, if the source gives no
            split. It is at least 0 and below 1. The default is 0.25 with two or more classes, and else 0.
        seed: The seed of the random test split. The default is 0.
        size: The largest short side of the stored frames, from 16 to 1080 pixels. The default is 128.
        frame_rate: The frames per second to assume for folders of images and TIFF stacks. The default is 25.
        segment: The length in seconds of the segments into which videos are cut, or 0 to keep them whole.
            By default, videos of over 30 seconds are cut into segments of 10.
        shots: Whether to also cut videos at hard cuts between shots. The default is False.
        transcribe: Whether Whisper writes timed captions for the videos that have speech, and neither
            subtitles nor listed captions. The default is False, unless `transcriber` is given.
        transcriber: The Whisper model, as a name on the Hugging Face hub or a folder. The default is
            `openai/whisper-base`.
        workers: The number of decoder processes. The default is one for each core.
        devices: The number of ranks to start on this machine, which share the videos among them.
        timeout: The number of seconds without a decoded frame after which a file is skipped.
        retry: Whether to try again the files that an earlier call skipped, even if they have not changed.
        overwrite: Whether to forget the set's source, its remembered options and any edits to its manifest.

    Returns:
        The set's folder, counts of what it holds, and the files that were left out.
    """
    flags = {
        "splits": str(absolute_path(splits)) if splits else None,
        "split": split,
        "column": [column] if isinstance(column, str) else list(column or ()) or None,
        "labels": labels,
        "test_share": test_share,
        "seed": seed,
        "size": size,
        "frame_rate": frame_rate,
        "segment": segment,
        "shots": shots,
        "transcribe": True if transcriber and transcribe is None else transcribe,
        "transcriber": _resolve_model(transcriber) if transcriber else None,
    }
    given = {name: value for name, value in flags.items() if value is not None}
    _check_ranges(given, workers, timeout)

    absolute_source: Path | list[Path]
    if isinstance(source, str | os.PathLike):
        absolute_source = absolute_path(source)
    else:
        absolute_source = [absolute_path(path) for path in source]
    destination = PrepareDestination(absolute_source, out)
    destination.check_writable(overwrite)
    folder, source_name = destination.folder, destination.source_name
    store = folder / prepared.STORE_DIR
    previous = PreviousState(folder, overwrite=overwrite)
    options = previous.options.with_overrides(given, previous.source_name, source_name)
    list_files = [path for path in (source_name, options.splits) if path and os.path.isfile(path)]
    check_output_folder(folder, workspace.DATA_FILES, list_files)
    listing = _list_videos(absolute_source, destination, previous, options)
    paths = [video.path for video in listing.videos]

    with lock_folder(folder, "prepare"):
        if not previous.metadata:
            # The marker comes first, so that the folder is recognised if this process is killed.
            destination.check_writable(overwrite)
            write_json(folder / workspace.DATA_MARKER, options.to_metadata(source_name, None, []))
        ingested = ingest(
            dict.fromkeys(paths, options.store_settings),
            store,
            root=destination.source_root,
            workers=workers,
            stall_timeout=timeout,
            retry=retry,
        )
        previous = previous.reload_if_changed()
        ingested.keep_unreachable_entries(store, previous.entry_keys)
        convert_frame_ranges(listing.videos, ingested.headers, ingested.keys, Store(store))
        require_plausible_seconds(listing.videos, ingested.headers, options.splits or source_name)
        filtered = filter_videos(listing, ingested)
        videos = filtered.kept
        if not videos:
            causes = [f"{row.path}: {row.reason}" for row in filtered.left_out if row.kind != "missing"]
            raise VclError(f"No video could be read. {format_truncated_list(causes)}.")

        subtitles = _collect_subtitles(filtered, ingested, folder)
        speech = Transcription()
        if options.transcribe:
            speech = transcribe_videos(videos, ingested, subtitles, Store(store), options.transcriber)
            previous = previous.reload_if_changed()

        records, absent_records, random_split = previous.reconcile(videos, ingested, options, given)
        rows = [
            build_manifest_row(
                video, ingested.headers[video.path], ingested.keys[video.path], options.segment
            )
            for video in videos
        ]
        texts = _build_texts(videos, ingested, subtitles | speech.cues)
        mounts = set(find_mount_points(paths))
        if ingested.unreachable:
            mounts.update(previous.mounts)
        # The history follows the manifest, or a kill in between would make the old manifest look edited.
        _write_tables(folder, rows, texts, filtered.left_out)
        write_history(folder, records, absent_records)
        metadata = options.to_metadata(source_name, random_split, sorted(mounts))
        write_json(folder / workspace.DATA_MARKER, metadata)
        collect_garbage(store, ingested.keys.values(), in_use=has_readers(folder))

    split_sizes = Counter(row["split"] for row in rows)
    class_names = sorted({row["label"] for row in rows} - {""})
    kept_old_splits = previous.records and not random_split and options.test_share is None
    has_given_splits = any(record.from_source and record.from_source["split"] for record in records)
    if kept_old_splits and not has_given_splits and len(class_names) > 1 and len(split_sizes) == 1:
        log.info("The videos keep their splits, so none is a test video. --test-share 0.25 holds some out.")
    folder_labels = set()
    if options.labels and not listing.labels_from_lists:
        folder_labels = {record.from_source["label"] for record in records if record.from_source}
    dropped_paths = {record.path for record in absent_records if record.present}
    has_speech = [bool(text) for video, text in zip(videos, texts, strict=True) if video.path in speech.cues]
    return PrepareResult(
        data=folder,
        videos=len(rows),
        train=split_sizes["train"],
        test=split_sizes["test"],
        classes=len(class_names),
        class_names=class_names,
        classes_from_folders=not folder_labels.isdisjoint(class_names),
        segments=sum(len(row["cuts"].split()) + 1 for row in rows),
        between=sum(video.is_gap for video in videos),
        with_sound=sum(row["sound"] == "yes" for row in rows),
        with_text=sum(1 for text_rows in texts if text_rows),
        with_transcript=has_speech.count(True),
        without_speech=has_speech.count(False),
        transcriber=options.transcriber if options.transcribe else None,
        transcribed=speech.num_transcribed,
        decoded=ingested.num_decoded,
        unchanged=len(ingested.headers) - ingested.num_decoded,
        removed=len(dropped_paths - {row["path"] for row in rows}),
        ignored=sum(row.kind == "ignored" for row in filtered.left_out),
        skipped=[Problem(row.path, row.reason) for row in filtered.left_out if row.kind == "skipped"],
        warnings=[Problem(row.path, row.reason) for row in filtered.left_out if row.kind == "warning"],
        missing=listing.missing,
    )


def _resolve_model(name: StrPath) -> str:
    """Returns a folder's absolute path, which a later call finds from anywhere, or else the name as it is."""
    return str(absolute_path(name)) if os.path.exists(absolute_path(name)) else str(name)


def _check_ranges(flags: dict[str, Any], workers: int | None, timeout: float) -> None:
    if "test_share" in flags:
        require(0 <= flags["test_share"] < 1, "--test-share must be at least 0 and below 1.")
    if "size" in flags:
        require(16 <= flags["size"] <= 1080, "--size must be from 16 to 1080 pixels.")
    if "frame_rate" in flags:
        require(0.01 <= flags["frame_rate"] <= 1000, "--frame-rate must be from 0.01 to 1000.")
    if flags.get("segment"):
        require(
            MIN_SEGMENT_SECONDS <= flags["segment"] < 1e9,
            f"--segment must be 0, or {MIN_SEGMENT_SECONDS} s or more.",
        )
    if workers is not None:
        require(1 <= workers <= MAX_DECODE_WORKERS, f"--workers must be from 1 to {MAX_DECODE_WORKERS:,}.")
    require(timeout > 0, "--timeout must be above 0.")


def _list_videos(
    source: Path | list[Path],
    destination: PrepareDestination,
    previous: PreviousState,
    options: PrepareOptions,
) -> VideoListing:
    """Lists the source's videos, together with those of the set that cannot be reached at present."""
    kept_if_listed: set[Path] = set()
    if source and isinstance(source, list) and not destination.is_explicit:
        # Paths only add to a set that the user did not name.
        held = previous.list_unmoved_paths(destination.video_paths)
        source = [*source, *held]
        offline = {path for path in held if not os.path.exists(path)}
    else:
        absent = [path for path in previous.entry_keys if not os.path.exists(path)]
        offline = find_unreachable(absent, previous.mounts, listed=not os.path.isdir(destination.source_name))
        if options.splits:
            kept_if_listed = find_unreachable(absent, previous.mounts, listed=True) - offline
    splits = Path(options.splits) if options.splits else None
    listing = find_videos(source, splits, options.split, options.list_context, offline | kept_if_listed)
    listing.videos = [
        video
        for video in listing.videos
        if video.annotations.split != "unused" or video.path not in kept_if_listed
    ]
    if not listing.videos:
        name = "The list of paths" if destination.source_name == "-" else destination.source_name
        causes = listing.missing + [f"{path}: {reason}" for path, reason in listing.unreadable.items()]
        detail = f" ({format_truncated_list(causes)})" if causes else ""
        raise VclError(f"{name}: no videos found{detail}. Name a folder of videos, or a list of them.")
    return listing


def _collect_subtitles(
    filtered: FilteredVideos, ingested: IngestResult, folder: Path
) -> dict[Path, list[Cue]]:
    """Returns each source's subtitles, and adds faulty subtitle files to `filtered.left_out`."""
    store = Store(folder / prepared.STORE_DIR)
    cues, problems = ingested.collect_subtitles(store.folder)
    if ingested.unreachable and (folder / TEXT_FILE).exists():
        stored = read_texts(folder / TEXT_FILE)
        for path in ingested.unreachable:
            key = ingested.keys[path]
            cues[path] = drop_transcribed(stored[key], store.get_path(key)) if stored[key] else []
    filtered.left_out += [LeftOutRow(str(file), "warning", reason) for file, reason in problems.items()]
    return cues


def _build_texts(
    videos: Sequence[SourceVideo], ingested: IngestResult, cues: Mapping[Path, list[Cue]]
) -> list[list[_TextRow]]:
    """Returns each video's rows of the text table."""
    texts = []
    for video in videos:
        path = video.path
        texts.append(build_text_rows(video, ingested.headers[path], ingested.keys[path], cues.get(path, [])))
    return texts


def _write_tables(
    folder: Path, rows: list[dict[str, Any]], texts: list[list[_TextRow]], left_out: list[LeftOutRow]
) -> None:
    write_table(folder / TEXT_FILE, TEXT_COLUMNS, dict.fromkeys(chain.from_iterable(texts)))
    write_table(folder / prepared.LEFT_OUT_FILE, LEFT_OUT_COLUMNS, left_out)
    get_cells = itemgetter(*MANIFEST_COLUMNS)
    write_table(folder / prepared.MANIFEST_FILE, MANIFEST_COLUMNS, map(get_cells, rows))
