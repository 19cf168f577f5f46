"""Encodes a source, or an array of frames, into the H.264 packets of the store."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import av

from vclcli.media.encoder import encode, encode_quickly
from vclcli.media.facts import VideoMetadata
from vclcli.media.gaps import Gaps, find_gaps
from vclcli.media.pictures import PictureReader
from vclcli.media.source import SourceDecoder

if TYPE_CHECKING:
    from vclcli.media.packets import UInt8Array
    from vclcli.media.stretch import Stretch

# Decoding and encoding take turns after this many pixels. After every frame, each would evict the other from
# the processor's caches.
_BATCH_PIXELS = 2**21


class TranscodeResult(NamedTuple):
    """What transcoding found out.

    Attributes:
        metadata: The description of the source.
        size: The width and the height of the stored frames.
        timestamps: The time of each packet, in seconds.
        origins: The source's timestamp that stands for time 0, for each recording that was joined into it.
        gaps: The time that has no pictures.
        decoder: The finished decoder, which knows of the source's audio and subtitles.
    """

    metadata: VideoMetadata
    size: tuple[int, int]
    timestamps: "array[float]"
    origins: list[float]
    gaps: Gaps
    decoder: SourceDecoder


def transcode(
    path: Path,
    short_side: int,
    frame_rate: float,
    write: Callable[[bytes], None],
    on_frame: "Callable[[UInt8Array], None] | None" = None,
    on_progress: Callable[[], None] = lambda: None,
    threads: int = 1,
) -> TranscodeResult:
    """Decodes, normalises and encodes a source, with only a few frames in memory at a time.

    Args:
        path: A video, an image, a folder of numbered images or a TIFF stack.
        short_side: The largest short side of the stored frames, in pixels.
        frame_rate: The frames per second to assume for a folder or a stack.
        write: Is called with each packet in turn.
        on_frame: Is called with each kept frame, as an RGB array (H, W, 3).
        on_progress: Is called at least once for each kept frame, and from any thread.
        threads: The number of threads that may decode a large video. The packets are the same for any number.

    Raises:
        UnreadableVideoError: If no frame can be decoded, or the frames cannot be converted.
    """
    source = SourceDecoder(path, frame_rate, short_side=short_side)
    reader = PictureReader(source, short_side, on_progress, threads)
    pictures = iter(reader)
    first = next(pictures)
    size = first.width, first.height
    is_small = min(reader.display_size) <= short_side
    _encode(chain([first], pictures), size, is_small, write, on_frame, on_progress)
    frame_times = source.timeline.finish()
    timestamps, seconds, origins = frame_times
    gaps = find_gaps(timestamps, seconds)
    return TranscodeResult(
        metadata=source.describe(frame_times, gaps, reader.display_size),
        size=size,
        timestamps=timestamps,
        origins=origins,
        gaps=gaps,
        decoder=source,
    )


def transcode_stretch(
    stretch: "Stretch",
    short_side: int,
    write: Callable[[bytes], None],
    on_frame: "Callable[[UInt8Array], None] | None",
    on_progress: Callable[[], None],
) -> TranscodeResult:
    """Does what `transcode` does for the frames of one stretch. All other time is in the result's gaps."""
    normalizer = stretch.index.make_normalizer(short_side, on_progress)
    timestamps = array("d")

    def read() -> Iterator[av.VideoFrame]:
        for picture in stretch.read_pictures(normalizer, kept_only=True):
            timestamps.append(picture.time)
            yield picture.frame

    is_small = min(normalizer.display_size) <= short_side
    _encode(read(), normalizer.output_size, is_small, write, on_frame, on_progress)
    index = stretch.index
    metadata = index.source.describe(index.frame_times, index.gaps, normalizer.display_size)
    return TranscodeResult(
        metadata=replace(metadata, seconds=stretch.source_seconds),
        size=normalizer.output_size,
        timestamps=timestamps,
        origins=index.frame_times.origins,
        gaps=stretch.gaps,
        decoder=index.source,
    )


def _encode(
    pictures: Iterator[av.VideoFrame],
    size: tuple[int, int],
    is_small: bool,
    write: Callable[[bytes], None],
    on_frame: "Callable[[UInt8Array], None] | None",
    on_progress: Callable[[], None],
) -> None:
    # A source that is small already decodes so quickly that encoding is most of the work.
    encode_pictures = encode_quickly if is_small else encode
    batch_size = max(1, _BATCH_PIXELS // (size[0] * size[1]))
    for packet in encode_pictures(_read_ahead(pictures, batch_size, on_frame, on_progress), size):
        write(packet)


def encode_frames(frames: "Iterable[UInt8Array]", width: int, height: int) -> Iterator[bytes]:
    """Yields one packet for each RGB frame (height, width, 3)."""
    pictures = (av.VideoFrame.from_ndarray(pixels, format="rgb24") for pixels in frames)
    return encode((picture.reformat(format="yuv420p", threads=1) for picture in pictures), (width, height))


def _read_ahead(
    pictures: Iterator[av.VideoFrame],
    batch_size: int,
    on_frame: "Callable[[UInt8Array], None] | None",
    on_progress: Callable[[], None],
) -> Iterator[av.VideoFrame]:
    """Yields the pictures, which it reads and reports a batch at a time."""
    while True:
        batch = []
        for picture in islice(pictures, batch_size):
            on_progress()
            if on_frame:
                on_frame(picture.to_ndarray(format="rgb24", threads=1).astype("uint8", copy=False))
            batch.append(picture)
        if not batch:
            return
        yield from batch
