"""Reads a few pictures from one stretch of a source that `QuickSampler` does not take, such as a folder."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import av

from vclcli.media.gaps import Span
from vclcli.media.packet_table import IrregularVideoError
from vclcli.media.slots import find_centre_frame
from vclcli.media.source_index import SourceIndex


class IndexedSampler:
    """Has the arguments, attributes and pictures of `PlainSampler`, but skips what it can of the source.

    Raises:
        IrregularVideoError: If the source is a still, or its frames turn out not to match its packets.
    """

    def __init__(
        self, path: Path, frame_rate: float, short_side: int, on_progress: Callable[[], None]
    ) -> None:
        self._index = SourceIndex(path, frame_rate, on_progress)
        self._on_progress = on_progress
        self.source, self.frame_times = self._index.source, self._index.frame_times
        if self.source.timeline.num_frames == 1:
            raise IrregularVideoError
        self.normalizer = self._index.make_normalizer(short_side, on_progress)

    def choose_frames(self, slots: Sequence[Span]) -> list[int]:
        """Returns the number of each slot's centre frame."""
        return [find_centre_frame(self.frame_times.times, slot) for slot in slots]

    def read(self, numbers: Sequence[int]) -> Iterator[av.VideoFrame]:
        """Yields the pictures of the frames that have these strictly rising numbers."""
        return (picture for _, picture in self._index.read(numbers, self.normalizer, self._on_progress))
