"""What a layout says about videos, before any is decoded."""

from dataclasses import dataclass, field
from pathlib import Path

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["val", "valid", "validate", "validation"], "val"),
}


@dataclass(slots=True)
class Tags:
    label: str = ""
    split: str = ""
    group: str = ""  # videos of one group stay on one side of a drawn split
    start: float | None = None
    end: float | None = None
    captions: tuple[str, ...] = ()


@dataclass(slots=True)
class Row:
    """One line of a list."""

    name: str
    tags: Tags
    file: Path
    line: int
    is_youtube_id: bool = False

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}"


@dataclass(slots=True)
class Video:
    path: Path
    tags: Tags
    doubtful: bool = False  # an unknown kind of file: tried, and only ignored if it is no video
    trim_if_longer: bool = False  # the range applies unless the file is already cut to it
    between: bool = False  # it is the time between the stretches that a list names
    content: str = ""  # known once it is stored
    earlier_side: str = ""  # in the set that is being brought up to date
    edited_side: str = ""  # set by hand in that set's manifest


@dataclass
class Listing:
    videos: list[Video] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # listed, but absent
    ignored: list[Path] = field(default_factory=list)  # plainly no videos
    unreadable: dict[Path, str] = field(default_factory=dict)  # folders, with the cause
    from_lists: bool = False  # the labels are a list's, not the folders' names
