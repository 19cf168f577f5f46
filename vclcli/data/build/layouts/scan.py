"""Walks a folder for video files, folders of frames, TIFF stacks, and images that have an audio file."""

import os
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from vclcli.data.store.cached import CACHE_MARKER
from vclcli.media.companions import find_audio_folders, find_sidecar_audio
from vclcli.media.names import (
    AUDIO_SUFFIXES,
    IMAGE_SUFFIXES,
    NON_VIDEO_SUFFIXES,
    TIFF_SUFFIXES,
    VIDEO_SUFFIXES,
    find_frame_sequence,
    get_suffix,
    is_stack,
)
from vclcli.support.workspace import DATA_MARKER, home

_SYSTEM_FOLDERS = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}


@dataclass
class ScanResult:
    """What a scan found.

    Attributes:
        videos: The paths that may be videos.
        unknown_suffix_paths: Those of `videos` whose suffix says nothing about their kind.
        ignored: The paths that are plainly not videos.
        unreadable: The folders that cannot be opened, each with the reason.
    """

    videos: list[Path] = field(default_factory=list)
    unknown_suffix_paths: set[Path] = field(default_factory=set)
    ignored: list[Path] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)


def scan_folder(root: Path) -> ScanResult:
    """Returns what lies below a folder, except in prepared sets, in caches and in the workspace.

    Each real folder is visited once. Links are followed last, so that a folder goes by its own name.
    """
    found = ScanResult()
    seen = {_get_file_id(folder) for folder in (*root.resolve().parents, home()) if folder.is_dir()}
    seen.discard(_get_file_id(root))
    queue = deque([root])
    while queue:
        folder = queue.popleft()
        try:
            if _get_file_id(folder) in seen:
                continue
            seen.add(_get_file_id(folder))
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            found.unreadable[folder] = f"{error.strerror}; check the folder's permissions"
            continue
        if any(entry.name in (DATA_MARKER, CACHE_MARKER) for entry in entries):
            continue
        names = []
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FOLDERS:
                found.ignored.append(folder / entry.name)
            elif not os.path.isdir(entry):
                names.append(entry.name)
            elif entry.is_symlink():
                queue.append(folder / entry.name)
            else:
                queue.appendleft(folder / entry.name)
        _classify_files(folder, names, found)
    _ignore_extracted_frames(found)
    _ignore_images_above_videos(found)
    found.videos.sort(key=str)
    return found


def _ignore_extracted_frames(found: ScanResult) -> None:
    """Ignores `frames/a.jpg` beside `videos/a.mp4`, since it is a frame of that video."""
    video_names = {
        (path.parent.parent, path.stem) for path in found.videos if get_suffix(path.name) in VIDEO_SUFFIXES
    }
    images = [path for path in found.videos if get_suffix(path.name) in IMAGE_SUFFIXES]
    extracted = {
        path
        for path in images
        if (path.parent.parent, path.stem) in video_names and find_audio_folders(path.parent)
    }
    found.ignored += extracted
    found.videos = [path for path in found.videos if path not in extracted]


def _ignore_images_above_videos(found: ScanResult) -> None:
    """Ignores a folder of numbered images that has videos below it, since they are figures or thumbnails."""
    parents = {path.parent for path in found.videos if path not in found.unknown_suffix_paths}
    ancestors = set(parents)
    for parent in parents:
        ancestors.update(parent.parents)
    found.ignored += [path for path in found.videos if path in ancestors]
    found.videos = [path for path in found.videos if path not in ancestors]


def _get_file_id(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino


def _find_images_with_audio(folder: Path, names: list[str]) -> set[str]:
    """Returns the images that have an audio file. One that is named after a video is only its thumbnail."""
    suffixes = {get_suffix(name) for name in names}
    if not suffixes & IMAGE_SUFFIXES:
        return set()
    if not suffixes & AUDIO_SUFFIXES and not find_audio_folders(folder):
        return set()
    video_stems = {Path(name).stem for name in names if get_suffix(name) in VIDEO_SUFFIXES}
    return {
        name for name in names if Path(name).stem not in video_stems and find_sidecar_audio(folder / name)
    }


def _find_stacks(folder: Path, names: list[str], sequence: list[str]) -> set[str]:
    """Returns the TIFF stacks. Of thousands of numbered frames, only the first and the last are opened."""
    tiffs = {name for name in names if get_suffix(name) in TIFF_SUFFIXES}
    ends = tiffs.intersection(sequence[:1] + sequence[-1:])
    stacks = {name for name in ends if is_stack(folder / name)}
    others = tiffs.difference(ends if stacks else sequence)
    return stacks | {name for name in others if is_stack(folder / name)}


def _classify_files(folder: Path, names: list[str], found: ScanResult) -> None:
    """Adds each file of one folder to the videos or to the ignored paths."""
    images_with_audio = _find_images_with_audio(folder, names)
    if images_with_audio:
        found.videos += [folder / name for name in images_with_audio]
        names = [name for name in names if name not in images_with_audio]
    sequence = find_frame_sequence(names)
    stacks = _find_stacks(folder, names, sequence)
    found.videos += [folder / name for name in stacks]
    # Numbered images beside videos are their thumbnails.
    has_videos = stacks or any(get_suffix(name) in VIDEO_SUFFIXES for name in names)
    frames = set() if has_videos or images_with_audio else set(sequence)
    if frames:
        found.videos.append(folder)
    for name in names:
        if name in frames or name in stacks:
            continue
        if frames or get_suffix(name) in NON_VIDEO_SUFFIXES:
            found.ignored.append(folder / name)
            continue
        found.videos.append(folder / name)
        if get_suffix(name) not in VIDEO_SUFFIXES:
            found.unknown_suffix_paths.add(folder / name)
