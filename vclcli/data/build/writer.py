"""Turns one source into an entry: its frames, its audio and its subtitles."""

import json
import math
from array import array
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO

from vclcli.data.store.entry_format import AUDIO_SAMPLE_BYTES, EntryHeader, StoreSettings, write_entry_footer
from vclcli.media.companions import find_sidecar_audio
from vclcli.media.encoder import KEYFRAME_INTERVAL
from vclcli.media.facts import AUDIO_SAMPLE_RATE, UnreadableVideoError, VideoMetadata
from vclcli.media.gaps import Gaps
from vclcli.media.transcode import transcode, transcode_stretch

# Shots, stretches, audio and subtitles are imported where they are needed, so that a decoder starts quickly.

_WRITE_BYTES = 2**18  # A file's own buffer holds only a few packets.


def write_entry(
    source: Path,
    file: IO[bytes],
    settings: StoreSettings,
    on_progress: Callable[[], None],
    audio_path: Path | None = None,
    threads: int = 1,
) -> None:
    """Decodes a source from front to back, or the stretch that the settings name, and writes its entry.

    Args:
        source: A video file, a picture or a folder of frames.
        file: An empty, seekable file to write to.
        settings: How the video is stored.
        on_progress: A function that is called for each frame and each block of audio, from any thread.
        audio_path: A file whose audio replaces that of the source.
        threads: The number of threads that may decode a large video. The entry is the same for any number.
    """
    detector = None
    if settings.shots:
        from vclcli.data.build.shots import ShotDetector

        detector = ShotDetector()
    audio_path = audio_path or find_sidecar_audio(source)
    offsets = array("Q", [0])
    unwritten = bytearray()

    def write_packet(packet: bytes) -> None:
        offsets.append(offsets[-1] + len(packet))
        unwritten.extend(packet)
        if len(unwritten) >= _WRITE_BYTES:
            file.write(unwritten)
            unwritten.clear()

    if settings.within:
        from vclcli.media.stretch import Stretch

        stretch = Stretch(source, settings.within, settings.frame_rate, on_progress, audio_path)
        result = transcode_stretch(stretch, settings.size, write_packet, detector, on_progress)
    else:
        result = transcode(
            source, settings.size, settings.frame_rate, write_packet, detector, on_progress, threads
        )
    metadata, (width, height), timestamps, origins, gaps, decoder = result
    file.write(unwritten)
    shots = [round(timestamps[frame], 3) for frame in detector.find_boundaries()] if detector else []

    if settings.within:
        # Audio that has ended before the stretch, or that starts after it, is no fault.
        if stretch.has_audio:
            audio_origins = [] if audio_path else origins
            _write_audio(file, audio_path or source, audio_origins, stretch.end, gaps, on_progress)
    else:
        gaps = decoder.check_gaps_by_sound(gaps, audio_path, origins, on_progress)
        if audio_path:
            metadata = write_separate_audio(file, audio_path, metadata, gaps, on_progress)
        elif decoder.has_audio:
            seconds = _write_audio(file, source, origins, metadata.seconds, gaps, on_progress)
            if not seconds and not metadata.warning:
                metadata = replace(metadata, warning="its audio cannot be read; kept without it")
    num_audio_samples = (file.tell() - offsets[-1]) // AUDIO_SAMPLE_BYTES
    text_bytes = _write_subtitles(file, source, origins) if decoder.has_subtitles else 0

    header = EntryHeader(
        source=metadata,
        width=width,
        height=height,
        frames=len(timestamps),
        keyframe_interval=KEYFRAME_INTERVAL,
        table_offset=file.tell(),
        shots=shots,
        sound_samples=num_audio_samples,
        text_bytes=text_bytes,
        origins=origins,
        gaps=gaps,
    )
    write_entry_footer(file, offsets, timestamps, header)


def write_separate_audio(
    file: IO[bytes], path: Path, metadata: VideoMetadata, gaps: Gaps, on_progress: Callable[[], None]
) -> VideoMetadata:
    """Writes the audio of another file, and returns the metadata. A still lasts as long as its audio."""
    is_still = metadata.frames == 1
    seconds = _write_audio(file, path, [], math.inf if is_still else metadata.seconds, gaps, on_progress)
    if not seconds:
        raise UnreadableVideoError(f"no audio can be read from {path.name}; replace that file")
    return replace(metadata, seconds=seconds) if is_still else metadata


def _write_audio(
    file: IO[bytes],
    path: Path,
    origins: list[float],
    max_seconds: float,
    gaps: Gaps,
    on_progress: Callable[[], None],
) -> float:
    """Writes an audio track, unless it is wholly silent, and returns the number of seconds decoded."""
    from vclcli.media.audio import decode_audio

    start = file.tell()
    has_signal = False
    try:
        for block in decode_audio(path, origins, max_seconds, gaps=gaps):
            file.write(block.astype("<i2", copy=False).tobytes())
            has_signal = has_signal or bool(block.any())
            on_progress()
        num_samples = (file.tell() - start) // AUDIO_SAMPLE_BYTES
    except UnreadableVideoError:
        num_samples = 0
        has_signal = False
    if not has_signal:
        file.seek(start)
        file.truncate()
    return round(num_samples / AUDIO_SAMPLE_RATE, 3)


def _write_subtitles(file: IO[bytes], source: Path, origins: list[float]) -> int:
    """Writes the cues of the source's subtitle stream, and returns the number of bytes written."""
    from vclcli.media.subtitles import read_embedded_subtitles

    cues = read_embedded_subtitles(source, origins)
    return file.write(json.dumps(cues).encode())
