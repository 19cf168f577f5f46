"""Embeds audio, from stored samples or from a file, in a space that it shares with another modality."""

import math
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from vclcli.data.loading.loudness import is_audible
from vclcli.data.store.samples import Sample
from vclcli.inference.search.knn import Vectors, l2_normalize
from vclcli.media.audio import decode_audio
from vclcli.media.facts import AUDIO_SAMPLE_RATE, UnreadableVideoError
from vclcli.media.gaps import Gaps, Span
from vclcli.methods.cross_modal import CrossModalNetworks, Modality
from vclcli.support.errors import VclError
from vclcli.support.reporting import log

MAX_QUERY_SECONDS = 600
_BATCH_SIZE = 64
_INT16_SCALE = 2**15

Waveforms = NDArray[np.float32]  # These are mono windows of audio in [-1, 1], with shape (N, samples).


def read_sample_windows(sample: Sample, window_seconds: float, max_windows: int) -> Waveforms:
    """Reads evenly spread windows of a sample's audio, which overlap by no more than about half."""
    duration = sample.end - sample.start
    count = min(max_windows, math.ceil(2 * duration / window_seconds))
    centres = sample.start + (np.arange(count) + 0.5) * duration / count
    with sample.open() as video:
        return np.stack(
            [video.read_audio(centre, window_seconds, sample.start, sample.end) for centre in centres]
        )


def read_file_windows(path: Path, window_seconds: float, within: Span | None) -> tuple[Waveforms, Span]:
    """Reads half-overlapping windows of an audio or video file, or of one stretch of it.

    Returns:
        The windows, and the start and the end of the audio that they cover.
    """
    start, end = within or (0.0, math.inf)
    before = Gaps([(0.0, start)] if start else [])
    try:
        blocks = list(decode_audio(path, max_seconds=min(end, start + MAX_QUERY_SECONDS), gaps=before))
    except UnreadableVideoError as error:
        raise VclError(f"{path}: no audio can be read from it. Name an audio file, or a video.") from error
    no_audio = np.zeros((0, 1), np.int16)
    waveform = np.concatenate([no_audio, *blocks])[:, 0].astype(np.float32) / _INT16_SCALE
    seconds = len(waveform) / AUDIO_SAMPLE_RATE
    if seconds >= MAX_QUERY_SECONDS:
        log.info("%s: only %d seconds of it are used.", path, MAX_QUERY_SECONDS)

    window_length = round(window_seconds * AUDIO_SAMPLE_RATE)
    padded = np.pad(waveform, (0, max(0, window_length - len(waveform))))
    all_windows = np.lib.stride_tricks.sliding_window_view(padded, window_length)
    count = 2 * len(all_windows) // window_length + 2
    starts = np.linspace(0, len(all_windows) - 1, count).astype(int)
    return all_windows[starts], (start, round(start + seconds, 3))


@torch.inference_mode()
def embed_windows(
    networks: CrossModalNetworks, windows: Waveforms, other: Modality, device: torch.device
) -> Vectors:
    """Returns the mean direction (D,) of the audible windows' embeddings, or zeros if all are silent."""
    batches = torch.from_numpy(windows).to(device).split(_BATCH_SIZE)
    embeddings = torch.cat([networks.project(networks.sound(batch), "audio", other) for batch in batches])
    audible = l2_normalize(embeddings.float().cpu().numpy())[is_audible(windows)]
    mean: Vectors = l2_normalize(audible.sum(axis=0, keepdims=True))[0]
    return mean
