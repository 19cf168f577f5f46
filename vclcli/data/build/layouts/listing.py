"""The types that describe a source's videos before any of them is decoded."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

SPLIT_ALIASES = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
    "val": "val",
    "valid": "val",
    "validate": "val",
    "validation": "val",
}


@dataclass(slots=True)
class Annotations:
    """What a list or the folders' names say about a video. An empty string means that they say nothing.

    Attributes:
        label: The name of the class.
        split: One of "train", "test", "val" and "unused".
        group: A name that related videos share. A random split keeps them together.
        start: The start of the time range to use, in seconds.
        end: The end of that range, in seconds.
        time_unit: "frame" while the range is still in frames, "s" if the list names a unit of time, and an
            empty string if seconds are only assumed.
        captions: Sentences that describe the range.
    """

    label: str = ""
    split: str = ""
    group: str = ""
    start: float | None = None
    end: float | None = None
    time_unit: str = ""
    captions: tuple[str, ...] = ()

    def convert_frames(self, find_time: Callable[[float], float]) -> None:
        """Turns a range of frames into seconds, given the time at which each frame begins."""
        self.start = None if self.start is None else find_time(self.start)
        self.end = None if self.end is None else find_time(self.end)
        self.time_unit = "s"


@dataclass(slots=True)
class ListRow:
    """One row of a list of videos.

    Attributes:
        name: The video's path as the list writes it, or its YouTube id.
        annotations: What the other cells say about the video.
        location: The list and the row's place in it, for a message.
        alias: Another name to try if no file has `name`, or an empty string.
        is_from_tool: Whether a tool or a data set wrote it. If it has no label, then the video has none.
        is_youtube_id: Whether `name` is a YouTube id, as in Kinetics.
        extras: Its cells in those of the context's `extra_columns` that the list has.
    """

    name: str
    annotations: Annotations
    location: str
    alias: str = ""
    is_from_tool: bool = False
    is_youtube_id: bool = False
    extras: dict[str, str] | None = None


@dataclass(slots=True)
class SourceVideo:
    """A video, or a time range of one, that is to become a row of the manifest.

    Attributes:
        path: The video file, the image or the folder of frames.
        annotations: Its label, split and time range.
        has_unknown_suffix: Whether the file is of unknown kind. It is tried, and ignored if it is no video.
        trim_if_longer: Whether the time range applies only if the file is not cut to it already.
        is_gap: Whether it is the time between the ranges that a list names.
        content_hash: The hash of its content, which is known once it is stored.
        previous_split: Its split in the set that is being brought up to date.
        edited_split: The split that a person wrote into that set's manifest.
    """

    path: Path
    annotations: Annotations
    has_unknown_suffix: bool = False
    trim_if_longer: bool = False
    is_gap: bool = False
    content_hash: str = ""
    previous_split: str = ""
    edited_split: str = ""


@dataclass
class VideoListing:
    """All that was found in a source.

    Attributes:
        videos: The videos to decode.
        missing: The names that were listed, and for which there is no file.
        ignored: The files that are plainly not videos.
        unreadable: The folders that cannot be opened, each with the reason.
        labels_from_lists: Whether the labels come from a list, rather than from the folders' names.
    """

    videos: list[SourceVideo] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    ignored: list[Path] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)
    labels_from_lists: bool = False
