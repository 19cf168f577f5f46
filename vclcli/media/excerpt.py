"""Writes a stretch of a source as an MP4 that any browser plays, exact to the frame and with its sound."""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange

from vclcli.media.audio import pad_with_silence
from vclcli.media.colour_tags import Matrix, Primaries, Transfer
from vclcli.media.facts import UnreadableVideoError
from vclcli.media.stretch import Picture, Stretch
from vclcli.media.write import TIME_BASE, AudioTrack, create_streaming_mp4, mux_in_step
from vclcli.support.errors import VclError

SAMPLE_RATE = 48_000
CHANNELS = 2
FULL_SIZE = 10**6  # A normalizer never enlarges a frame, so this short side gives the source's size.

# Without B-frames, each packet can be given the duration of its frame, and excerpts can be joined as they
# are. Without cpu-independent, x264's AVX-512 code gives other bytes from one run to the next.
_PARAMETERS = "bframes=0:keyint=60:stitchable=1:cpu-independent=1"
_OPTIONS = {"preset": "veryfast", "crf": "18", "x264-params": _PARAMETERS}
_QUICK_OPTIONS = {"preset": "ultrafast", "crf": "23", "x264-params": _PARAMETERS}


class Excerpt(NamedTuple):
    """What an excerpt holds.

    Attributes:
        start: The time of the source at which it starts, in seconds.
        end: The time of the source at which it ends.
        seconds: Its length, which is less than the difference if the source has a gap there.
        frames: The number of frames.
        has_audio: Whether it has an audio track.
    """

    start: float
    end: float
    seconds: float
    frames: int
    has_audio: bool


def write_excerpt(
    source: Path,
    start: float,
    end: float,
    out: Path,
    *,
    max_short_side: int | None = None,
    quick: bool = False,
    frame_rate: float = 25.0,
    on_progress: Callable[[], None] = lambda: None,
) -> Excerpt:
    """Writes the frames that are on display from `start` up to `end` as H.264, and their sound as AAC.

    The frames are upright, in SDR and with square pixels. Each keeps its own time, so the first and the last
    may be shown for only a part of their duration. A gap in the source's clock is left out. It is
    thread-safe, and decodes in the calling process.

    Args:
        source: A video, an image, a folder of numbered images or a TIFF stack.
        start: The time at which to start, in seconds.
        end: The time at which to end. One past the source's end is clipped.
        out: The file to write. It appears once it is complete.
        max_short_side: The short side to which larger frames are scaled down, in pixels.
        quick: Whether to encode in half the time, with a larger file and a lower quality.
        frame_rate: The frames per second to assume for a folder or a stack.
        on_progress: Is called for each packet, frame and block of audio that is read.

    Raises:
        VclError: If the source cannot be read or has no pictures at that time, or `out` cannot be written.
    """
    try:
        stretch = Stretch(source, (start, end), frame_rate, on_progress)
        normalizer = stretch.index.make_normalizer(max_short_side or FULL_SIZE, on_progress)
        return write_pictures(out, stretch, stretch.read_pictures(normalizer), quick=quick)
    except UnreadableVideoError as error:
        raise VclError(f"{source}: {error}.") from error


def write_pictures(
    out: Path,
    stretch: Stretch,
    pictures: Iterator[Picture],
    *,
    quick: bool = False,
    nominal_rate: float | None = None,
) -> Excerpt:
    """Writes pictures of a stretch, which are BT.601 YUV 4:2:0 of one even size, with the stretch's audio.

    Args:
        out: The file to write.
        stretch: The stretch.
        pictures: Its pictures, in order.
        quick: Whether to encode in half the time.
        nominal_rate: The frame rate that the header states, by default the source's. Excerpts of one size can
            be joined if they state the same.
    """
    first = next(pictures)
    audio = None
    if stretch.has_audio:
        num_samples = round(stretch.picture_seconds * SAMPLE_RATE)
        blocks = pad_with_silence(stretch.read_audio(SAMPLE_RATE, CHANNELS), num_samples, CHANNELS)
        audio = AudioTrack(blocks, SAMPLE_RATE, CHANNELS)
    with create_streaming_mp4(out) as container:
        rate = nominal_rate or stretch.index.source.timeline.fps
        stream = _add_video_stream(container, first.frame, rate, _QUICK_OPTIONS if quick else _OPTIONS)
        durations: list[int] = []
        frames = _stamp(chain([first], pictures), stretch, durations)
        mux_in_step(container, _encode(stream, frames, durations), audio)
    return Excerpt(stretch.start, stretch.end, stretch.picture_seconds, len(durations), stretch.has_audio)


def _add_video_stream(
    container: OutputContainer, first: av.VideoFrame, rate: float, options: dict[str, str]
) -> av.VideoStream:
    stream = container.add_stream("libx264", Fraction(rate).limit_denominator(100_000), options=options)
    encoder = stream.codec_context
    encoder.width, encoder.height, encoder.pix_fmt = first.width, first.height, "yuv420p"
    encoder.time_base = stream.time_base = TIME_BASE
    encoder.colorspace, encoder.color_range = Matrix.SMPTE170M, ColorRange.MPEG
    encoder.color_primaries, encoder.color_trc = Primaries.BT709, Transfer.SDR
    encoder.thread_count = 1
    return stream


def _stamp(pictures: Iterable[Picture], stretch: Stretch, durations: list[int]) -> Iterator[av.VideoFrame]:
    """Yields the pictures with their timestamps in the excerpt, and notes how long each one lasts."""
    pts = 0
    for picture, following in pairwise(chain(pictures, [None])):
        assert picture
        seconds = stretch.gaps.to_picture_time(following.time if following else stretch.end)
        next_pts = max(pts + 1, round(seconds / TIME_BASE))
        durations.append(next_pts - pts)
        frame = picture.frame
        frame.pts, frame.time_base = pts, TIME_BASE
        frame.pict_type = PictureType.NONE  # Otherwise keyframes would be wherever the source has them.
        yield frame
        pts = next_pts


def _encode(
    stream: av.VideoStream, frames: Iterable[av.VideoFrame], durations: list[int]
) -> "Iterator[av.Packet[Any]]":
    packets = chain.from_iterable(map(stream.encode, chain(frames, [None])))
    for index, packet in enumerate(packets):
        packet.duration = durations[index]
        yield packet
