"""From what the user named to a listing of videos."""

import os
from collections.abc import Iterable, Sequence, Set
from pathlib import Path

from vclcli.data.layouts.folders import tags_from_folders
from vclcli.data.layouts.listed import apply_rows
from vclcli.data.layouts.listing import Listing, Tags, Video
from vclcli.data.layouts.match import Matcher
from vclcli.data.layouts.scan import Scan, scan
from vclcli.data.layouts.split_files import LIST_SUFFIXES, folders_of_split_files, read_splits
from vclcli.media.names import suffix
from vclcli.support.errors import UsageError, VclError
from vclcli.support.files import absolute
from vclcli.support.report import first_few, log

_SPREADSHEETS = {".xls", ".xlsx", ".ods", ".numbers"}


def find_videos(
    source: Path | Sequence[Path], splits: Path | None, number: int | None, offline: Set[Path] = frozenset()
) -> Listing:
    """`source` is a folder, a list file, one video, or many paths. `offline` videos count as present."""
    for path in (source, splits):
        if isinstance(path, Path):
            _check_named(path)
    if isinstance(source, Path) and source.is_file() and suffix(source.name) in LIST_SUFFIXES:
        if splits:
            raise UsageError(f"{source}: this is a list already. With --splits, name the folder of videos.")
        return _from_list(source, number, offline)
    missing: list[str]
    if isinstance(source, Path) and source.is_dir():
        root, found, missing = source, scan(source), []
        found.videos = [*{*found.videos, *(path for path in offline if path.is_relative_to(root))}]
    else:
        found, missing = gather([source] if isinstance(source, Path) else source)
        found.videos += [Path(name) for name in dict.fromkeys(missing) if Path(name) in offline]
        missing = [name for name in missing if Path(name) not in offline]
        root = common_folder(found.videos)

    videos = _tagged_by_folders(found, root)
    listing = Listing(videos, missing, found.ignored, found.unreadable)
    beside = [] if splits else folders_of_split_files(found.ignored)
    if len(beside) > 1:
        raise UsageError(f"{root}: it holds split files in {first_few(beside)}. Choose one with --splits.")
    if number not in (None, 1) and not (splits or beside):
        raise UsageError(f"--split {number} needs the folder of split files. Give it as --splits.")
    for lists in [splits] if splits else beside:
        matcher = Matcher(root, found.videos)
        rows = read_splits(lists, number, matcher.exists)
        if splits or any(matcher.exists(row.name) for row in rows):
            log.info("Splits: %s", lists)
            apply_rows(rows, list(map(matcher.find, rows)), listing)
    return listing


def gather(paths: Iterable[Path]) -> tuple[Scan, list[str]]:
    """Named files as they are, named folders scanned; and the names that are absent."""
    found, missing = Scan(), []
    for path in paths:
        if os.path.isdir(path):
            inside = scan(path)
            found.videos += inside.videos
            found.doubtful |= inside.doubtful
            found.unreadable |= inside.unreadable
        elif path.name.startswith("._") or path.name == ".DS_Store":
            found.ignored.append(path)
        elif os.path.lexists(path):
            found.videos.append(path)
        else:
            missing.append(str(path))
    found.videos = list(dict.fromkeys(found.videos))
    return found, missing


def common_folder(paths: list[Path]) -> Path:
    return Path(os.path.commonpath([str(path.parent) for path in paths] or ["/"]))


def _check_named(path: Path) -> None:
    if not path.exists():
        raise UsageError(f"{path}: no such file or folder. Check the path.")
    if suffix(path.name) in _SPREADSHEETS and path.is_file():
        raise UsageError(f"{path}: it is a spreadsheet. Save it as CSV, and give that file.")


def _tagged_by_folders(found: Scan, root: Path) -> list[Video]:
    tags = dict(zip(found.videos, tags_from_folders(found.videos, root), strict=True))
    if found.doubtful:  # a stray file must not change how the folders of the real videos are read
        sure = [path for path in found.videos if path not in found.doubtful]
        tags.update(zip(sure, tags_from_folders(sure, root), strict=True))
    return [Video(path, tags[path], path in found.doubtful) for path in sorted(found.videos, key=str)]


def _from_list(source: Path, number: int | None, offline: Set[Path]) -> Listing:
    def locate(name: str) -> Path | None:
        spellings = (os.path.expanduser(name), name.replace("\\", "/"))
        places = (absolute(base / spelling) for base in (source.parent, Path.cwd()) for spelling in spellings)
        return next((place for place in places if place in offline or os.path.lexists(place)), None)

    rows = read_splits(source, number, lambda name: locate(name) is not None)
    places = [locate(row.name) for row in rows]
    if not all(places):
        for candidates in (
            scan(source.parent).videos,
            [each for each in offline if each.is_relative_to(source.parent)],
        ):
            matcher = Matcher(source.parent, candidates)
            places = [place or matcher.find(row) for row, place in zip(rows, places, strict=True)]
    paths = list(dict.fromkeys(filter(None, places)))
    listing = Listing(_tagged_by_folders(Scan(paths), common_folder(paths)))
    # The folders give only what the list is silent on.
    has_labels, has_splits = any(row.tags.label for row in rows), any(row.tags.split for row in rows)
    for video in listing.videos:
        video.tags = Tags("" if has_labels else video.tags.label, "" if has_splits else video.tags.split)
    apply_rows(rows, places, listing)
    if not listing.videos:
        raise VclError(
            f"{source}: none of its videos is there ({first_few(listing.missing)}). "
            f"Name their folder: vcl prepare FOLDER --splits {source.name}"
        )
    return listing
