"""Writes MP4 files, with or without audio."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import OutputContainer

from vclcli.media.audio import PcmArray
from vclcli.media.colour_tags import Matrix
from vclcli.media.packets import UInt8Array
from vclcli.support.files import atomic_write

# Without cpu-independent, x264's AVX-512 code gives other bytes from one run to the next.
_X264_OPTIONS = {"preset": "veryfast", "crf": "20", "x264-params": "cpu-independent=1"}
TIME_BASE = Fraction(1, 120_000)  # The usual frame rates, such as 23.976 and 29.97, are whole numbers of it.


class AudioTrack(NamedTuple):
    """Consecutive blocks of 16-bit audio, with their samples per second and 1 or 2 channels."""

    blocks: Iterable[PcmArray]
    sample_rate: int
    channels: int


def write_mp4(
    path: Path, frames: Iterable[UInt8Array], fps: int | Fraction, audio: AudioTrack | None = None
) -> None:
    """Writes RGB frames (H, W, 3) of even size as H.264, and any audio as AAC."""
    with atomic_write(path, sync=False) as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", fps, options=_X264_OPTIONS)
        stream.codec_context.thread_count = 1
        # PyAV converts RGB by BT.601. Without the tag, a player would take large frames for BT.709.
        stream.codec_context.colorspace = Matrix.SMPTE170M
        audio_writer = _add_audio_stream(container, audio) if audio else iter(())
        audio_seconds = 0.0
        for index, pixels in enumerate(frames):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            container.mux(stream.encode(frame.reformat(format="yuv420p", threads=1)))
            # The streams advance together, or the muxer would hold one of them in memory.
            while audio_seconds < index / fps:
                audio_seconds = next(audio_writer, float("inf"))
        container.mux(stream.encode(None))
        for _ in audio_writer:  # This writes any audio that outlasts the frames.
            pass


@contextmanager
def create_streaming_mp4(path: Path) -> Iterator[OutputContainer]:
    """Writes an MP4 atomically, with its index at the front, so that a browser can play it as it loads."""
    options = {"movflags": "+faststart", "movie_timescale": str(TIME_BASE.denominator)}
    # To move the index, FFmpeg opens the file a second time, so it needs the name.
    with (
        atomic_write(path, sync=False) as file,
        av.open(f"file:{file.name}", "w", format="mp4", container_options=options) as container,
    ):
        yield container


def mux_in_step(
    container: OutputContainer, packets: "Iterable[av.Packet[Any]]", audio: AudioTrack | None
) -> None:
    """Writes video packets whose timestamps count in `TIME_BASE`, and any audio as AAC."""
    audio_writer = _add_audio_stream(container, audio) if audio else iter(())
    audio_seconds = 0.0
    for packet in packets:
        seconds = (packet.pts or 0) * TIME_BASE
        container.mux(packet)
        while audio_seconds < seconds:
            audio_seconds = next(audio_writer, float("inf"))
    for _ in audio_writer:
        pass


def _add_audio_stream(container: OutputContainer, track: AudioTrack) -> Iterator[float]:
    """Adds the stream at once, and returns an iterator that writes a block and yields the seconds so far."""
    layout = "mono" if track.channels == 1 else "stereo"
    stream = container.add_stream("aac", track.sample_rate, layout=layout, options={"aac_coder": "fast"})

    def write() -> Iterator[float]:
        num_written = 0
        for block in track.blocks:
            frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), "s16", layout)
            frame.sample_rate = track.sample_rate
            frame.pts = num_written
            frame.time_base = Fraction(1, track.sample_rate)
            container.mux(stream.encode(frame))
            num_written += len(block)
            yield num_written / track.sample_rate
        container.mux(stream.encode(None))

    return write()
