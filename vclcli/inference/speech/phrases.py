"""Decides which of Whisper's phrases to believe, and turns those into cues of about a sentence."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from vclcli.media.facts import Cue
from vclcli.media.gaps import Gaps, Span

_MIN_LOG_PROBABILITY = -1.2
# Text that compresses further than this is a loop. The limit is that of Whisper's authors.
_MAX_COMPRESSION_RATIO = 2.4
_MAX_REPEATS = 2
_MAX_CUE_SECONDS = 10.0
_MIN_SENTENCE_CHARACTERS = 8  # A shorter piece, such as "Mr." or "Yes.", joins the next.
_TIMING_ERROR_SECONDS = 0.3
# Whisper learned from subtitles, which describe sounds as "[Music]", "(applause)" or "*laughs*".
_SOUND_DESCRIPTION = re.compile(r"\[.*?\]|\(.*?\)|\uff08.*?\uff09|\u3010.*?\u3011|\*.*?\*|[\u2669-\u266c]")
# The stops of Chinese and Japanese need no space after them.
_SENTENCE_END = re.compile(r"(?<=[.!?\u061f\u0964])(?= )|(?<=[\u3002\uff01\uff1f])(?= ?\w)")


class Phrase(NamedTuple):
    """What Whisper wrote between two of its timestamps.

    Attributes:
        start: The first timestamp, in seconds.
        end: The second timestamp, in seconds.
        text: The text.
        log_probability: The mean log-probability of the text's tokens.
    """

    start: float
    end: float
    text: str
    log_probability: float


def select_credible(phrases: Sequence[Phrase]) -> list[Phrase]:
    """Returns a passage's phrases without guesses, loops and descriptions of sounds."""
    cleaned = [phrase._replace(text=_clean(phrase.text)) for phrase in phrases]
    counts = Counter(phrase.text for phrase in cleaned)
    return [
        phrase
        for phrase in cleaned
        if any(map(str.isalnum, phrase.text))
        and phrase.log_probability >= _MIN_LOG_PROBABILITY
        and counts[phrase.text] <= _MAX_REPEATS
        and _compute_compression_ratio(phrase.text) <= _MAX_COMPRESSION_RATIO
    ]


def build_cues(phrase: Phrase, utterances: Sequence[Span]) -> list[Cue]:
    """Returns a cue for each sentence of a phrase, or none if no voice speaks during it.

    Whisper's timestamps take in the pauses round a phrase, and it gives none within one. So the sentences
    share the time in which the voice speaks, in proportion to their lengths.
    """
    spoken = _find_overlaps(phrase.start, phrase.end, utterances)
    if not spoken:
        return []
    pauses = Gaps((earlier[1], later[0]) for earlier, later in pairwise(spoken))
    seconds_per_character = sum(end - start for start, end in spoken) / len(phrase.text)
    texts = _split_text(phrase.text, _MAX_CUE_SECONDS / seconds_per_character)
    offsets = accumulate((len(text) * seconds_per_character for text in texts), initial=spoken[0][0])
    cues = []
    for text, (start, end) in zip(texts, pairwise(map(pauses.to_source_time, offsets)), strict=True):
        own = _find_overlaps(start, end, spoken) or [(start, end)]
        cues.append(Cue(round(own[0][0], 3), round(own[-1][1], 3), text.strip()))
    return cues


def _clean(text: str) -> str:
    return " ".join(_SOUND_DESCRIPTION.sub(" ", text).split())


def _compute_compression_ratio(text: str) -> float:
    encoded = text.encode()
    return len(encoded) / len(zlib.compress(encoded))


def _find_overlaps(start: float, end: float, utterances: Sequence[Span]) -> list[Span]:
    """Returns the parts of the utterances between two times, except for slivers that a timing error gives."""
    overlaps = []
    for first, last in utterances:
        overlap = max(start, first), min(end, last)
        if overlap[1] - overlap[0] >= min(_TIMING_ERROR_SECONDS, (last - first) / 2):
            overlaps.append(overlap)
    return overlaps


def _split_text(text: str, max_characters: float) -> list[str]:
    """Splits text into sentences, and a long sentence into about equal parts. No character is lost."""
    sentences = [""]
    for piece in filter(None, _SENTENCE_END.split(text)):
        if len(sentences[-1]) >= _MIN_SENTENCE_CHARACTERS:
            sentences.append("")
        sentences[-1] += piece
    parts = []
    for sentence in sentences:
        words = re.findall(r"\s*\S+\s*", sentence)
        size = math.ceil(len(words) / math.ceil(len(sentence) / max_characters))
        parts += ["".join(words[first : first + size]) for first in range(0, len(words), size)]
    return parts
