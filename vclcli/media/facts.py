"""What decoding a source found out. Imports nothing heavy."""

from dataclasses import dataclass
from typing import NamedTuple

SOUND_RATE = 16_000  # of stored sound, in samples a second


class Cue(NamedTuple):
    """Words, and when they apply, in seconds."""

    start: float
    end: float
    text: str


@dataclass(frozen=True)
class VideoFacts:
    """A source as a player displays it, counted from the frames that decoded."""

    frames: int
    width: int
    height: int
    seconds: float
    codec: str
    warning: str = ""


class UnreadableVideo(Exception):
    """A source that gives no frames. The message is the cause and the fix."""

    def __init__(self, reason: str, *, lasting: bool = True) -> None:
        super().__init__(reason)
        self.lasting = lasting  # false where the same bytes may read well next time
