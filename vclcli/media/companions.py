"""Finds sidecar files: the audio of an image, and the subtitles of a video. It imports nothing heavy."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vclcli.media.names import AUDIO_SUFFIXES, IMAGE_SUFFIXES, VIDEO_SUFFIXES, get_suffix, is_stack

_AUDIO_FOLDER_NAMES = ("audio", "Audio", "sound", "sounds")
_SUBTITLE_SUFFIXES = (".srt", ".vtt")
_AUDIO_SPELLINGS = [
    spelling for suffix in sorted(AUDIO_SUFFIXES, reverse=True) for spelling in (suffix, suffix.upper())
]
# This splits a name such as `a.en-us.sdh` into the video's name, the language and its variant. With yt-dlp,
# the variant may also be `orig`, for the spoken language, or the identifier of a track.
_LANGUAGE_TAG = re.compile(r"(.+?)\.([a-z]{2,3})([-_][a-z0-9_-]+)?(?:\.(?:sdh|cc|hi|default))?", re.DOTALL)


def find_sidecar_audio(image: Path) -> Path | None:
    """Returns the audio file of an image's name, from its folder or from an `audio` folder beside that."""
    if get_suffix(image.name) not in IMAGE_SUFFIXES:
        return None
    for folder in [image.parent, *find_audio_folders(image.parent)]:
        for suffix in _AUDIO_SPELLINGS:
            path = folder / f"{image.stem}{suffix}"
            if os.path.isfile(path):
                return path
    return None


def is_photo(path: Path) -> bool:
    """Returns whether a path is a still picture. One with an audio file is a video, and so is a stack."""
    is_image = get_suffix(path.name) in IMAGE_SUFFIXES and os.path.isfile(path)
    return is_image and not find_sidecar_audio(path) and not is_stack(path)


def find_audio_folders(folder: Path) -> list[Path]:
    """Returns the folders beside this one that have a name such as `audio`."""
    candidates = [folder.parent / name for name in _AUDIO_FOLDER_NAMES]
    return [path for path in candidates if os.path.isdir(path)]


def find_sidecar_subtitles(videos: Iterable[Path]) -> dict[Path, Path]:
    """Returns the subtitle file of each video that has one.

    For `a.mp4` it prefers `a.srt` or `a.vtt`, then an English one such as `a.en.srt`, then one in the spoken
    language such as yt-dlp's `a.de-orig.vtt`, then any other.
    """
    videos_by_folder = defaultdict(list)
    for video in videos:
        videos_by_folder[video.parent].append(video)
    subtitles = {}
    for folder, folder_videos in videos_by_folder.items():
        ranked = _rank_subtitle_files(folder)
        for video in folder_videos:
            candidates = ranked.get(video.name.lower()) or ranked.get(video.stem.lower())
            if candidates:
                _, name = min(candidates)
                subtitles[video] = folder / name
    return subtitles


def _rank_subtitle_files(folder: Path) -> dict[str, list[tuple[int, str]]]:
    """Returns (rank, file name) pairs by the lower-case name of their video. The lowest rank is the best."""
    names = []
    with suppress(OSError):
        names = os.listdir(folder)
    stems = {name: os.path.splitext(name)[0].lower() for name in names}
    video_stems = {stems[name] for name in names if get_suffix(name) in VIDEO_SUFFIXES}
    ranked: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for name, stem in stems.items():
        if get_suffix(name) not in _SUBTITLE_SUFFIXES:
            continue
        ranked[stem].append((0, name))
        tagged = _LANGUAGE_TAG.fullmatch(stem)
        # No language is named by `a.avi.srt`, or by `a.two.srt` beside `a.two.mp4`.
        if tagged and f".{tagged[2]}" not in VIDEO_SUFFIXES and stem not in video_stems:
            video_name, language, variant = tagged.groups("")
            ranked[video_name].append((_rank_language(language, variant), name))
    return ranked


def _rank_language(language: str, variant: str) -> int:
    if language in ("en", "eng"):
        # Where a person wrote subtitles, yt-dlp saves them as `en`, and the automatic ones as `en-orig`.
        return 2 if variant else 1
    return 3 if variant == "-orig" else 4
