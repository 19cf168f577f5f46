"""Decodes a file's audio, and aligns it with the timestamps of the video."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from vclcli.media.clock import MAX_JUMP_SECONDS, RESET_SECONDS
from vclcli.media.container import open_container
from vclcli.media.facts import AUDIO_SAMPLE_RATE, UnreadableVideoError
from vclcli.media.gaps import NO_GAPS, Gaps

PcmArray = NDArray[np.int16]  # Its shape is (samples, channels).
_TimedBlock = tuple[float | None, PcmArray]

# A timestamp may be off by this much before silence is inserted or samples are dropped.
_MAX_JITTER_SECONDS = 0.03
_MIN_LAG_SECONDS = 0.1  # Audio that is less far behind its clock drops samples to catch up.
# Audio without a video's clock to follow keeps a pause up to this long, and skips a longer one.
_MAX_LONE_PAUSE_SECONDS = 60.0
_SEEK_MARGINS_SECONDS = (2.0, 30.0)
_WARM_UP_SECONDS = 0.5  # A decoder that starts in mid-stream gives wrong samples at first.
_SILENT_BLOCK_SAMPLES = 16_000


def decode_audio(
    path: Path,
    origins: Sequence[float] = (),
    max_seconds: float = math.inf,
    sample_rate: int = AUDIO_SAMPLE_RATE,
    channels: int = 1,
    gaps: Gaps = NO_GAPS,
) -> Iterator[PcmArray]:
    """Yields consecutive blocks of 16-bit audio from time 0, with silence wherever the audio pauses.

    Args:
        path: A video or an audio file.
        origins: The timestamp that stands for time 0, in seconds, and a further one for each recording that
            was joined to the first. Without any, the audio starts at once.
        max_seconds: The time of the source at which the audio is cut off.
        sample_rate: The samples per second to convert to.
        channels: 1 for mono, or 2 for stereo.
        gaps: The time to leave out, so that the audio runs on picture time. A gap at the start of a single
            recording is passed by seeking.
    """
    picture_seconds = gaps.to_picture_time(max_seconds)
    remaining = picture_seconds * sample_rate
    skipped = gaps.to_source_time(0.0) if len(origins) == 1 else 0.0
    with closing(_decode_after(path, origins[0], skipped) if skipped else _decode_all(path)) as frames:
        blocks = _resample_blocks(frames, sample_rate, channels)
        for block in _align_blocks(blocks, _AudioClock(origins), gaps, sample_rate, picture_seconds):
            if remaining < 1:
                return
            yield block[: int(min(remaining, len(block)))]
            remaining -= len(block)


def pad_with_silence(blocks: Iterable[PcmArray], num_samples: int, channels: int) -> Iterator[PcmArray]:
    """Yields blocks that hold at most `num_samples`, and then as much silence as they lack."""
    for block in blocks:
        yield block
        num_samples -= len(block)
    for first in range(0, num_samples, _SILENT_BLOCK_SAMPLES):
        yield np.zeros((min(_SILENT_BLOCK_SAMPLES, num_samples - first), channels), np.int16)


class _AudioClock:
    """Turns the timestamps of audio into times, which never run backwards when the source's clock does."""

    def __init__(self, origins: Sequence[float]) -> None:
        self._unused_origins = iter(origins)
        self._origin = next(self._unused_origins, None)
        self._max_jump = MAX_JUMP_SECONDS if origins else _MAX_LONE_PAUSE_SECONDS
        self._next_timestamp: float | None = None
        self._next_time = 0.0
        self._is_behind = False

    def place(self, timestamp: float | None, seconds: float) -> float:
        """Returns the time at which the next block starts, given its timestamp and its length."""
        time = self._next_time
        if timestamp is not None:
            if self._origin is None:
                self._origin = timestamp - time
            step = 0.0 if self._next_timestamp is None else timestamp - self._next_timestamp
            if not -RESET_SECONDS < step < self._max_jump:
                self._origin = next(self._unused_origins, timestamp - time)
                step, self._is_behind = 0.0, False
            lag = time - (timestamp - self._origin)
            # After the clock has stalled or stepped back, the audio plays on until the clock catches up.
            self._is_behind = (step < -seconds / 2 and lag > 0) or (
                self._is_behind and lag > _MIN_LAG_SECONDS
            )
            if not self._is_behind:
                time = timestamp - self._origin
            self._next_timestamp = timestamp + seconds
        self._next_time = time + seconds
        return time


