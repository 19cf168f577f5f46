"""Reads a source's pictures as a player shows them. Every command sees a source through this."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain

import av

from vclcli.media.facts import UnreadableVideoError
from vclcli.media.nal_units import SYNTAXES
from vclcli.media.normalize import FrameNormalizer, is_much_larger
from vclcli.media.piece_reader import PieceReader
from vclcli.media.source import SourceDecoder

_MIN_SECONDS_FOR_PIECES = 8.0  # A shorter video would not repay opening it a second time.


class PictureReader:
    """Yields a source's frames as `FrameNormalizer` converts them.

    Args:
        source: The decoder of the source, which has not been read yet.
        short_side: The largest short side of the frames, in pixels.
        on_progress: Is called for the frames that are decoded without being yielded at once.
        threads: The number of threads for a large video, which is then decoded in pieces if it allows that.
            The pictures are the same for any number. With None, the source's decoder reads every frame.

    Attributes:
        display_size: The source's width and height as a player shows it. It is known from the first frame on.
    """

    def __init__(
        self,
        source: SourceDecoder,
        short_side: int,
        on_progress: Callable[[], None] = lambda: None,
        threads: int | None = None,
    ) -> None:
        self.display_size = (0, 0)
        self._source = source
        self._short_side = short_side
        self._on_progress = on_progress
        self._threads = threads

    def __iter__(self) -> Iterator[av.VideoFrame]:
        with translate_conversion_errors():
            yield from self._read()

    def _read(self) -> Iterator[av.VideoFrame]:
        source = self._source
        frames = iter(source)
        first = next(frames)
        decode_again = partial(decode_all_frames, source, self._on_progress)
        normalize = FrameNormalizer(first, source.pixel_aspect, self._short_side, decode_again)
        self.display_size = normalize.display_size

        num_yielded = 0
        if self._threads and self._suits_pieces(first):
            pieces = PieceReader(source.path, normalize, self._short_side, self._threads, self._on_progress)
            for picture in pieces:
                num_yielded += 1
                yield picture
            if pieces.timeline:
                source.timeline = pieces.timeline
                return
        # Where the pieces stopped short, one pass over the whole video deals with whatever stopped them.
        for index, frame in enumerate(chain([first], frames)):
            if index < num_yielded:
                self._on_progress()
            else:
                yield normalize(frame)

    def _suits_pieces(self, first: av.VideoFrame) -> bool:
        source = self._source
        return (
            is_much_larger((first.width, first.height), self._short_side)
            and source.codec in SYNTAXES
            and source.has_clock
            and not source.num_decode_errors
            and not 0 < source.declared_seconds < _MIN_SECONDS_FOR_PIECES
        )


@contextmanager
def translate_conversion_errors() -> Iterator[None]:
    """Turns a failure of FFmpeg's filters into an `UnreadableVideoError`."""
    try:
        yield
    except av.FFmpegError as error:
        raise UnreadableVideoError(
            f"its frames cannot be converted ({error.strerror}); re-encode it"
        ) from error


def decode_all_frames(source: SourceDecoder, on_progress: Callable[[], None]) -> Iterator[av.VideoFrame]:
    """Yields the dropped frames too, so that a measurement is the same whichever frames are wanted."""
    for frame in SourceDecoder(source.path, source.timeline.fps, keep_all_frames=True):
        on_progress()
        yield frame
