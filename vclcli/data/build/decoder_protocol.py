"""The messages between a decoder process and its parent.

The parent writes each job to the process's stdin as a line of JSON. The process writes each reply to its
stdout as a line of JSON, followed by as many raw bytes as that line announces.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Literal, NamedTuple

from vclcli.data.store.entry_format import StoreSettings

ReplyKind = Literal[
    "ready",  # The process has started.
    "working",  # This is the heartbeat: frames are being decoded.
    "done",  # The entry is complete.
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
        return json.dumps([*names, self.settings.to_json(), self.threads]).encode() + b"\n"

    @classmethod
    def from_line(cls, line: str) -> "DecodeJob":
        """Reads a job from what `to_line` returned."""
        source, destination, audio_path, earlier, settings, threads = json.loads(line)
        return cls(
            source=Path(source),
            settings=StoreSettings.from_json(settings),
            destination=Path(destination) if destination else None,
            audio_path=Path(audio_path) if audio_path else None,
            earlier=Path(earlier) if earlier else None,
            threads=threads,
        )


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
