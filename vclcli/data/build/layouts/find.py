"""Turns the source that a user named into a listing of videos. This is the package's entry point."""

import os
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from functools import partial
from pathlib import Path

from vclcli.data.build.layouts.folders import infer_folder_annotations
from vclcli.data.build.layouts.letter_case import merge_label_cases
from vclcli.data.build.layouts.listed import apply_list_rows
from vclcli.data.build.layouts.listing import ListRow, SourceVideo, VideoListing
from vclcli.data.build.layouts.lists.context import ListContext
from vclcli.data.build.layouts.lists.read import LIST_SUFFIXES
from vclcli.data.build.layouts.match import PathMatcher
from vclcli.data.build.layouts.scan import ScanResult, scan_folder
from vclcli.data.build.layouts.split_files import find_split_folders, read_splits
from vclcli.media.names import VIDEO_SUFFIXES, get_suffix
from vclcli.support.errors import UsageError, VclError, require
from vclcli.support.files import absolute_path
from vclcli.support.reporting import format_truncated_list, log

_SPREADSHEET_SUFFIXES = {".xls", ".xlsx", ".ods", ".numbers"}


def find_videos(
    source: Path | Sequence[Path],
    splits: Path | None,
    number: int | None,
    context: ListContext,
    offline: Set[Path] = frozenset(),
) -> VideoListing:
    """Finds the videos of a source, with their labels and splits.

    Args:
        source: A folder, a list of videos, one video, or a sequence of paths.
        splits: A list, or a folder of lists, that annotates the videos. If it is None, any split files of
            UCF101 or HMDB51 inside the source are used.
        number: Which of the numbered splits to use. None means the first.
        context: What the user said about the columns of the lists.
        offline: Videos that cannot be reached at present, and that count as being there.
    """
    for path in (source, splits):
        if isinstance(path, Path):
            check_input(path)
    if isinstance(source, Path) and source.is_file() and get_suffix(source.name) in LIST_SUFFIXES:
        if splits:
            raise UsageError(f"{source}: this is a list already. With --splits, name the folder of videos.")
        listing = _find_listed_videos(source, number, context, offline)
    else:
        listing = _find_scanned_videos(source, splits, number, context, offline)
    merge_label_cases(listing.videos)
    return listing


def _find_scanned_videos(
    source: Path | Sequence[Path],
    splits: Path | None,
    number: int | None,
    context: ListContext,
    offline: Set[Path],
) -> VideoListing:
    """Finds the videos of a source that is a folder or paths, and annotates them from any lists."""
    missing: list[str] = []
    if isinstance(source, Path) and source.is_dir():
        root = source
        scan = scan_folder(root)
        offline_inside = {path for path in offline if path.is_relative_to(root)}
        scan.videos = list(offline_inside.union(scan.videos))
    else:
        scan, missing = scan_paths([source] if isinstance(source, Path) else source)
        scan.videos += [Path(name) for name in dict.fromkeys(missing) if Path(name) in offline]
        missing = [name for name in missing if Path(name) not in offline]
        root = find_common_parent(scan.videos)
    listing = VideoListing(
        videos=_annotate_from_folders(scan, root),
        missing=missing,
        ignored=scan.ignored,
        unreadable=scan.unreadable,
    )

    lists = splits or _find_split_folder(scan, root)
    if lists is None:
        if number not in (None, 1):
            raise UsageError(f"--split {number} needs the folder of split files. Give it as --splits.")
        require(not context.choices, "--column is about the columns of a list. Give the list as --splits.")
        return listing
    matcher = PathMatcher(root, scan.videos)
    only_video = _get_only_video([path for path in scan.videos if path not in scan.unknown_suffix_paths])
    rows = read_splits(lists, number, replace(context, exists=matcher.exists, only_video=only_video))
    # Split files that were merely found inside the source may be about other videos.
    if splits or any(matcher.exists(row.name) for row in rows):
        log.info("Splits: %s", lists)
        paths = [matcher.find(row) for row in rows]
        if scan.videos and not any(paths):
            names = format_truncated_list(list(dict.fromkeys(row.name for row in rows)))
            raise VclError(
                f"{lists}: none of its videos is in {root} ({names}). Check the folder, or say which column "
                "names the videos, with --column path=COLUMN."
            )
        apply_list_rows(rows, paths, listing)
    return listing


def _get_only_video(paths: Sequence[Path]) -> str:
    return str(paths[0]) if len(paths) == 1 else ""


def _find_split_folder(scan: ScanResult, root: Path) -> Path | None:
    folders = find_split_folders(scan.ignored)
    if len(folders) > 1:
        raise UsageError(
            f"{root}: it holds split files in {format_truncated_list(folders)}. Choose one with --splits."
        )
    return folders[0] if folders else None


