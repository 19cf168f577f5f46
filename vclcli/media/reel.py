"""Joins stretches of any sources into one MP4.

Each part is first written on its own, at one size and with the same encoder settings. So the parts can be
made side by side, a part that fails costs no other, and joining them only copies their video packets.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from PIL import Image

from vclcli.media.audio import PcmArray, decode_audio, pad_with_silence
from vclcli.media.colour_tags import Matrix
from vclcli.media.container import open_container
from vclcli.media.excerpt import CHANNELS, SAMPLE_RATE, Excerpt, write_pictures
from vclcli.media.normalize import FilterChain
from vclcli.media.packet_table import iter_packets
from vclcli.media.planes import view_plane
from vclcli.media.stretch import Picture, Stretch
from vclcli.media.write import TIME_BASE, AudioTrack, create_streaming_mp4, mux_in_step

_NOMINAL_RATE = 60.0  # It only decides the H.264 level. Every frame keeps its own duration.
_BLACK, _WHITE = 16, 235  # These are the limits of luma.


class Part(NamedTuple):
    """A file that `write_part` wrote, and what it holds."""

    path: Path
    excerpt: Excerpt


def write_part(
    out: Path,
    stretch: Stretch,
    canvas: tuple[int, int],
    caption: Path | None,
    on_progress: Callable[[], None],
) -> Excerpt:
    """Writes a stretch as a part of a reel.

    Args:
        out: The file to write.
        stretch: The stretch.
        canvas: The even width and height into which the pictures are fitted, with black bars if need be.
        caption: A grey picture of that width and of an even height, which goes below them.
        on_progress: Is called for each frame that is decoded.
    """
    width, height = canvas
    band = np.zeros((0, width), np.uint8)
    if caption:
        with Image.open(caption) as image:
            band = (_BLACK + np.asarray(image) / 255 * (_WHITE - _BLACK)).round().astype(np.uint8)
    fit = FilterChain(
        [
            ("scale", f"{width}:{height}:force_original_aspect_ratio=decrease:force_divisible_by=2"),
            ("pad", f"{width}:{height + len(band)}:(ow-iw)/2:({height}-ih)/2"),
            ("format", "yuv420p"),
        ],
        Matrix.SMPTE170M,
    )

    def draw(picture: Picture) -> Picture:
        frame = fit(picture.frame)
        view_plane(frame, 0)[height:] = band
        return picture._replace(frame=frame)

    pictures = stretch.read_pictures(stretch.index.make_normalizer(min(canvas), on_progress))
    return write_pictures(out, stretch, map(draw, pictures), nominal_rate=_NOMINAL_RATE)


def join_parts(out: Path, parts: Sequence[Part]) -> None:
    """Writes parts of one size one after another. If any has audio, the others get silence."""
    has_audio = any(part.excerpt.has_audio for part in parts)
    with create_streaming_mp4(out) as container:
        with open_container(parts[0].path) as first:
            stream = container.add_stream_from_template(first.streams.video[0], opaque=True)
        stream.time_base = TIME_BASE
        audio = AudioTrack(_join_audio(parts), SAMPLE_RATE, CHANNELS) if has_audio else None
        mux_in_step(container, _join_packets(parts, stream), audio)


def _iter_ticks(parts: Sequence[Part]) -> Iterator[tuple[Part, int, int]]:
    """Yields each part with its start and its end in the reel, in units of `TIME_BASE`."""
    start = 0
    for part in parts:
        end = start + max(part.excerpt.frames, round(part.excerpt.seconds / TIME_BASE))
        yield part, start, end
        start = end


def _join_packets(parts: Sequence[Part], stream: av.VideoStream) -> "Iterator[av.Packet[Any]]":
    for part, start, _ in _iter_ticks(parts):
        with open_container(part.path) as container:
            for packet in iter_packets(container, container.streams.video[0]):
                packet.pts = packet.dts = start + (packet.pts or 0)
                packet.stream = stream
                yield packet


def _join_audio(parts: Sequence[Part]) -> Iterator[PcmArray]:
    """Yields the audio anew, since AAC's packets have a fixed length and so cannot be joined exactly."""
    for part, start, end in _iter_ticks(parts):
        num_samples = round(end * TIME_BASE * SAMPLE_RATE) - round(start * TIME_BASE * SAMPLE_RATE)
        blocks = decode_audio(part.path, [0.0], num_samples / SAMPLE_RATE, SAMPLE_RATE, CHANNELS)
        yield from pad_with_silence(blocks, num_samples, CHANNELS)
