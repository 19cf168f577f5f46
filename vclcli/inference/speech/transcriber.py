"""Transcribes stored audio. Whisper hears only the passages in which a voice was found."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from vclcli.data.store.reader import StoredVideo
from vclcli.inference.speech.phrases import Phrase, build_cues, select_credible
from vclcli.inference.speech.voice import VoiceDetector, Waveform, group_into_passages
from vclcli.media.facts import Cue
from vclcli.media.gaps import Span
from vclcli.support.reporting import log
from vclcli.training.device import choose_device, translate_oom_errors

if TYPE_CHECKING:
    from vclcli.inference.speech.whisper import Whisper

_BLOCK_SECONDS = 320  # The detector gets this much audio at a time. It is a whole number of its frames.
_MARGIN_SECONDS = 0.3  # The detector misses soft sounds at the edges of an utterance.
_GPU_BATCH_SIZE = 8
_MIN_UNREAD_SECONDS = 1.0


class Transcriber:
    """Turns the speech in stored videos into cues. Whisper is loaded when a voice is first found.

    Args:
        model: A Whisper model's name on the Hugging Face hub, or its folder.
    """

    def __init__(self, model: str) -> None:
        self._model = model
        self._device = choose_device("auto")
        self._detector = VoiceDetector()

    @cached_property
    def _whisper(self) -> "Whisper":
        log.info("Transcriber: %s. A model from the hub is downloaded once.", self._model)
        from vclcli.inference.speech.whisper import Whisper  # It takes seconds to load `transformers`.

        return Whisper(self._model, self._device)

    def transcribe(self, video: StoredVideo, span: Span, on_progress: Callable[[float], None]) -> list[Cue]:
        """Returns the cues of a part of a video, in order and in the source's time.

        Args:
            video: The video.
            span: The start and the end of the part, in seconds. No gap of the video may lie between them.
            on_progress: A function that is given the number of seconds of the part that are done.
        """
        pending = group_into_passages(self._detector.find_utterances(_read_blocks(video, span), span[0]))
        batch_size = 1 if self._device.type == "cpu" else _GPU_BATCH_SIZE
        cues = []
        while pending:
            on_progress(pending[0][0][0] - span[0])
            passages, pending = pending[:batch_size], pending[batch_size:]
            for passage, phrases in zip(passages, self._read_passages(video, passages, span), strict=True):
                cues += [cue for phrase in phrases for cue in build_cues(phrase, passage)]
                if unread := _find_unread(passage, phrases):
                    pending.insert(0, unread)
        return sorted(cues)

    def _read_passages(
        self, video: StoredVideo, passages: Sequence[Sequence[Span]], span: Span
    ) -> list[list[Phrase]]:
        """Returns the credible phrases of each passage, in the source's time."""
        windows = [
            (max(span[0], passage[0][0] - _MARGIN_SECONDS), min(span[1], passage[-1][1] + _MARGIN_SECONDS))
            for passage in passages
        ]
        with translate_oom_errors("Name a smaller model as --transcriber."):
            readings = self._whisper.read([_read_audio(video, *window) for window in windows])
        return [
            [
                each._replace(start=start + each.start, end=start + each.end)
                for each in select_credible(phrases)
            ]
            for (start, _), phrases in zip(windows, readings, strict=True)
        ]


def _find_unread(passage: Sequence[Span], phrases: Sequence[Phrase]) -> list[Span]:
    """Returns the utterances that are left when Whisper stops early, or falls into a loop, in a passage."""
    if not phrases:
        return []
    unread = [(start, end) for start, end in passage[1:] if start + _MARGIN_SECONDS >= phrases[-1].end]
    return unread if sum(end - start for start, end in unread) >= _MIN_UNREAD_SECONDS else []


def _read_blocks(video: StoredVideo, span: Span) -> Iterator[Waveform]:
    start, end = span
    while start < end:
        yield _read_audio(video, start, min(start + _BLOCK_SECONDS, end))
        start += _BLOCK_SECONDS


def _read_audio(video: StoredVideo, start: float, end: float) -> Waveform:
    return video.read_audio((start + end) / 2, end - start, start, end)
