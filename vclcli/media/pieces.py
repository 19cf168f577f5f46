"""Cuts an H.264 or HEVC stream into pieces that decode on their own."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from vclcli.media.nal_units import SYNTAXES, split_by_lengths

_MIN_PIECE_FRAMES = 60  # Each piece has to repay setting up a decoder and a scaler.
_MAX_PIECE_BYTES = 128 * 2**20  # A piece's packets and pictures are in memory all at once.


class FrameTime(NamedTuple):
    """A frame's presentation timestamp and its duration, in units of the stream's time base."""

    pts: int
    duration: int


@dataclass
class Piece:
    """A run of packets from which a new decoder gives the same frames as one that reads the whole stream.

    Attributes:
        packets: The packets in the order of decoding. With an open GOP, the last frames of a piece refer to
            the first frame of the next piece, so the packets of those frames are in both.
        times: The frames that belong to this piece, in display order.
        is_last: Whether the stream ends with it.
    """

    packets: "list[av.Packet[Any]]" = field(default_factory=list)
    times: list[FrameTime] = field(default_factory=list)
    is_last: bool = False

    def count_longest_gop(self) -> int:
        """Returns the largest number of packets from one keyframe to the next, or to the end."""
        keyframes = [index for index, packet in enumerate(self.packets) if packet.is_keyframe]
        return max(later - earlier for earlier, later in pairwise([0, *keyframes, len(self.packets)]))


def cut_into_pieces(container: InputContainer, stream: av.VideoStream, picture_bytes: int) -> Iterator[Piece]:
    """Yields a stream's pieces. It stops short of the last one at anything that is out of the ordinary.

    Args:
        container: An open file that has not been read yet.
        stream: Its video stream, in a codec of `SYNTAXES`.
        picture_bytes: The memory that each frame will take once it is decoded and scaled.
    """
    latest: list[int] = []
    for piece in _group_packets(container, stream, picture_bytes):
        piece.times.sort()
        stamps = [*latest, *(time.pts for time in piece.times)]
        if any(later <= earlier for earlier, later in pairwise(stamps)):
            return
        latest = stamps[-1:]
        yield piece


def _group_packets(container: InputContainer, stream: av.VideoStream, picture_bytes: int) -> Iterator[Piece]:
    syntax = SYNTAXES[stream.codec_context.codec.canonical_name]
    parameter_set_types: set[int] = set()  # It holds those that came in packets, and not in the header.
    piece, num_bytes = Piece(), 0
    previous = None  # The piece before stays open for frames that are shown before this one's first.
    start = num_shared = 0
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            if not packet.size:
                continue
            types = set(map(syntax.read_type, split_by_lengths(packet)))
            if not types or packet.pts is None or packet.is_corrupt or packet.has_sidedata("new_extradata"):
                return
            if previous and packet.pts >= start:
                yield previous
                previous = None
            parameter_set_types |= types & syntax.parameter_set_types
            # A new decoder knows only the header, so a piece must start by repeating any other parameters.
            can_start = types & syntax.random_access_types and parameter_set_types <= types
            if can_start and len(piece.times) >= _MIN_PIECE_FRAMES:
                previous, piece = piece, Piece()
                start, num_shared, num_bytes = packet.pts, 0, 0
            piece.packets.append(packet)
            owner = piece
            if previous and packet.pts < start:
                owner = previous
                previous.packets += piece.packets[num_shared:]
                num_shared = len(piece.packets)
            if not packet.is_discard:  # An edit list hides such a frame.
                owner.times.append(FrameTime(packet.pts, packet.duration or 0))
            num_bytes += packet.size + picture_bytes
            if num_bytes > _MAX_PIECE_BYTES:
                return
        if previous:
            yield previous
        piece.is_last = True
        yield piece
