"""The format of an entry, which holds one decoded source, and the key that it is stored under.

An entry holds H.264 packets, audio, subtitles, a table of packet offsets, a table of timestamps, a JSON
header and a trailer, in that order. docs/reference/formats.md gives the details.
"""

import hashlib
import json
import os
import struct
from array import array
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from vclcli.data.store.entries import Entry, open_entry_file
from vclcli.media.companions import find_sidecar_audio
from vclcli.media.facts import Cue, VideoMetadata
from vclcli.media.gaps import NO_GAPS, Gaps, Span
from vclcli.media.names import TIFF_SUFFIXES, get_suffix
from vclcli.support.errors import VclError, check_format_version

ENTRY_FORMAT = 2
_FORMAT_WITHOUT_GAPS = 1  # Format 2 only adds gaps, so other entries stay readable by vcl 0.1.
# It is part of every key. Raise it when sources decode to other pictures or times, so that nothing that was
# computed from an earlier entry is taken for the new one.
_DECODING_REVISION = 2
AUDIO_SAMPLE_BYTES = 2  # Audio is stored as int16.
TABLE_ITEM_BYTES = 8  # Offsets are stored as uint64, and timestamps as float64.
SAMPLED_KEYFRAME_INTERVAL = 1  # Only in a sampled entry is every picture a keyframe.
_SOURCE_KEY_DIGITS = 16
_SETTINGS_KEY_DIGITS = 8
_MAGIC = b"vclentry"
_TRAILER = struct.Struct("<I8s")  # It holds the length of the header, and the magic bytes.


@dataclass(frozen=True)
class StoreSettings:
    """The settings that decide what is stored of a source.

    Attributes:
        size: The short side of the stored frames, in pixels. Smaller sources are not enlarged.
        frame_rate: The frame rate to assume for folders of images, in frames per second.
        shots: Whether shot changes are detected. They never are in a sampled entry.
        sampled_frames: With 0, every frame is stored, and so are audio and subtitles. Otherwise the entry is
            sampled: it holds only this many pictures of each sample, without loss.
        segment: How a sampled entry is cut into samples, as in `compute_cut_times`. Others ignore it.
        spans: The samples of a sampled entry, in place of those that `segment` gives. None overlaps another.
        within: The only stretch of the source that is decoded, or None for all of it. The entry keeps the
            source's times, and all other time is a gap. No prepared set has such entries.
    """

    size: int = 128
    frame_rate: float = 25.0
    shots: bool = False
    sampled_frames: int = 0
    segment: float | None = None
    spans: tuple[Span, ...] = ()
    within: Span | None = None

    def to_json(self) -> dict[str, Any]:
        """Returns the settings under the keys that files store them by."""
        stored: dict[str, Any] = {"size": self.size, "frame_rate": self.frame_rate, "shots": self.shots}
        if self.sampled_frames:
            segment = None if self.segment is None else float(self.segment)
            stored |= {"sampled_frames": self.sampled_frames, "segment": segment}
        if self.spans:
            stored["spans"] = self.spans
        if self.within:
            stored["within"] = self.within
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "StoreSettings":
        """Reads the settings from what `to_json` returned."""
        return cls(
            size=stored["size"],
            frame_rate=stored["frame_rate"],
            shots=stored["shots"],
            sampled_frames=stored.get("sampled_frames", 0),
            segment=stored.get("segment"),
            spans=tuple((start, end) for start, end in stored.get("spans", ())),
            within=(within[0], within[1]) if (within := stored.get("within")) else None,
        )


