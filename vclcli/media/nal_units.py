"""Finds the NAL units in a packet of H.264 or HEVC."""

from typing import Any, NamedTuple

import av

_LENGTH_BYTES = 4  # MP4 and Matroska put the length of each NAL unit before it.
_START_CODE = b"\0\0\1"  # MPEG-TS and AVI put this there instead.
_MAX_HEAD_BYTES = 4096  # Parameter sets come before the picture, and are far shorter than this.


class Syntax(NamedTuple):
    """Where a codec's NAL units have their type, and what the types mean."""

    type_shift: int
    type_mask: int
    random_access_types: frozenset[int]
    parameter_set_types: frozenset[int]

    def read_type(self, unit: bytes | memoryview) -> int:
        """Returns the type of a unit that is not empty."""
        return unit[0] >> self.type_shift & self.type_mask


SYNTAXES = {
    "h264": Syntax(0, 0x1F, frozenset({5}), frozenset({7, 8})),  # Only an IDR frame cuts all references.
    "hevc": Syntax(1, 0x3F, frozenset({19, 20, 21}), frozenset({32, 33, 34})),  # These are IDR and CRA.
}


def split_by_lengths(packet: "av.Packet[Any]") -> list[memoryview]:
    """Returns a packet's NAL units, or none if their lengths do not add up, as in MPEG-TS."""
    data = memoryview(packet)
    units = []
    position = 0
    while position + _LENGTH_BYTES < len(data):
        start = position + _LENGTH_BYTES
        position = start + int.from_bytes(data[position:start], "big")
        if position > start:
            units.append(data[start:position])
    return units if position == len(data) else []


def list_parameter_sets(packet: "av.Packet[Any]", syntax: Syntax) -> list[bytes]:
    """Returns the parameter sets that a packet carries, whether its units have lengths or start codes."""
    units: list[memoryview] | list[bytes] = split_by_lengths(packet)
    if not units:
        head = bytes(memoryview(packet)[:_MAX_HEAD_BYTES])
        units = [unit.rstrip(b"\0") for unit in head.split(_START_CODE)[1:]]
    return [bytes(unit) for unit in units if unit and syntax.read_type(unit) in syntax.parameter_set_types]
