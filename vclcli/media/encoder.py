"""Encodes pictures into the H.264 packets of the store."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
from av.video.frame import PictureType

KEYFRAME_INTERVAL = 8
# Without B-frames there is one packet for each frame, in display order, so a clip is a slice of the packets.
# Without cpu-independent, x264's AVX-512 code gives other bytes from one run to the next. A finer search for
# motion would gain under 1 dB. Whole-pixel motion would cost a quarter more bytes, or lose small movements.
_PARAMETERS = (
    f"keyint={KEYFRAME_INTERVAL}:scenecut=0:bframes=0:ref=1:cpu-independent=1:force-cfr=1:"
    "subme=1:me=dia:partitions=none:8x8dct=0:chroma-me=0:psy=0"
)
ENCODER_OPTIONS = {"preset": "veryfast", "tune": "fastdecode", "crf": "20.5", "x264-params": _PARAMETERS}
_QUICK_OPTIONS = {"preset": "ultrafast", "qp": "26", "x264-params": f"{_PARAMETERS}:merange=4"}
_LOSSLESS_OPTIONS = {"preset": "ultrafast", "qp": "0", "x264-params": _PARAMETERS}
_TIME_BASE = Fraction(1, 25)


def encode(pictures: Iterable[av.VideoFrame], size: tuple[int, int]) -> Iterator[bytes]:
    """Yields one packet for each picture, at a constant quality. The pictures are YUV 4:2:0 of this size."""
    context = _create_context(size, ENCODER_OPTIONS)
    for index, picture in enumerate(pictures):
        # Otherwise the encoder would put keyframes wherever the source has them.
        picture.pict_type = PictureType.NONE
        picture.pts, picture.time_base = index, _TIME_BASE
        yield from map(bytes, context.encode(picture))
    yield from map(bytes, context.encode(None))


def encode_quickly(pictures: Iterable[av.VideoFrame], size: tuple[int, int]) -> Iterator[bytes]:
    """Does what `encode` does in two thirds of the time, with a constant quantiser.

    The bit rate then grows with the amount of detail, so it does not suit pictures that were scaled down.
    """
    return _encode_with_idle_encoder(pictures, size, _QUICK_OPTIONS, KEYFRAME_INTERVAL)


def encode_losslessly(pictures: Iterable[av.VideoFrame], size: tuple[int, int]) -> Iterator[bytes]:
    """Yields one keyframe for each picture, which decodes to exactly that picture."""
    return _encode_with_idle_encoder(pictures, size, _LOSSLESS_OPTIONS, keyframe_interval=1)


def _encode_with_idle_encoder(
    pictures: Iterable[av.VideoFrame], size: tuple[int, int], options: dict[str, str], keyframe_interval: int
) -> Iterator[bytes]:
    kind = (size, options["qp"])
    encoder = _idle_encoders.pop(kind, None) or _QuickEncoder(size, options)
    for index, picture in enumerate(pictures):
        yield encoder.encode(picture, is_key=index % keyframe_interval == 0)
    encoder.reset()
    _idle_encoders.clear()
    _idle_encoders[kind] = encoder


class _QuickEncoder:
    """An encoder that serves one video after another, since opening it costs as much as 15 small frames do.

    It has no lookahead and no rate control, so only two things outlast a keyframe. The first frame carries
    x264's version, and IDR frames are numbered 0 and 1 in turn. Blank frames put both in the same state
    before each video, so that its bytes do not depend on the videos before it.
    """

    def __init__(self, size: tuple[int, int], options: dict[str, str]) -> None:
        self._context = _create_context(size, options)
        self._blank = av.VideoFrame(*size, "yuv420p")
        for plane in self._blank.planes:
            plane.update(bytes(plane.buffer_size))
        self._num_frames = self._num_keyframes = 0
        self.reset()

    def encode(self, picture: av.VideoFrame, is_key: bool) -> bytes:
        picture.pict_type = PictureType.I if is_key else PictureType.P
        picture.pts, picture.time_base = self._num_frames, _TIME_BASE
        self._num_frames += 1
        self._num_keyframes += is_key
        (packet,) = self._context.encode(picture)
        return bytes(packet)

    def reset(self) -> None:
        if self._num_keyframes % 2 == 0:
            self.encode(self._blank, is_key=True)


# It holds at most one, under its frame size and its quantiser.
_idle_encoders: dict[tuple[tuple[int, int], str], _QuickEncoder] = {}


def _create_context(size: tuple[int, int], options: dict[str, str]) -> av.VideoCodecContext:
    context = av.VideoCodecContext.create("libx264", "w")
    context.width, context.height = size
    context.pix_fmt = "yuv420p"
    context.time_base, context.framerate = _TIME_BASE, 1 / _TIME_BASE
    context.thread_count = 1
    context.options = {**options, "forced-idr": "1"}
    return context
