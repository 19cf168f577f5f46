"""Makes 1080p files like those of phones and of video sites, from the street scene MOT17-09.

That scene was filmed from a tripod and heavily compressed, so camera motion and sensor noise are added.
"""

from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.filter import Graph

FRAME_RATE = 30
CLIP_SECONDS = 4
AUDIO_RATE = 48_000
HAND_HELD_FILTERS = [
    ("scale", "2304:1296:flags=lanczos"),
    ("unsharp", "5:5:1.0"),
    ("rotate", "0.01*sin(n/11)"),
    ("crop", "1920:1080:192+150*sin(n/37)+6*sin(n/2.3):108+60*sin(n/23)+5*sin(n/3.1):exact=1"),
    ("noise", "c0s=6:c1s=3:c2s=3:allf=t"),
]
BT709 = {"colorspace": "bt709", "color_primaries": "bt709", "color_trc": "bt709"}
HLG = {"colorspace": "bt2020nc", "color_primaries": "bt2020", "color_trc": "arib-std-b67"}


class Encoding(NamedTuple):
    """How a kind of file is encoded. All kinds have B-frames and stereo AAC."""

    encoder: str
    megabits_per_second: int
    keyframe_interval: int
    pixel_format: str
    colour_tags: dict[str, str]


ENCODINGS = {
    "h264-camera": Encoding("libx264", 16, 30, "yuv420p", BT709),
    "h264-download": Encoding("libx264", 4, 120, "yuv420p", BT709),
    "hevc-phone": Encoding("libx265", 8, 60, "yuv420p", BT709),
    "hevc-hdr-phone": Encoding("libx265", 9, 60, "yuv420p10le", HLG),
}


def write_clip(path: Path, scene: Path, encoding: Encoding) -> None:
    """Encodes the first `CLIP_SECONDS` of a 1080p scene, as if it were filmed by hand."""
    options = {"preset": "veryfast", "g": str(encoding.keyframe_interval), **encoding.colour_tags}
    if encoding.encoder == "libx265":
        options["x265-params"] = "log-level=error"
    with av.open(path, "w") as out, closing(_film_by_hand(scene)) as frames:
        video = out.add_stream(encoding.encoder, FRAME_RATE, options, width=1920, height=1080)
        video.pix_fmt, video.bit_rate = encoding.pixel_format, encoding.megabits_per_second * 10**6
        video.thread_type = "FRAME"  # Otherwise x264 would cut each frame into a slice for each core.
        audio = out.add_stream("aac", AUDIO_RATE, layout="stereo")
        for number, frame in enumerate(islice(frames, CLIP_SECONDS * FRAME_RATE)):
            frame.pts, frame.time_base = number, Fraction(1, FRAME_RATE)
            frame.pict_type = av.video.frame.PictureType.NONE
            out.mux(video.encode(frame))
        out.mux(video.encode(None))
        noise = np.random.default_rng(0).normal(0, 0.05, (2, CLIP_SECONDS * AUDIO_RATE)).astype(np.float32)
        sound = av.AudioFrame.from_ndarray(noise, "fltp", "stereo")
        sound.sample_rate, sound.pts = AUDIO_RATE, 0
        out.mux([*audio.encode(sound), *audio.encode(None)])


def loop_clip(path: Path, clip: Path, repeats: int) -> None:
    """Writes a clip of `write_clip` several times in a row, without encoding it again."""
    with av.open(path, "w") as out:
        for repeat in range(repeats):
            with av.open(clip) as source:
                if not repeat:
                    streams = [out.add_stream_from_template(stream) for stream in source.streams]
                for packet in source.demux():
                    # The audio's priming packet would overlap the end of the repeat before it.
                    if packet.size and packet.pts >= 0:
                        shift = round(repeat * CLIP_SECONDS / packet.time_base)
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = streams[packet.stream.index]
                        out.mux(packet)


def _film_by_hand(scene: Path) -> Iterator[av.VideoFrame]:
    with av.open(scene) as container:
        graph = Graph()
        source = graph.add_buffer(template=container.streams.video[0])
        filters = [graph.add(name, arguments) for name, arguments in HAND_HELD_FILTERS]
        graph.link_nodes(source, *filters, graph.add("buffersink")).configure()
        for frame in container.decode(video=0):
            graph.vpush(frame)
            yield graph.vpull()