def scan_paths(paths: Iterable[Path]) -> tuple[ScanResult, list[str]]:
    """Takes files as they are and scans folders. Returns what was found, and the paths that do not exist."""
    found = ScanResult()
    missing = []
    for path in paths:
        if os.path.isdir(path):
            inside = scan_folder(path)
            found.videos += inside.videos
            found.unknown_suffix_paths |= inside.unknown_suffix_paths
            found.unreadable |= inside.unreadable
        elif path.name.startswith("._") or path.name == ".DS_Store":
            found.ignored.append(path)
        elif os.path.lexists(path):
            found.videos.append(path)
        else:
            missing.append(str(path))
    found.videos = list(dict.fromkeys(found.videos))
    return found, missing


def find_common_parent(paths: list[Path]) -> Path:
    """Returns the deepest folder that holds all the paths, or the root if there are none."""
    return Path(os.path.commonpath([str(path.parent) for path in paths] or ["/"]))


def check_input(path: Path) -> None:
    """Refuses a source that is not there, or that is a spreadsheet."""
    if not path.exists():
        raise UsageError(f"{path}: no such file or folder. Check the path.")
    if get_suffix(path.name) in _SPREADSHEET_SUFFIXES and path.is_file():
        raise UsageError(f"{path}: it is a spreadsheet. Save it as CSV, and give that file.")


def _annotate_from_folders(scan: ScanResult, root: Path) -> list[SourceVideo]:
    annotations = dict(zip(scan.videos, infer_folder_annotations(scan.videos, root), strict=True))
    if scan.unknown_suffix_paths:
        # A stray file must not change how the folders of the real videos are read.
        certain = [path for path in scan.videos if path not in scan.unknown_suffix_paths]
        annotations.update(zip(certain, infer_folder_annotations(certain, root), strict=True))
    return [
        SourceVideo(path, annotations[path], has_unknown_suffix=path in scan.unknown_suffix_paths)
        for path in sorted(scan.videos, key=str)
    ]


def _locate(name: str, list_file: Path, offline: Set[Path]) -> Path | None:
    """Returns the file that a name leads to, from the list's folder or else from the current one."""
    for base in (list_file.parent, Path.cwd()):
        for spelling in (os.path.expanduser(name), name.replace("\\", "/")):
            path = absolute_path(base / spelling)
            if path in offline or os.path.lexists(path):
                return path
    return None


def read_and_locate(
    source: Path,
    read: Callable[[ListContext], list[ListRow]],
    context: ListContext,
    offline: Set[Path] = frozenset(),
) -> tuple[list[ListRow], list[Path | None]]:
    """Returns the rows of a list, and the video that each one names, or None if that is missing.

    Args:
        source: The list. Its videos are looked for from its folder, and from the current one.
        read: Returns its rows, given the context with what is known about the videos.
        context: What the user said about the columns.
        offline: Videos that cannot be reached at present, and that count as being there.
    """
    beside = [path for path in source.parent.iterdir() if get_suffix(path.name) in VIDEO_SUFFIXES]
    stems = {path.stem for path in beside}

    def exists(name: str) -> bool:
        return name in stems or _locate(name, source, offline) is not None

    rows = read(replace(context, exists=exists, only_video=_get_only_video(beside)))
    row_paths = [_locate(row.name, source, offline) for row in rows]
    if not all(row_paths):
        # A name that is no exact path is matched loosely, first with files that are there.
        offline_inside = [path for path in offline if path.is_relative_to(source.parent)]
        for candidates in (scan_folder(source.parent).videos, offline_inside):
            matcher = PathMatcher(source.parent, candidates)
            row_paths = [path or matcher.find(row) for row, path in zip(rows, row_paths, strict=True)]
    return rows, row_paths


def _find_listed_videos(
    source: Path, number: int | None, context: ListContext, offline: Set[Path]
) -> VideoListing:
    """Finds the videos of a source that is itself a list."""
    rows, row_paths = read_and_locate(source, partial(read_splits, source, number), context, offline)
    paths = list(dict.fromkeys(path for path in row_paths if path))
    listing = VideoListing(_annotate_from_folders(ScanResult(paths), find_common_parent(paths)))

    # The folders give labels or splits only if no row of the list does.
    has_labels = any(row.annotations.label for row in rows)
    has_splits = any(row.annotations.split for row in rows)
    for video in listing.videos:
        if has_labels:
            video.annotations.label = ""
        if has_splits:
            video.annotations.split = ""
    apply_list_rows(rows, row_paths, listing)
    if not listing.videos:
        raise VclError(
            f"{source}: none of its videos is there ({format_truncated_list(listing.missing)}). "
            f"Name their folder: vcl prepare FOLDER --splits {source.name}"
        )
    return listing
