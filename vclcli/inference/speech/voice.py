"""Finds where a voice speaks, with Silero VAD, and groups those places into passages for Whisper."""

from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vclcli.media.facts import AUDIO_SAMPLE_RATE
from vclcli.media.gaps import Span
from vclcli.support.errors import VclError

Waveform = NDArray[np.float32]  # It is mono, in [-1, 1], with `AUDIO_SAMPLE_RATE` samples per second.

MAX_PASSAGE_SECONDS = 28.0  # Whisper hears 30 s at once, which leaves room for a margin at both ends.
_MAX_PAUSE_SECONDS = 2.0  # A longer pause ends a passage, so that Whisper does not hear what fills it.
_MIN_PAUSE_MILLISECONDS = 200
_FRAME_SAMPLES = 512  # The detector gives one probability for each such frame.
# Instruments such as the tuba pass the detector's own threshold of 0.5, but it is seldom sure of them.
_SURE_PROBABILITY = 0.9
_MIN_SURE_SHARE = 0.25


class VoiceDetector:
    """Silero's voice activity detector. Its weights come with its package, and it runs on the CPU."""

    def __init__(self) -> None:
        if not find_spec("onnxruntime"):
            raise VclError("Transcribing needs ONNX Runtime. Install it with: pip install onnxruntime")
        threads = torch.get_num_threads()
        import silero_vad

        torch.set_num_threads(threads)  # That import sets it to 1, for the whole process.
        self._library: Any = silero_vad
        self._model = self._library.load_silero_vad(sequence=True)

    def find_utterances(self, blocks: Iterable[Waveform], start: float) -> list[Span]:
        """Returns the stretches in which a voice speaks without a pause, in seconds.

        Args:
            blocks: Consecutive parts of the audio. All but the last hold a multiple of 512 samples.
            start: The time at which the first block begins.
        """
        probabilities: list[float] = []
        num_samples = 0
        for block in blocks:
            probabilities += self._model.audio_forward(block).tolist()
            num_samples += len(block)
        found = self._library.get_speech_timestamps_from_probs(
            probabilities,
            min_silence_duration_ms=_MIN_PAUSE_MILLISECONDS,
            max_speech_duration_s=MAX_PASSAGE_SECONDS,
            audio_length_samples=num_samples,
        )
        is_sure = np.array(probabilities) >= _SURE_PROBABILITY
        return [
            (start + first / AUDIO_SAMPLE_RATE, start + last / AUDIO_SAMPLE_RATE)
            for first, last in map(itemgetter("start", "end"), found)
            if is_sure[first // _FRAME_SAMPLES : last // _FRAME_SAMPLES].mean() >= _MIN_SURE_SHARE
        ]


def group_into_passages(utterances: Sequence[Span]) -> list[list[Span]]:
    """Groups rising utterances into passages, each of which Whisper hears at once.

    A passage that would be too long ends at the longest pause of its second half, since that is the likeliest
    end of a sentence.
    """
    passages: list[list[Span]] = []
    for start, end in utterances:
        if not passages or start - passages[-1][-1][1] > _MAX_PAUSE_SECONDS:
            passages.append([])
        passages[-1].append((start, end))
        while len(passages[-1]) > 1 and end - passages[-1][0][0] > MAX_PASSAGE_SECONDS:
            passage = passages.pop()
            cut = _choose_cut(passage)
            passages += [passage[:cut], passage[cut:]]
    return passages


def _choose_cut(passage: Sequence[Span]) -> int:
    """Returns the index of the utterance with which the next passage is to begin."""
    middle = passage[0][0] + MAX_PASSAGE_SECONDS / 2
    pauses = {
        index: passage[index][0] - passage[index - 1][1]
        for index in range(1, len(passage))
        if passage[index][0] >= middle
    }
    return max(pauses, key=pauses.__getitem__, default=len(passage) - 1)
