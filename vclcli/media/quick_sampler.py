"""Reads a few pictures of a regular video, and decodes only the packets that those need.

One pass over the packets gives the times and the keyframes, and a second picks the packets to decode. Nothing
seeks, since many files seek wrongly.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain, groupby, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from vclcli.media.container import open_container
from vclcli.media.decoder_options import configure_decoder, copy_decoder
from vclcli.media.gaps import Span
from vclcli.media.nal_units import SYNTAXES
from vclcli.media.names import IMAGE_SUFFIXES, get_suffix
from vclcli.media.normalize import FrameNormalizer
from vclcli.media.orientation import UPRIGHT, read_orientation
from vclcli.media.packet_table import MIN_PACKET_BYTES, IrregularVideoError, iter_packets, read_packet_table
from vclcli.media.pictures import decode_all_frames
from vclcli.media.slots import find_centre_frame, find_nearest_in_slot
from vclcli.media.source import SourceDecoder
from vclcli.media.streams import count_pixels, select_video_stream

# Decoding this many pixels takes a few milliseconds. It is a little less than one frame of 1080p.
_MAX_CHEAP_PIXELS = 2_000_000
_NUM_ORDER_CHECK_FRAMES = 12
_MAX_HIDDEN_PACKETS = 1000  # An edit list hides at most one GOP before the first frame.


class _Run(NamedTuple):
    """The packets from a keyframe to the last that some frames need, and the timestamps of those frames."""

    packets: "list[av.Packet[Any]]"
    wanted: set[int]


@contextmanager
def open_quick_sampler(
    path: Path, short_side: int, on_progress: Callable[[], None], threads: int
) -> "Iterator[QuickSampler]":
    """Yields the sampler of a video file. The arguments are those of `QuickSampler`.

    Raises:
        IrregularVideoError: If anything is out of the ordinary, whether now or while the pictures are read.
    """
    if path.is_dir() or get_suffix(path.name) in IMAGE_SUFFIXES:
        raise IrregularVideoError
    with ExitStack() as stack:
        try:
            container = stack.enter_context(open_container(path))
        except OSError as error:
            raise IrregularVideoError from error
        try:
            yield QuickSampler(path, container, short_side, on_progress, threads)
        except av.FFmpegError as error:
            raise IrregularVideoError from error


class QuickSampler:
    """Knows the times of a video's frames, and reads one picture for each slot of time.

    Args:
        path: The video.
        container: The same file, open and not yet read.
        short_side: The largest short side of the pictures, in pixels.
        on_progress: Is called for each packet, from any thread.
        threads: The number of threads that decode. The pictures are the same for any number.

    Attributes:
        source: What a decoder would know after reading the whole video.
        frame_times: The times of all frames.
        normalizer: The normalizer that was made from the first frame.
    """

    def __init__(
        self,
        path: Path,
        container: InputContainer,
        short_side: int,
        on_progress: Callable[[], None],
        threads: int,
    ) -> None:
        self._short_side = short_side
        self._on_progress = on_progress
        self._threads = threads
        self._thread_state = threading.local()
        source = self.source = SourceDecoder(path, frame_rate=1)
        stream = self._stream = source.read_header(container)
        if source.codec not in MIN_PACKET_BYTES:  # A copy of another decoder would lack what it needs.
            raise IrregularVideoError
        self._pixels = count_pixels(stream)

        packets = iter_packets(container, stream)
        first, used_packets = self._decode_first_frame(packets)
        table = self._table = read_packet_table(stream, chain(used_packets, packets), on_progress)
        # An interlaced frame of H.264 or HEVC may take a packet for each field.
        if first.pts != table.stamps[table.shown[0]] or (first.interlaced_frame and source.codec in SYNTAXES):
            raise IrregularVideoError
        self.normalizer = FrameNormalizer(
            first, source.pixel_aspect, short_side, lambda: decode_all_frames(source, on_progress)
        )
        self._check_order()

        table.fill(source.timeline, stream)
        self.frame_times = source.timeline.compute_all_times()

    def choose_frames(self, slots: Sequence[Span]) -> list[int]:
        """Returns the number of each slot's centre frame, or of a keyframe in it if that is much cheaper."""
        table, times = self._table, self.frame_times.times
        starts = set(table.starts)
        keyframes = [number for number, position in enumerate(table.shown) if position in starts]
        keyframe_times = [times[number] for number in keyframes]
        numbers = []
        for slot in slots:
            number = find_centre_frame(times, slot)
            position = table.shown[number]
            is_costly = (position - table.find_start(position)) * self._pixels > _MAX_CHEAP_PIXELS
            nearest = find_nearest_in_slot(keyframe_times, slot) if is_costly else None
            numbers.append(number if nearest is None else keyframes[nearest])
        return numbers

    def read(self, numbers: Sequence[int]) -> Iterator[av.VideoFrame]:
        """Yields the pictures of the frames that have these strictly rising numbers."""
        runs = self._iter_runs(numbers)
        if self._threads == 1:
            yield from chain.from_iterable(map(self._decode, runs))
            return
        pending: deque[Future[list[av.VideoFrame]]] = deque()
        with ThreadPoolExecutor(self._threads) as pool:
            for run in runs:
                pending.append(pool.submit(self._decode, run))
                if len(pending) > self._threads + 1:
                    yield from pending.popleft().result()
            for future in pending:
                yield from future.result()

    def _decode_first_frame(
        self, packets: "Iterator[av.Packet[Any]]"
    ) -> "tuple[av.VideoFrame, list[av.Packet[Any]]]":
        """Returns the first frame, with the container's orientation, and the packets that it took."""
        decoder = self._stream.codec_context
        configure_decoder(decoder, self._short_side)
        used = []
        for packet in islice(packets, _MAX_HIDDEN_PACKETS):
            self._on_progress()
            used.append(packet)
            frames = decoder.decode(packet)
            if len(used) == 1 and not packet.is_discard:
                # Draining the decoder spares decoding the frames that it would wait for.
                frames += decoder.decode(None)
                if not frames:
                    break
            if frames:
                return frames[0], used
        raise IrregularVideoError

    def _check_order(self) -> None:
        """Refuses timestamps that disagree with the codec about whether frames are reordered."""
        may_reorder = self._stream.codec_context.reorder_depth > 0
        if self._table.is_reordered:
            if not may_reorder:
                raise IrregularVideoError
        elif may_reorder:
            # B-frames that were stamped in the order of decoding, as in AVI, show only when they are decoded.
            for run in self._iter_runs(range(min(_NUM_ORDER_CHECK_FRAMES, len(self._table.shown)))):
                self._decode(run)

    def _iter_runs(self, numbers: Iterable[int]) -> Iterator[_Run]:
        table = self._table
        packets = enumerate(self._read_packets_again())
        held: dict[int, av.Packet[Any]] = {}  # With an open GOP, two runs share a few packets.
        for start, group in groupby((table.shown[number] for number in numbers), table.find_start):
            positions = list(group)
            last = max(positions)
            held = {position: packet for position, packet in held.items() if position >= start}
            while last not in held:
                self._on_progress()
                position, packet = next(packets, (0, None))
                if packet is None or packet.pts != table.stamps[position]:  # The file has changed meanwhile.
                    raise IrregularVideoError
                if position >= start:
                    held[position] = packet
            wanted = {table.stamps[position] for position in positions}
            yield _Run([held[position] for position in range(start, last + 1)], wanted)

    def _read_packets_again(self) -> "Iterator[av.Packet[Any]]":
        if self._table.packets is not None:
            yield from self._table.packets
            return
        try:
            with open_container(self.source.path) as container:
                yield from iter_packets(container, select_video_stream(container))
        except OSError as error:
            raise IrregularVideoError from error

    def _decode(self, run: _Run) -> list[av.VideoFrame]:
        """Returns the wanted pictures of a run in display order, and checks that they come as expected."""
        state = self._thread_state
        if not hasattr(state, "decoder"):
            state.decoder = copy_decoder(self._stream.codec_context)
            configure_decoder(state.decoder, self._short_side)
            state.normalizer = self.normalizer.copy()
        decoder: av.VideoCodecContext = state.decoder
        pictures, stamps = [], []
        for packet in [*run.packets, None]:
            self._on_progress()
            # AV1's decoder keeps for good the setting with which it gets its first packet.
            is_needed = packet is None or packet is run.packets[0] or packet.pts in run.wanted
            decoder.skip_frame = "DEFAULT" if is_needed else "NONREF"
            for frame in decoder.decode(packet):
                # The copy of the decoder lacks the container's orientation, so that of the first frame must
                # hold for all.
                if frame.is_corrupt or frame.pts is None or read_orientation(frame) != UPRIGHT:
                    raise IrregularVideoError
                if frame.pts == run.packets[0].pts and not frame.key_frame:
                    raise IrregularVideoError
                stamps.append(frame.pts)
                if frame.pts in run.wanted:
                    pictures.append(state.normalizer.convert(frame))
        decoder.flush_buffers()
        if len(pictures) != len(run.wanted) or any(later <= earlier for earlier, later in pairwise(stamps)):
            raise IrregularVideoError
        return pictures
