"""The messages between a decoder process and its parent.

The parent writes each job to the process's stdin as a line of JSON. The process writes each reply to its
stdout as a line of JSON, followed by as many raw bytes as that line announces.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, TypeVar

from vclcli.data.store.entry_format import StoreSettings
from vclcli.media.gaps import Span

ReplyKind = Literal[
    "ready",  # The process has started.
    "working",  # This is the heartbeat: frames are being decoded.
    "done",  # The job is complete.
    "unreadable",  # The source will never decode.
    "unavailable",  # The source failed, but might decode another time.
    "fatal",  # No source can succeed, as when the disk is full.
    "died",  # The parent found the pipe closed.
    "hung",  # The parent found that the heartbeat had stopped.
]


class DecodeJob(NamedTuple):
    """A request to turn one source into an entry.

    Attributes:
        source: A video file, a picture or a folder of frames.
        settings: How the video is stored.
        destination: The file to write. With None, the entry's bytes come back through the pipe.
        audio_path: A file whose audio replaces that of the source.
        earlier: The entry that vcl 0.1 stored. The source is then decoded only if that one is outdated.
        threads: The number of threads that may decode the source, if it is a large video.
    """

    source: Path
    settings: StoreSettings
    destination: Path | None = None
    audio_path: Path | None = None
    earlier: Path | None = None
    threads: int = 1

    def to_line(self) -> bytes:
        """Serialises the job. Paths become absolute, since the parent may change its working directory."""
        paths = (self.source, self.destination, self.audio_path, self.earlier)
        names = [str(path.absolute()) if path else None for path in paths]
        return _format_line("decode", *names, self.settings.to_json(), self.threads)

    @classmethod
    def from_fields(cls, fields: list[Any]) -> "DecodeJob":
        """Reads a job from the values that `to_line` wrote."""
        source, destination, audio_path, earlier, settings, threads = fields
        return cls(
            source=Path(source),
            settings=StoreSettings.from_json(settings),
            destination=Path(destination) if destination else None,
            audio_path=Path(audio_path) if audio_path else None,
            earlier=Path(earlier) if earlier else None,
            threads=threads,
        )


class MeasureJob(NamedTuple):
    """A request for a source's `Measurements`, which come back as JSON.

    Attributes:
        source: A video file, a picture or a folder of frames.
        frame_rate: The frames per second to assume for a folder or a stack.
        frames: The numbers of the frames whose times are wanted, from 0.
    """

    source: Path
    frame_rate: float
    frames: list[int]

    def to_line(self) -> bytes:
        """Serialises the job."""
        return _format_line("measure", str(self.source.absolute()), self.frame_rate, self.frames)

    @classmethod
    def from_fields(cls, fields: list[Any]) -> "MeasureJob":
        """Reads a job from the values that `to_line` wrote."""
        source, frame_rate, frames = fields
        return cls(Path(source), frame_rate, frames)


class Measurements(NamedTuple):
    """A source's length in seconds, its size as a player shows it, and the times of the wanted frames."""

    seconds: float
    width: int
    height: int
    frame_times: list[float]


class ExcerptJob(NamedTuple):
    """A request to write a stretch of a source as an MP4. The fields of its `Excerpt` come back as JSON.

    Attributes:
        source: A video file, a picture or a folder of frames.
        span: The start and the end of the stretch, in seconds.
        frame_rate: The frames per second to assume for a folder or a stack.
        destination: The file to write.
        canvas: For a part of a reel, the width and the height into which the pictures are fitted.
        caption: For a part of a reel, a grey picture of that width, which goes below them.
    """

    source: Path
    span: Span
    frame_rate: float
    destination: Path
    canvas: tuple[int, int] | None = None
    caption: Path | None = None

    def to_line(self) -> bytes:
        """Serialises the job."""
        paths = (self.source, self.destination, self.caption)
        names = [str(path.absolute()) if path else None for path in paths]
        return _format_line("excerpt", *names, self.span, self.frame_rate, self.canvas)

    @classmethod
    def from_fields(cls, fields: list[Any]) -> "ExcerptJob":
        """Reads a job from the values that `to_line` wrote."""
        source, destination, caption, (start, end), frame_rate, canvas = fields
        return cls(
            source=Path(source),
            span=(start, end),
            frame_rate=frame_rate,
            destination=Path(destination),
            canvas=(canvas[0], canvas[1]) if canvas else None,
            caption=Path(caption) if caption else None,
        )


Job = DecodeJob | MeasureJob | ExcerptJob
JobT = TypeVar("JobT", bound=Job)
_JOB_KINDS: dict[str, type[Job]] = {"decode": DecodeJob, "measure": MeasureJob, "excerpt": ExcerptJob}


def _format_line(kind: str, *fields: object) -> bytes:
    return json.dumps([kind, *fields]).encode() + b"\n"


def parse_job(line: str) -> Job:
    """Reads a job from what its `to_line` returned."""
    kind, *fields = json.loads(line)
    return _JOB_KINDS[kind].from_fields(fields)


class Reply(NamedTuple):
    """A message about a decoder process. `text` is the cause of a failure, and `content` an entry's bytes."""

    kind: ReplyKind
    text: str = ""
    content: bytes = b""


def write_reply(pipe: IO[bytes], reply: Reply) -> None:
    """Sends a reply at once."""
    pipe.write(json.dumps([reply.kind, reply.text, len(reply.content)]).encode() + b"\n")
    pipe.write(reply.content)
    pipe.flush()


def read_replies(pipe: IO[bytes]) -> Iterator[Reply]:
    """Yields replies until the pipe closes. One that the process's death cut short is dropped."""
    for line in pipe:
        try:
            kind, text, length = json.loads(line)
        except ValueError:
            continue
        content = pipe.read(length)
        if len(content) == length:
            yield Reply(kind, text, content)
        del content  # The wait for the next line may be long, and the entry may be large.
