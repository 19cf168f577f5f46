"""Measures `vcl cut` on an hour of video, beside a plain PyAV script that seeks and one that does not.

The hour is 16 generated seconds of 640x360 H.264 and AAC, whose packets are repeated.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import numpy as np
from measure import benchmark_folder, check_at_least, check_at_most, report_figure, run_vcl
from PIL import Image

from vclcli.media.excerpt import write_excerpt
from vclcli.media.write import AudioTrack, write_mp4

FPS = 25
SIZE = (640, 360)
SAMPLE_RATE = 48_000
LOOP_SECONDS = 16  # It is a whole number of AAC packets.
HOUR_SECONDS = 3600
START, END = 3540.0, 3546.0


def draw_frames() -> Iterator[np.ndarray]:
    """Yields a texture that drifts to the side."""
    coarse = np.random.default_rng(0).integers(256, size=(36, 64, 3), dtype=np.uint8)
    texture = np.asarray(Image.fromarray(coarse).resize(SIZE, Image.Resampling.BICUBIC))
    return (np.roll(texture, number, axis=1) for number in range(LOOP_SECONDS * FPS))


def write_hour(folder: Path) -> Path:
    """Writes the hour of video, and returns its path."""
    tone = (8000 * np.sin(np.arange(LOOP_SECONDS * SAMPLE_RATE) / 20)).astype(np.int16)[:, None]
    write_mp4(folder / "loop.mp4", draw_frames(), FPS, AudioTrack([tone], SAMPLE_RATE, 1))
    with av.open(folder / "hour.mp4", "w") as out:
        with av.open(folder / "loop.mp4") as loop:
            streams = [out.add_stream_from_template(stream) for stream in loop.streams]
        for offset in range(0, HOUR_SECONDS, LOOP_SECONDS):
            with av.open(folder / "loop.mp4") as loop:
                for packet in loop.demux():
                    if packet.pts is not None and packet.dts is not None and packet.pts >= 0:
                        ticks = round(offset / packet.time_base)
                        packet.pts, packet.dts = packet.pts + ticks, packet.dts + ticks
                        packet.stream = streams[packet.stream.index]
                        out.mux(packet)
    return folder / "hour.mp4"


def cut_plainly(source: Path, out: Path, *, seek: bool) -> None:
    """Trusts the file's timestamps, and encodes with vcl's preset and quality, on one thread."""
    with av.open(source) as container, av.open(out, "w") as clip:
        options = {"preset": "veryfast", "crf": "18"}
        video = clip.add_stream("libx264", FPS, options, width=SIZE[0], height=SIZE[1], thread_count=1)
        audio = clip.add_stream("aac", SAMPLE_RATE, {"aac_coder": "fast"})
        container.streams.video[0].thread_count = 1
        if seek:
            container.seek(round(START * av.time_base))
        for frame in container.decode():
            if frame.time >= END + 1:
                break
            if frame.pts is not None and frame.time_base and START <= frame.time < END:
                frame.pts -= round(START / frame.time_base)
                clip.mux((video if isinstance(frame, av.VideoFrame) else audio).encode(frame))
        clip.mux([*video.encode(None), *audio.encode(None)])


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    with benchmark_folder() as folder:
        hour, out = write_hour(folder), folder / "clip.mp4"
        cuts: dict[str, Callable[[], object]] = {
            "PyAV from the start": lambda: cut_plainly(hour, out, seek=False),
            "PyAV with a seek": lambda: cut_plainly(hour, out, seek=True),
            "vcl's first cut": lambda: write_excerpt(hour, START, END, out),
            "vcl's next cut": lambda: write_excerpt(hour, START, END, out),
        }
        seconds = {}
        for name, cut in cuts.items():
            began = time.process_time()
            cut()
            seconds[name] = time.process_time() - began
            report_figure(f"{name}, CPU seconds", seconds[name])
        command = run_vcl("cut", hour, "--at", f"{START}-{END}", "--out", folder / "clips")
        report_figure("The whole command, seconds", command.seconds)
        report_figure("The whole command, megabytes", command.megabytes)
    whole_read, seek, first, later = seconds.values()
    return all(
        [
            check_at_least("Speed of the first cut, against reading from the start", whole_read / first, 10),
            check_at_most("Time of the next cut, against a plain seek", later / seek, 1.5),
        ]
    )


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
