"""Reads a few pictures of any source, by decoding all of it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import av

from vclcli.media.facts import UnreadableVideoError
from vclcli.media.gaps import Span
from vclcli.media.normalize import FrameNormalizer
from vclcli.media.pictures import decode_all_frames, translate_conversion_errors
from vclcli.media.slots import find_centre_frame
from vclcli.media.source import SourceDecoder
from vclcli.media.transparency import flatten_on_white

_MAX_HELD_BYTES = 128 * 2**20  # A source whose frames fit in this is decoded once, and any other twice.


class PlainSampler:
    """Does what `QuickSampler` does, for a source whose times are known only once it has been decoded.

    Args:
        path: A video, an image, a folder of numbered images or a TIFF stack.
        frame_rate: The frames per second to assume for a folder or a stack.
        short_side: The largest short side of the pictures, in pixels.
        on_progress: Is called for each decoded frame.

    Attributes:
        source: The finished decoder.
        frame_times: The times of all frames.
        normalizer: The normalizer that was made from the first frame.
    """

    def __init__(
        self, path: Path, frame_rate: float, short_side: int, on_progress: Callable[[], None]
    ) -> None:
        self._open = partial(SourceDecoder, path, frame_rate, keep_all_frames=True, short_side=short_side)
        self._on_progress = on_progress
        source = self.source = self._open()
        frames = iter(source)
        first = next(frames)
        self.normalizer = FrameNormalizer(
            first, source.pixel_aspect, short_side, lambda: decode_all_frames(source, on_progress)
        )
        self._held: list[av.VideoFrame] = []
        num_bytes = 0
        for frame in chain([first], frames):
            on_progress()
            num_bytes += frame.width * frame.height * frame.format.padded_bits_per_pixel // 8
            if num_bytes <= _MAX_HELD_BYTES:
                self._held.append(frame)
            else:
                self._held.clear()
        self.frame_times = source.timeline.compute_all_times()

    def choose_frames(self, slots: Sequence[Span]) -> list[int]:
        """Returns the number of each slot's centre frame."""
        return [find_centre_frame(self.frame_times.times, slot) for slot in slots]

    def read(self, numbers: Sequence[int]) -> Iterator[av.VideoFrame]:
        """Yields the pictures of the frames that have these strictly rising numbers."""
        wanted = set(numbers)
        is_still = self.source.timeline.num_frames == 1
        frames: Iterable[av.VideoFrame] = self._held or self._open()
        with translate_conversion_errors():
            for number, frame in enumerate(frames):
                self._on_progress()
                self.normalizer.follow_orientation(frame)
                if number in wanted:
                    yield self.normalizer.convert(flatten_on_white(frame) if is_still else frame)
                if number == numbers[-1]:
                    return
        raise UnreadableVideoError("it changed while it was read; try again", permanent=False)