def _align_blocks(
    blocks: Iterable[_TimedBlock], clock: _AudioClock, gaps: Gaps, rate: int, picture_seconds: float
) -> Iterator[PcmArray]:
    """Yields the audio with silence inserted or samples dropped, so that each block is at its time."""
    num_written = 0
    for timestamp, whole_block in blocks:
        start = clock.place(timestamp, len(whole_block) / rate)
        block = _remove_gaps(whole_block, start, gaps, rate)
        delay = gaps.to_picture_time(start) - num_written / rate
        if not len(block):
            if gaps.to_picture_time(start) >= picture_seconds:  # Only a gap is left.
                return
            continue
        shift = round(delay * rate) if abs(delay) > _MAX_JITTER_SECONDS or not num_written else 0
        num_silent, num_dropped = max(0, shift), max(0, -shift)
        yield from pad_with_silence([], num_silent, block.shape[1])
        kept = block[num_dropped:]
        if len(kept):
            yield kept
        num_written += num_silent + len(kept)


def _remove_gaps(block: PcmArray, start: float, gaps: Gaps, rate: int) -> PcmArray:
    """Returns the samples of a block that lie outside the gaps. `start` is the block's time in seconds."""
    if not gaps.spans:
        return block
    stretches = gaps.split(start, start + len(block) / rate)
    parts = [block[round((first - start) * rate) : round((end - start) * rate)] for first, end in stretches]
    return np.concatenate([block[:0], *parts])


def _resample_blocks(frames: Iterable[av.AudioFrame], rate: int, channels: int) -> Iterator[_TimedBlock]:
    """Yields resampled blocks, each after its timestamp if it has one. The format may change mid-stream."""
    layout = "mono" if channels == 1 else "stereo"
    resampler = av.AudioResampler()
    input_format = None

    def resample(frame: av.AudioFrame | None) -> list[PcmArray]:
        """Converts a frame, or flushes the resampler if it is given None."""
        if input_format is None:
            return []
        return [
            output.to_ndarray().astype(np.int16, copy=False).reshape(-1, channels)
            for output in resampler.resample(frame)
        ]

    for frame in frames:
        frame_format = (frame.format.name, frame.layout.name, frame.sample_rate)
        if frame_format != input_format:
            for block in resample(None):
                yield None, block
            resampler = av.AudioResampler("s16", layout, rate)
            input_format = frame_format
        timestamp = None if frame.pts is None else frame.time
        try:
            blocks = resample(frame)
        except av.FFmpegError as error:
            raise UnreadableVideoError(
                f"its audio cannot be converted ({error.strerror}); re-encode it"
            ) from error
        if blocks:
            yield timestamp, np.concatenate(blocks)
    for block in resample(None):
        yield None, block


def _decode_all(path: Path) -> Generator[av.AudioFrame]:
    with open_container(path) as container:
        yield from _decode_frames(container)


def _decode_after(path: Path, origin: float, time: float) -> Generator[av.AudioFrame]:
    """Yields the frames from some point before a time. A seek may land late, so the landing is checked."""
    for margin in _SEEK_MARGINS_SECONDS:
        if time <= margin:
            break
        with open_container(path) as container:
            try:
                container.seek(round((origin + time - margin) * av.time_base))
            except (av.FFmpegError, OverflowError):
                break
            frames = _decode_frames(container)
            first = next(frames, None)
            if first and first.time is not None and first.time <= origin + time - _WARM_UP_SECONDS:
                yield from chain([first], frames)
                return
    yield from _decode_all(path)


def _decode_frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    """Yields the frames of the default audio stream. Damaged packets are skipped, and so become silence."""
    streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
    if not streams:
        return
    stream = max(streams, key=lambda each: bool(each.disposition & av.stream.Disposition.default))
    stream.codec_context.thread_count = 1
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            with suppress(av.FFmpegError):
                yield from packet.decode()
