"""Reads the pictures and the audio of one stretch of a source, at the times that a whole read gives them."""

import math
import os
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import av

from vclcli.media.audio import PcmArray, decode_audio
from vclcli.media.clock import compute_tolerance
from vclcli.media.companions import find_sidecar_audio
from vclcli.media.facts import AUDIO_SAMPLE_RATE, UnreadableVideoError
from vclcli.media.gaps import Span, restrict_gaps
from vclcli.media.normalize import FrameNormalizer
from vclcli.media.packet_table import IrregularVideoError
from vclcli.media.source import translate_read_errors
from vclcli.media.source_index import SourceIndex

_MAX_CACHED_INDEXES = 8  # That of an hour of video takes 8 MB.

_cached_indexes: dict[tuple[object, ...], SourceIndex] = {}  # The one that was used last comes last.
_cache_lock = threading.Lock()


class Picture(NamedTuple):
    """A converted frame, with its number in the source from 0 and the time at which it appears there."""

    number: int
    time: float
    frame: av.VideoFrame


class Stretch:
    """A stretch of a source. Its times are the source's.

    Args:
        path: A video, an image, a folder of numbered images or a TIFF stack.
        span: The start and the end in seconds. An end past the source's is clipped.
        frame_rate: The frames per second to assume for a folder or a stack.
        on_progress: Is called for each packet, frame and block of audio that is read.
        audio_path: A file whose audio replaces that of the source.

    Attributes:
        index: The index of the whole source.
        audio_path: The file that holds the audio, unless that is the source.
        source_seconds: The length of the whole source. A still lasts as long as its audio.
        gaps: All the time that is not in the stretch, or that has no pictures.
        start: The first time in the stretch that has a picture.
        end: The time at which its last picture ends.

    Raises:
        UnreadableVideoError: If the source cannot be read, or has no pictures in the stretch.
    """

    def __init__(
        self,
        path: Path,
        span: Span,
        frame_rate: float,
        on_progress: Callable[[], None] = lambda: None,
        audio_path: Path | None = None,
    ) -> None:
        self._path = path
        self._frame_rate = frame_rate
        self._on_progress = on_progress
        self.audio_path = audio_path or find_sidecar_audio(path)
        with translate_read_errors():
            self.index = _load_index(path, frame_rate, on_progress)
            self.source_seconds = self._measure_source()
        self.gaps = restrict_gaps(self.index.gaps, span, self.source_seconds)
        parts = self.gaps.split(0.0, self.source_seconds)
        self.start, self.end = parts[0][0], parts[-1][1]
        self._tolerance = compute_tolerance(self.index.source.timeline.fps)

    @property
    def picture_seconds(self) -> float:
        """The length of the stretch without its gaps."""
        return self.gaps.to_picture_time(self.end)

    @property
    def frame_numbers(self) -> range:
        """The numbers of the frames that are on display, from 0."""
        numbers = range(len(self.index.frame_times.times))
        return numbers[self._find_shown(numbers)]

    @property
    def has_audio(self) -> bool:
        """Whether the source has an audio track, which may be silent in the stretch."""
        return bool(self.audio_path) or self.index.source.has_audio

    def read_pictures(self, normalizer: FrameNormalizer, *, kept_only: bool = False) -> Iterator[Picture]:
        """Yields the pictures that are on display, of all frames or of those that the store keeps.

        There is at least one. The first may have been on display since before the start.
        """
        latest = -math.inf
        try:
            for picture in self._read(normalizer, kept_only):
                latest = picture.time
                yield picture
        except IrregularVideoError:
            self.index = SourceIndex(self._path, self._frame_rate, self._on_progress, trust_packets=False)
            pictures = self._read(normalizer, kept_only)
            yield from (picture for picture in pictures if picture.time > latest + self._tolerance)

    def read_audio(self, sample_rate: int, channels: int) -> Iterator[PcmArray]:
        """Yields the audio from the start of the stretch, on picture time. It may end early."""
        origins = () if self.audio_path else self.index.frame_times.origins
        with translate_read_errors():
            path = self.audio_path or self._path
            for block in decode_audio(path, origins, self.end, sample_rate, channels, self.gaps):
                self._on_progress()
                yield block

    def _read(self, normalizer: FrameNormalizer, kept_only: bool) -> Iterator[Picture]:
        times = self.index.frame_times.times
        numbers = self.index.source.timeline.kept_indices if kept_only else range(len(times))
        shown = numbers[self._find_shown(numbers)]
        for number, frame in self.index.read(shown, normalizer, self._on_progress):
            yield Picture(number, times[number], frame)

    def _find_shown(self, numbers: Sequence[int]) -> slice:
        """Returns which of these rising frame numbers are on display, if there are no frames between them."""
        get_time = self.index.frame_times.times.__getitem__
        first = max(0, bisect_right(numbers, self.start + self._tolerance, key=get_time) - 1)
        stop = bisect_left(numbers, self.end - self._tolerance, key=get_time)
        return slice(first, max(stop, first + 1))

    def _measure_source(self) -> float:
        if not self.audio_path or self.index.source.timeline.num_frames > 1:
            return round(self.index.frame_times.seconds, 3)
        num_samples = 0
        for block in decode_audio(self.audio_path):
            self._on_progress()
            num_samples += len(block)
        if not num_samples:
            raise UnreadableVideoError(f"no audio can be read from {self.audio_path.name}; replace that file")
        return round(num_samples / AUDIO_SAMPLE_RATE, 3)


def _load_index(path: Path, frame_rate: float, on_progress: Callable[[], None]) -> SourceIndex:
    """Returns a source's index. The latest are kept, since the stretches of one source come in runs."""
    status = path.stat()
    key = (os.path.abspath(path), status.st_size, status.st_mtime_ns, status.st_ino, frame_rate)
    index = _cached_indexes.get(key) or SourceIndex(path, frame_rate, on_progress)
    with _cache_lock:
        _cached_indexes.pop(key, None)
        _cached_indexes[key] = index
        if len(_cached_indexes) > _MAX_CACHED_INDEXES:
            del _cached_indexes[next(iter(_cached_indexes))]
    return index
