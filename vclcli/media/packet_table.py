"""Learns the times and the keyframes of a video from its packets, without decoding them."""

from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from heapq import heappushpop
from itertools import pairwise
from typing import Any

import av
from av.container import InputContainer

from vclcli.media.nal_units import SYNTAXES, list_parameter_sets
from vclcli.media.timeline import Timeline

# In these codecs, and in those that have only keyframes, each packet holds one frame. The values are the
# sizes below which that is in doubt: MPEG-4 has stubs that stand for a repeated frame, or for a B-frame that
# was packed into the packet before.
MIN_PACKET_BYTES = {"av1": 1, "h264": 1, "hevc": 1, "mjpeg": 1, "mpeg2video": 1, "mpeg4": 20, "vp9": 1}
_MAX_REORDERED_FRAMES = 32  # A frame that is shown further from its place in the file has a wrong timestamp.
_MAX_GOP_BYTES = 128 * 2**20  # The packets of a GOP are in memory all at once.
_MAX_HELD_BYTES = 16 * 2**20  # A small file's packets are kept, which spares opening it again.


class IrregularVideoError(Exception):
    """A source's packets do not say what its frames are, so all of it must be decoded."""


@dataclass
class PacketTable:
    """The packets of a video stream. A packet's position is its number in the order of decoding.

    Attributes:
        stamps: The presentation timestamp of each packet, in units of the stream's time base.
        durations: The duration of each packet, likewise.
        shown: The position of each frame, in display order. Frames that an edit list hides are left out.
        starts: The positions of the keyframes at which a new decoder can start, the first of which is 0.
        packets: The packets themselves if the stream is small, and otherwise None.
    """

    stamps: "array[int]" = field(default_factory=lambda: array("q"))
    durations: "array[int]" = field(default_factory=lambda: array("q"))
    shown: list[int] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    packets: "list[av.Packet[Any]] | None" = None

    @property
    def is_reordered(self) -> bool:
        """Whether the timestamps show any frame before one that is decoded earlier."""
        return any(later < earlier for earlier, later in pairwise(self.stamps))

    def fits_reorder_depth(self, depth: int) -> bool:
        """Returns whether a decoder that holds back `depth` frames can give them in display order."""
        held = sorted(self.stamps[:depth])
        given = [heappushpop(held, stamp) for stamp in self.stamps[depth:]]
        return all(earlier < later for earlier, later in pairwise([*given, *held[:1]]))

    def find_start(self, position: int) -> int:
        """Returns the keyframe that a frame needs. In an open GOP, that may be the one before the last."""
        return self.starts[bisect_right(self.starts, self.stamps[position], key=self.stamps.__getitem__) - 1]

    def fill(self, timeline: Timeline, stream: av.VideoStream) -> None:
        """Adds the frames to an empty timeline, as decoding the stream would."""
        time_base = float(stream.time_base or 0)
        for position in self.shown:
            timeline.add(self.stamps[position] * time_base, self.durations[position] * time_base)


def iter_packets(container: InputContainer, stream: av.VideoStream) -> "Iterator[av.Packet[Any]]":
    """Yields the packets of a stream that are not empty."""
    return (packet for packet in container.demux(stream) if packet.size)


def read_packet_table(
    stream: av.VideoStream, packets: "Iterator[av.Packet[Any]]", on_progress: Callable[[], None]
) -> PacketTable:
    """Reads all the packets of a stream.

    Args:
        stream: The video stream.
        packets: Its packets, from the first on.
        on_progress: Is called for each packet.

    Raises:
        IrregularVideoError: If a packet is damaged, or the timestamps are missing or out of order.
    """
    codec = stream.codec_context.codec
    min_bytes = 1 if codec.intra_only else MIN_PACKET_BYTES.get(codec.canonical_name)
    if min_bytes is None or not stream.time_base:
        raise IrregularVideoError
    table = PacketTable(packets=[])
    start_finder = _StartFinder(stream.codec_context)
    total_bytes = bytes_before_gop = 0
    for position, packet in enumerate(packets):
        on_progress()
        stamp, size = packet.pts, packet.size
        if stamp is None or size < min_bytes or packet.is_corrupt:
            raise IrregularVideoError
        if packet.is_keyframe and start_finder.can_start_at(packet):
            table.starts.append(position)
            bytes_before_gop = total_bytes
        table.stamps.append(stamp)
        table.durations.append(packet.duration or 0)
        if not packet.is_discard:
            table.shown.append(position)
        total_bytes += size
        if total_bytes - bytes_before_gop > _MAX_GOP_BYTES:
            raise IrregularVideoError
        if table.packets is not None and total_bytes <= _MAX_HELD_BYTES:
            table.packets.append(packet)
        else:
            table.packets = None
    table.shown.sort(key=table.stamps.__getitem__)
    if not _is_in_order(table):
        raise IrregularVideoError
    return table


def _is_in_order(table: PacketTable) -> bool:
    """Returns whether the timestamps differ from the order of decoding only as B-frames make them."""
    stamps, shown = table.stamps, table.shown
    if not shown or table.starts[:1] != [0] or stamps[shown[0]] < stamps[0]:
        return False
    if any(max(stamps[start:end]) >= stamps[end] for start, end in pairwise(table.starts)):
        return False
    return all(
        stamps[earlier] < stamps[later] and earlier - later <= _MAX_REORDERED_FRAMES
        for earlier, later in pairwise(shown)
    )


class _StartFinder:
    """Tells, of each keyframe in turn, whether a decoder that knows only the header can start there."""

    def __init__(self, decoder: av.VideoCodecContext) -> None:
        self._syntax = SYNTAXES.get(decoder.codec.canonical_name)
        self._header = decoder.extradata or b""
        self._replaced_types: set[int] = set()

    def can_start_at(self, keyframe: "av.Packet[Any]") -> bool:
        if keyframe.has_sidedata("new_extradata"):
            raise IrregularVideoError
        if self._syntax is None:
            return True
        units = list_parameter_sets(keyframe, self._syntax)
        self._replaced_types |= {self._syntax.read_type(unit) for unit in units if unit not in self._header}
        return self._replaced_types <= {self._syntax.read_type(unit) for unit in units}
