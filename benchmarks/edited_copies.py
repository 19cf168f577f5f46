"""Writes edited copies of videos for `duplicates.py`, with FFmpeg's filters and random parameters."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

CROP = 0.7
SPEEDS = (0.8, 1.25)
EDITS_PER_COMBINATION = 3


class Source(NamedTuple):
    """The length of a video in seconds, and its frames per second."""

    seconds: float
    rate: Fraction


class Edit(NamedTuple):
    """FFmpeg's filters for an edit, and how the edit maps time: `original = start + speed * copy`."""

    filters: list[str]
    start: float = 0.0
    speed: float = 1.0


def _trim(source: Source, rng: np.random.Generator) -> Edit:
    seconds = min(rng.uniform(0.6, 0.8) * source.seconds, rng.uniform(10, 20))
    start = rng.uniform(0, source.seconds - seconds)
    return Edit([f"trim=start={start:.3f}:duration={seconds:.3f}", "setpts=PTS-STARTPTS"], start=start)


def _change_speed(source: Source, rng: np.random.Generator) -> Edit:
    """Half of the copies have one of the extreme speeds. Frames are dropped or repeated to keep the rate."""
    speed = rng.choice(SPEEDS) if rng.random() < 0.5 else rng.uniform(*SPEEDS)
    return Edit(["settb=1/90000", f"setpts=PTS/{speed}", f"fps={source.rate}"], speed=speed)


def _crop(_: Source, rng: np.random.Generator) -> Edit:
    """A third of the offsets put the crop against an edge."""
    x, y = rng.uniform(-0.25, 1.25, 2).clip(0, 1) * (1 - CROP)
    filters = [f"crop=iw*{CROP}:ih*{CROP}:iw*{x}:ih*{y}"]
    return Edit([*filters, f"scale=iw/{CROP}:ih/{CROP}"] if rng.random() < 0.5 else filters)


def _add_logo(_: Source, rng: np.random.Generator) -> Edit:
    """The logo is a box with a mark in it, near a corner, with sides of 12% to 25% of the frame's."""
    width, height = rng.uniform(0.12, 0.25, 2)
    x, y = (rng.choice([0.03, 0.97 - side]) for side in (width, height))
    colour, ink = rng.permutation(["white", "red", "yellow", "blue", "black"])[:2]
    box = f"drawbox=iw*{x}:ih*{y}:iw*{width}:ih*{height}:{colour}@{rng.choice([0.6, 1])}:fill"
    mark = f"drawbox=iw*{x + width / 4}:ih*{y + height / 4}:iw*{width / 2}:ih*{height / 2}:{ink}:2"
    return Edit([box, mark])


def _add_bars(_: Source, rng: np.random.Generator) -> Edit:
    growth = rng.uniform(1.15, 1.8)
    size = f"ceil(iw/2)*2:ih*{growth}" if rng.random() < 0.5 else f"iw*{growth}:ceil(ih/2)*2"
    filters = [f"pad={size}:-1:-1"]
    return Edit([*filters, f"scale=iw/{growth}:ih/{growth}"] if rng.random() < 0.5 else filters)


def _resize(_: Source, rng: np.random.Generator) -> Edit:
    return Edit([f"scale=iw*{rng.uniform(0.5, 0.8)}:ih*{rng.uniform(0.5, 0.8)}"])


# A combination applies its edits in this order.
EDITS: dict[str, Callable[[Source, np.random.Generator], Edit]] = {
    "trimmed": _trim,
    "speed": _change_speed,
    "cropped": _crop,
    "mirrored": lambda *_: Edit(["hflip"]),
    "grey": lambda *_: Edit(["hue=s=0"]),
    "letterboxed": _add_bars,
    "logo": _add_logo,
    "resized": _resize,
}
KINDS = ["re-encoded", *EDITS, "combined"]


def write_copy(original: Path, copy: Path, kind: str, rng: np.random.Generator) -> Edit:
    """Writes a copy of one of the `KINDS` as H.264, and returns what was done to it."""
    names = [kind]
    if kind == "combined":
        names = list(rng.choice(list(EDITS), EDITS_PER_COMBINATION, replace=False))
    with av.open(original) as container:
        source = Source(container.duration / av.time_base, container.streams.video[0].guessed_rate)
    edits = [make(source, rng) for name, make in EDITS.items() if name in names]
    filters = [each for edit in edits for each in edit.filters]
    quality = 32 if kind == "re-encoded" else int(rng.integers(20, 27))
    write_filtered(original, copy, filters, quality)
    return Edit(filters, sum(edit.start for edit in edits), float(np.prod([edit.speed for edit in edits])))


def write_filtered(original: Path, copy: Path, filters: Sequence[str], quality: int) -> None:
    """Passes a video through FFmpeg's filters, and encodes it with this constant rate factor."""
    with av.open(original) as container, av.open(copy, "w") as out:
        rate = container.streams.video[0].guessed_rate
        stream = out.add_stream("libx264", rate, {"preset": "veryfast", "crf": str(quality)})
        stream.codec_context.thread_count = 1
        even = ["scale=trunc(iw/2)*2:trunc(ih/2)*2", "format=yuv420p"]
        for number, frame in enumerate(_filter_frames(container, [*filters, *even])):
            if number == 0:
                stream.width, stream.height = frame.width, frame.height
            frame.pts, frame.time_base, frame.pict_type = number, 1 / rate, 0
            out.mux(stream.encode(frame))
        out.mux(stream.encode(None))


def _filter_frames(container: av.container.InputContainer, filters: Sequence[str]) -> Iterator[av.VideoFrame]:
    graph = av.filter.Graph()
    nodes = [graph.add(*each.split("=", 1)) for each in filters]
    source = graph.add_buffer(template=container.streams.video[0])
    graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()
    for frame in chain(container.decode(video=0), [None]):
        try:
            graph.push(frame)
            while True:
                yield graph.pull()
        except av.BlockingIOError:
            continue
        except av.EOFError:
            return
