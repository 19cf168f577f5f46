"""Where long footage is cut into samples."""

import math
from collections.abc import Sequence
from itertools import pairwise

LONG_SECONDS = 30.0
USUAL_SEGMENT = 10.0
MIN_SEGMENT = 0.5


def cut_times(start: float, end: float, segment: float | None, shots: Sequence[float] = ()) -> list[float]:
    """The times inside (start, end) at which one sample ends and the next begins.

    Every shot change cuts, unless it leaves less than `MIN_SEGMENT`. What lies between is cut every
    `segment` seconds, and a rest of under half a segment joins the one before. With `segment` None only
    long stretches are cut; with 0, none is.
    """
    bounds = [start]
    for time in shots:
        if bounds[-1] + MIN_SEGMENT <= time <= end - MIN_SEGMENT:
            bounds.append(time)
    cuts = []
    for first, last in pairwise([*bounds, end]):
        length = segment if segment is not None else USUAL_SEGMENT * (last - first > LONG_SECONDS)
        pieces = max(1, math.floor((last - first) / length + 0.5)) if length else 1
        cuts += [round(first + piece * length, 3) for piece in range(pieces)]
    return cuts[1:]
