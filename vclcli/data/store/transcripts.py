"""The transcript of a stored video, which is kept beside its entry so that it is made only once."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from vclcli.data.store.entries import get_entry_key
from vclcli.data.store.entry_format import extract_source_key
from vclcli.media.facts import Cue
from vclcli.media.gaps import Span
from vclcli.support.files import write_json

DEFAULT_TRANSCRIBER = "openai/whisper-base"
# It is part of every file's name. Raise it when the same audio and model give other cues.
_KIND = "speech1"
_MODEL_DIGITS = 8


@dataclass(frozen=True)
class Transcript:
    """What a model heard in a video.

    Attributes:
        model: The model's name or folder.
        source: The digest of the source's bytes, which is the first half of its content hash.
        spans: The stretches that were listened to, in seconds of the source.
        cues: The speech in those stretches. There are none if nobody speaks.
    """

    model: str
    source: str
    spans: list[Span]
    cues: list[Cue]

    def covers(self, spans: Iterable[Span]) -> bool:
        """Returns whether all of these stretches were listened to."""
        return all(any(first <= start and end <= last for first, last in self.spans) for start, end in spans)


def write_transcript(entry: Path, transcript: Transcript) -> None:
    """Stores an entry's transcript. Its name starts with the entry's key, so both are deleted together."""
    write_json(entry.with_name(get_entry_key(entry) + _get_suffix(transcript.model)), asdict(transcript))


def read_transcript(entry: Path, model: str) -> Transcript | None:
    """Returns the transcript that a model made of an entry, or None if it is missing or damaged."""
    return _read_file(entry.with_name(get_entry_key(entry) + _get_suffix(model)))


def read_related_transcripts(entry: Path) -> list[Transcript]:
    """Returns the transcripts, by any model, of all files with the name, size and time of an entry's source.

    They include those of the same file at another `--size` or in another folder. Their `source` tells which.
    """
    files = sorted(entry.parent.glob(f"{extract_source_key(entry.name)}*.{_KIND}-*.json"))
    return [transcript for transcript in map(_read_file, files) if transcript]


def _get_suffix(model: str) -> str:
    return f".{_KIND}-{hashlib.sha256(os.fsencode(model)).hexdigest()[:_MODEL_DIGITS]}.json"


def _read_file(path: Path) -> Transcript | None:
    try:
        stored = json.loads(path.read_bytes())
        spans = [(float(start), float(end)) for start, end in stored["spans"]]
        cues = [Cue(float(start), float(end), str(text)) for start, end, text in stored["cues"]]
        return Transcript(stored["model"], stored["source"], spans, cues)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
