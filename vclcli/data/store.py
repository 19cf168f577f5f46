"""The store: one entry file for each source. docs/formats.md gives the layout."""

import hashlib
import json
import os
import struct
from array import array
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO

from vclcli.media.companions import sound_beside
from vclcli.media.facts import Cue, VideoFacts
from vclcli.support.errors import VclError, check_format

ENTRY_FORMAT = 1
_FILE_DIGITS = 16
_MAGIC = b"vclentry"
_TRAILER = struct.Struct("<I8s")


@dataclass(frozen=True)
class StoreSettings:
    size: int = 128  # short side, in pixels
    frame_rate: float = 25.0  # of folders of frames
    shots: bool = False


@dataclass(frozen=True)
class EntryHeader:
    source: VideoFacts
    width: int
    height: int
    frames: int
    keyframe_interval: int
    table_offset: int
    shots: list[float]
    sound_samples: int = 0
    text_bytes: int = 0
    origins: list[float] = field(default_factory=list)  # of the source's timestamps

    @property
    def sound_offset(self) -> int:
        return self.table_offset - self.text_bytes - 2 * self.sound_samples


class DamagedEntry(VclError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path}: this stored video is missing or damaged. Delete it if it is there, and run "
            "`vcl prepare` again to rebuild it."
        )


def entry_key(source: Path, settings: StoreSettings, root: Path | None) -> str:
    """A name that changes whenever the source or the settings do, but not when `root` is moved whole."""
    place = str(source).removeprefix(os.path.join(root, "") if root else "")
    use = [place, settings.size, settings.shots, float(settings.frame_rate) if source.is_dir() else None]
    return source_key(source) + _digest(use)[:8]


def source_key(source: Path) -> str:
    """From the name, size and time of change of each of the source's files."""
    files = sorted(path for path in source.iterdir() if path.name[0] != ".") if source.is_dir() else [source]
    files += filter(None, [sound_beside(source)])
    states = [(path.name, (state := path.stat()).st_size, state.st_mtime_ns) for path in files]
    return _digest(states)[:_FILE_DIGITS]


def file_key(name: str) -> str:
    """The part of an entry's name that one file has in every prepared set: its `source_key`."""
    return name[:_FILE_DIGITS]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def entry_path(store: Path, key: str) -> Path:
    return Path(entry_file(str(store), key))


def entry_file(store: str, key: str) -> str:
    """As text, which is many times quicker for a large set."""
    return f"{store}{os.sep}{key[:2]}{os.sep}{key}.vcl"


def finish_entry(file: IO[bytes], offsets: "array[int]", times: "array[float]", header: EntryHeader) -> None:
    """Write what follows the packets."""
    described = json.dumps({"format": ENTRY_FORMAT, **asdict(header)}).encode()
    file.writelines([offsets, times, described, _TRAILER.pack(len(described), _MAGIC)])


def read_header(path: Path) -> EntryHeader:
    try:
        with path.open("rb") as file:
            return parse_header(file, path)
    except FileNotFoundError:
        raise DamagedEntry(path) from None


def read_cues(path: Path, header: EntryHeader) -> list[Cue]:
    with path.open("rb") as file:
        file.seek(header.table_offset - header.text_bytes)
        try:
            return [Cue(*cue) for cue in json.loads(file.read(header.text_bytes))]
        except (ValueError, TypeError) as error:
            raise DamagedEntry(path) from error


def parse_header(file: IO[bytes], path: Path) -> EntryHeader:
    try:
        end = file.seek(-_TRAILER.size, os.SEEK_END)
        length, magic = _TRAILER.unpack(file.read())
        if magic != _MAGIC:
            raise DamagedEntry(path)
        start = file.seek(end - length)
        fields = json.loads(file.read(length))
        check_format(path, fields.pop("format"), ENTRY_FORMAT)
        header = EntryHeader(**{**fields, "source": VideoFacts(**fields["source"])})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DamagedEntry(path) from error
    if header.table_offset + 16 * header.frames + 8 != start:
        raise DamagedEntry(path)
    return header