@dataclass(frozen=True)
class EntryHeader:
    """Describes an entry and its source.

    Attributes:
        source: The source as it is displayed, before it was scaled.
        width: The width of the stored frames, in pixels.
        height: The height of the stored frames, in pixels.
        frames: The number of stored frames.
        keyframe_interval: The number of frames from one keyframe to the next.
        table_offset: The byte offset of the table of packet offsets.
        shots: The times of the shot changes in seconds, if they were detected.
        sound_samples: The number of stored audio samples, which is 0 for a silent video.
        text_bytes: The length of the stored subtitles, in bytes.
        origins: The source timestamp that stands for time 0, for each recording that was joined into it.
        gaps: The time that has no pictures. No audio is stored for it either.
    """

    source: VideoMetadata
    width: int
    height: int
    frames: int
    keyframe_interval: int
    table_offset: int
    shots: list[float]
    sound_samples: int
    text_bytes: int
    origins: list[float]
    gaps: Gaps = NO_GAPS

    @property
    def is_sampled(self) -> bool:
        """Whether the entry holds only a few pictures of each sample."""
        return self.keyframe_interval == SAMPLED_KEYFRAME_INTERVAL

    @property
    def picture_seconds(self) -> float:
        """The number of seconds that have pictures."""
        return self.gaps.to_picture_time(self.source.seconds)

    @property
    def stretches(self) -> list[Span]:
        """The start and the end of each stretch of time that has pictures, in seconds."""
        return self.gaps.split(0.0, self.source.seconds)

    @property
    def audio_offset(self) -> int:
        """The byte offset of the audio, which is also the end of the packets."""
        return self.table_offset - self.text_bytes - AUDIO_SAMPLE_BYTES * self.sound_samples

    def to_json(self) -> dict[str, Any]:
        """Returns the header under the keys that an entry file stores it by."""
        return {
            "source": {
                "frames": self.source.frames,
                "width": self.source.width,
                "height": self.source.height,
                "seconds": self.source.seconds,
                "codec": self.source.codec,
                "warning": self.source.warning,
            },
            "width": self.width,
            "height": self.height,
            "frames": self.frames,
            "keyframe_interval": self.keyframe_interval,
            "table_offset": self.table_offset,
            "shots": self.shots,
            "sound_samples": self.sound_samples,
            "text_bytes": self.text_bytes,
            "origins": self.origins,
            "gaps": self.gaps.spans,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "EntryHeader":
        """Reads a header from what `to_json` returned."""
        source = stored["source"]
        return cls(
            source=VideoMetadata(
                frames=source["frames"],
                width=source["width"],
                height=source["height"],
                seconds=source["seconds"],
                codec=source["codec"],
                warning=source["warning"],
            ),
            width=stored["width"],
            height=stored["height"],
            frames=stored["frames"],
            keyframe_interval=stored["keyframe_interval"],
            table_offset=stored["table_offset"],
            shots=stored["shots"],
            sound_samples=stored["sound_samples"],
            text_bytes=stored["text_bytes"],
            origins=stored["origins"],
            gaps=Gaps(stored["gaps"]) if stored.get("gaps") else NO_GAPS,
        )


class DamagedEntryError(VclError):
    """An entry, or a file that was derived from one, is missing or cannot be read."""

    def __init__(self, entry: Entry) -> None:
        super().__init__(
            f"{entry}: this stored video is missing or damaged. Delete it if it is there, and run "
            "`vcl prepare` again to rebuild it."
        )


def compute_entry_key(source: Path, settings: StoreSettings, root: Path | None) -> str:
    """Returns the key to store a source under: its source key, then a digest of its path and the settings.

    The key changes whenever the source or the settings do, but not when the folder `root` is moved whole.
    """
    may_need_rate = source.is_dir() or get_suffix(source.name) in TIFF_SUFFIXES
    digest = _hash_settings(source, settings, root, may_need_rate, _DECODING_REVISION)
    return compute_source_key(source) + digest


def compute_earlier_key(key: str, source: Path, settings: StoreSettings, root: Path | None) -> str:
    """Returns the key under which vcl 0.1 stored the source for which `compute_entry_key` gives `key`."""
    return extract_source_key(key) + _hash_settings(source, settings, root, source.is_dir())


def _hash_settings(
    source: Path, settings: StoreSettings, root: Path | None, with_rate: bool, *revision: int
) -> str:
    relative_path = str(source).removeprefix(os.path.join(root, "")) if root else str(source)
    frame_rate = float(settings.frame_rate) if with_rate else None
    values: list[object] = [relative_path, settings.size, settings.shots, frame_rate, *revision]
    if settings.sampled_frames:
        values += [settings.sampled_frames, settings.to_json()["segment"], *settings.spans]
    if settings.within:
        values.append({"within": settings.within})
    return _hash_json(values)[:_SETTINGS_KEY_DIGITS]


def compute_source_key(source: Path) -> str:
    """Returns a digest of the name, size and modification time of each file that a source consists of."""
    files = sorted(path for path in source.iterdir() if path.name[0] != ".") if source.is_dir() else [source]
    sidecar_audio = find_sidecar_audio(source)
    if sidecar_audio:
        files.append(sidecar_audio)
    states = []
    for path in files:
        status = path.stat()
        states.append((path.name, status.st_size, status.st_mtime_ns))
    return _hash_json(states)[:_SOURCE_KEY_DIGITS]


def extract_source_key(name: str) -> str:
    """Returns the source key at the start of an entry's key. A file has the same one in every store."""
    return name[:_SOURCE_KEY_DIGITS]


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def write_entry_footer(
    file: IO[bytes], offsets: "array[int]", timestamps: "array[float]", header: EntryHeader
) -> None:
    """Writes the two tables, the header and the trailer that end an entry.

    Args:
        file: The entry, in which the packets, the audio and the subtitles have been written.
        offsets: The byte offset of each packet, and then that of the end of the last one.
        timestamps: The time of each frame, in seconds.
        header: The header.
    """
    version = ENTRY_FORMAT if header.gaps.spans else _FORMAT_WITHOUT_GAPS
    header_bytes = json.dumps({"format": version, **header.to_json()}).encode()
    file.writelines([offsets, timestamps, header_bytes, _TRAILER.pack(len(header_bytes), _MAGIC)])


def read_header(entry: Entry) -> EntryHeader:
    """Reads an entry's header, and raises `DamagedEntryError` if the entry is missing or incomplete."""
    try:
        with open_entry_file(entry) as file:
            return parse_header(file, entry)
    except FileNotFoundError:
        raise DamagedEntryError(entry) from None


def read_cues(entry: Entry, header: EntryHeader) -> list[Cue]:
    """Reads the cues that were stored from the source's own subtitle stream."""
    with open_entry_file(entry) as file:
        file.seek(header.table_offset - header.text_bytes)
        try:
            return [Cue(*cue) for cue in json.loads(file.read(header.text_bytes))]
        except (ValueError, TypeError) as error:
            raise DamagedEntryError(entry) from error


def read_timestamps(entry: Entry, header: EntryHeader) -> "array[float]":
    """Reads the time of each stored frame, in seconds."""
    with open_entry_file(entry) as file:
        file.seek(header.table_offset + TABLE_ITEM_BYTES * (header.frames + 1))
        return array("d", file.read(TABLE_ITEM_BYTES * header.frames))


def parse_header(file: IO[bytes], entry: Entry) -> EntryHeader:
    """Reads the header from an open entry, and checks it against the file's length."""
    try:
        header_end = file.seek(-_TRAILER.size, os.SEEK_END)
        header_length, magic = _TRAILER.unpack(file.read())
        if magic != _MAGIC:
            raise DamagedEntryError(entry)
        header_start = file.seek(header_end - header_length)
        fields = json.loads(file.read(header_length))
        if isinstance(entry, Path):  # An entry in memory was written by this very version.
            check_format_version(entry, fields["format"], ENTRY_FORMAT)
        header = EntryHeader.from_json(fields)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DamagedEntryError(entry) from error
    num_table_items = 2 * header.frames + 1  # Each frame has an offset and a timestamp; one offset ends them.
    if header.table_offset + TABLE_ITEM_BYTES * num_table_items != header_start:
        raise DamagedEntryError(entry)
    return header
