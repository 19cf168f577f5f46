"""Learns the time of each of a source's frames, and reads any of them without decoding the rest.

The packets of a regular video give its times, and a seek reaches its frames. Any other video is decoded once
for its times, and after that only from the keyframe before the frames that are wanted.
"""

from bisect import bisect_left
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import av

from vclcli.media.container import open_container
from vclcli.media.decoder_options import configure_decoder
from vclcli.media.facts import UnreadableVideoError
from vclcli.media.gaps import find_gaps
from vclcli.media.normalize import FrameNormalizer
from vclcli.media.packet_table import IrregularVideoError, PacketTable, iter_packets, read_packet_table
from vclcli.media.pictures import decode_all_frames, translate_conversion_errors
from vclcli.media.replay import Replay
from vclcli.media.source import NO_FRAMES, SourceDecoder, holds_images, translate_read_errors
from vclcli.media.streams import select_video_stream

_NUM_ORDER_CHECK_FRAMES = 12
_NUM_SEEKS = 3  # Each aims one keyframe earlier than the last.

_NumberedFrame = tuple[int, av.VideoFrame]


class SourceIndex:
    """Knows the times of a source's frames, and reads them by their numbers. Threads may share it.

    Args:
        path: A video, an image, a folder of numbered images or a TIFF stack.
        frame_rate: The frames per second to assume for a folder or a stack.
        on_progress: Is called for each packet or frame that is read.
        trust_packets: Whether the packets of a video that looks regular may stand for its frames.

    Attributes:
        source: What a decoder would know after reading the whole source.
        frame_times: The times of all frames.
        gaps: The time that has no pictures.

    Raises:
        UnreadableVideoError: If the source gives no frames.
    """

    def __init__(
        self, path: Path, frame_rate: float, on_progress: Callable[[], None], *, trust_packets: bool = True
    ) -> None:
        self._path = path
        self._frame_rate = frame_rate
        self._table: PacketTable | None = None
        self._replay: Replay | None = None
        self._normalizers: dict[int, FrameNormalizer] = {}
        with translate_read_errors():
            if holds_images(path):
                self.source = self._count_images()
            elif trust_packets and (source := self._read_packets(on_progress)):
                self.source = source
            else:
                self._replay = Replay(path, on_progress)
                self.source = self._replay.source
            self.frame_times = self.source.timeline.compute_all_times()
            times, seconds, origins = self.source.timeline.select_kept(self.frame_times)
            self.gaps = self.source.check_gaps_by_sound(find_gaps(times, seconds), None, origins, on_progress)

    def make_normalizer(self, short_side: int, on_progress: Callable[[], None]) -> FrameNormalizer:
        """Returns the normalizer that a reader of the whole source would have."""
        decode_again = partial(decode_all_frames, self.source, on_progress)
        # Its copies share what any of them has measured of deep grey, which takes a whole read.
        if short_side not in self._normalizers:
            first = next(iter(self._open()))
            self._normalizers[short_side] = FrameNormalizer(
                first, self.source.pixel_aspect, short_side, decode_again
            )
        return self._normalizers[short_side].copy(decode_again)

    def read(
        self, numbers: Sequence[int], normalizer: FrameNormalizer, on_progress: Callable[[], None]
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yields the frames that have these strictly rising numbers, converted, each after its number.

        Raises:
            IrregularVideoError: If the frames turn out not to be what the packets promised, as after damage.
        """
        wanted = set(numbers)
        with translate_read_errors(), translate_conversion_errors(), closing(self._decode(numbers)) as frames:
            for number, frame in frames:
                on_progress()
                normalizer.follow_orientation(frame)
                if number in wanted:
                    yield number, normalizer.convert(frame)
                if number == numbers[-1]:
                    return
        raise UnreadableVideoError("it changed while it was read; try again", permanent=False)

    def _open(self) -> SourceDecoder:
        return SourceDecoder(self._path, self._frame_rate, keep_all_frames=True)

    def _count_images(self) -> SourceDecoder:
        source = self._open()
        with source.open_images() as readers:
            if not any(read() for read in readers):  # This also tells the source its codec.
                raise UnreadableVideoError(NO_FRAMES)
            for _ in readers:
                source.timeline.add()
        return source

    def _read_packets(self, on_progress: Callable[[], None]) -> SourceDecoder | None:
        """Returns the source with the timeline that its packets give, or None if it is irregular."""
        source = self._open()
        with open_container(self._path) as container:
            stream = source.read_header(container)
            try:
                table = read_packet_table(stream, iter_packets(container, stream), on_progress)
            except (IrregularVideoError, av.FFmpegError):
                return None
            if not table.fits_reorder_depth(stream.codec_context.reorder_depth):
                return None
            table.fill(source.timeline, stream)
        # Only decoding shows B-frames that are stamped in the order of decoding, as in AVI, and interlaced
        # frames that take a packet for each field.
        expected = [table.stamps[position] for position in table.shown[:_NUM_ORDER_CHECK_FRAMES]]
        if [frame.pts for frame in islice(self._open(), len(expected))] != expected:
            return None
        table.packets = None
        self._table = table
        return source

    def _decode(self, numbers: Sequence[int]) -> Generator[_NumberedFrame]:
        """Yields the wanted frames, and maybe others before and among them."""
        if self._table:
            yield from self._decode_regular(self._table, numbers[0])
        elif self._replay:
            yield from self._replay.decode_from(numbers[0])
        else:
            yield from self._read_images(numbers)

    def _read_images(self, numbers: Sequence[int]) -> Iterator[_NumberedFrame]:
        with self._open().open_images() as readers:
            for number in numbers:
                # As in a whole read, the last good image stands in for a damaged one, or else the first.
                candidates = chain(range(number, -1, -1), range(number + 1, len(readers)))
                frame = next(filter(None, (readers[each]() for each in candidates)), None)
                if frame:
                    yield number, frame

    def _decode_regular(self, table: PacketTable, first: int) -> Iterator[_NumberedFrame]:
        """Yields the frames from number `first` on. Those that are decoded on the way have the number -1."""
        number = first
        with suppress(av.FFmpegError):
            for frame in self._decode_from(table, table.find_start(table.shown[first])):
                if frame.is_corrupt or frame.pts is None:
                    break
                if frame.pts == table.stamps[table.shown[number]]:
                    yield number, frame
                    number += 1
                elif number == first and frame.pts < table.stamps[table.shown[first]]:
                    yield -1, frame
                else:
                    break
        raise IrregularVideoError

    def _decode_from(self, table: PacketTable, start: int) -> Iterator[av.VideoFrame]:
        """Yields the frames of the packets from a keyframe's position on."""
        with closing(self._demux_from(table, start)) as packets:
            first = next(packets, None)
            if first is None:
                raise IrregularVideoError
            decoder = first.stream.codec_context
            configure_decoder(decoder, None)
            for packet in chain([first], packets):
                yield from decoder.decode(packet if packet.size else None)

    def _demux_from(self, table: PacketTable, start: int) -> "Generator[av.Packet[Any]]":
        """Yields the packets from a position on, and an empty one at the end.

        A seek may land late, so it is tried again further back. The last resort is to skip packets from the
        start of the file, which decodes nothing either.
        """
        stamp = table.stamps[start]
        earlier = table.starts[1 : bisect_left(table.starts, start) + 1]
        for target in [*earlier[: -_NUM_SEEKS - 1 : -1], 0]:
            with open_container(self._path) as container:
                stream = select_video_stream(container)
                if target:
                    try:
                        container.seek(table.stamps[target], stream=stream)
                    except av.FFmpegError:
                        continue
                packets = iter_packets(container, stream)
                first = next((each for each in packets if each.pts is None or each.pts >= stamp), None)
                if first is not None and first.pts == stamp and first.is_keyframe:
                    yield from chain([first], packets, [av.Packet()])
                    return
