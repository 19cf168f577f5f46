"""Measures `vcl prepare`: its time against ffmpeg's, a second run against the first, and how it scales.

Scaling is the growth of time and memory with ten times the files, and with ten times the length of one video.
The script needs ffmpeg. With `--against`, it instead compares the CPU time with that of another checkout.
"""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import av
import numpy as np
from measure import Measurement, benchmark_folder, build_parser, check_at_most, run_vcl

from vclcli.media.colour_tags import UNSPECIFIED, Matrix
from vclcli.media.encoder import ENCODER_OPTIONS
from vclcli.support.machine import available_cpu_count
from vclcli.tasks.demo.moving_shapes import MOTIONS, draw_moving_shapes

ROUNDS = 7
FILE_COUNTS = (100, 1000)
VIDEO_MINUTES = (6, 60)
UCF10_SUBSET = 100
HD_FRAMES = 200
HD_SIZES = ((1280, 720), (1920, 1080))
MAX_CPU_RATIO = 1.02  # Two runs of one checkout differ by about this much.
FFMPEG = ["ffmpeg", "-nostdin", "-loglevel", "error", "-y"]
SCALE_FILTER = "scale=-2:128:flags=bicubic+accurate_rnd"


def measure_ffmpeg_seconds(sources: list[Path], folder: Path) -> float:
    """Times ffmpeg on vcl's own scaling and encoding, with one single-threaded command on each core."""
    scaling = ["-vf", SCALE_FILTER, "-pix_fmt", "yuv420p", "-filter_threads", "1"]
    encoding = ["-an", "-fps_mode", "passthrough", "-c:v", "libx264"]
    for key, value in ENCODER_OPTIONS.items():
        encoding += [f"-{key}", value]
    encoding += ["-threads", "1"]

    def transcode(source: Path) -> None:
        out = folder / f"{source.stem}.h264"
        subprocess.run([*FFMPEG, "-threads", "1", "-i", source, *scaling, *encoding, out], check=True)

    start = time.perf_counter()
    with ThreadPoolExecutor(available_cpu_count()) as pool:
        list(pool.map(transcode, sources))
    return time.perf_counter() - start


def check_against_ffmpeg(videos: Path, folder: Path) -> bool:
    """Checks the median time of `vcl prepare` against that of ffmpeg. The two take turns."""
    sources = sorted(videos.rglob("*.avi"))
    vcl_times = []
    ffmpeg_times = []
    for number in range(ROUNDS):
        vcl_times.append(run_vcl("prepare", videos, "--out", folder / f"original-{number}").seconds)
        ffmpeg_times.append(measure_ffmpeg_seconds(sources, folder))
    vcl_seconds = median(vcl_times)
    ffmpeg_seconds = median(ffmpeg_times)
    print(f"{len(sources)} videos: vcl {vcl_seconds:.2f} s, ffmpeg {ffmpeg_seconds:.2f} s")
    return check_at_most("times ffmpeg's time", vcl_seconds / ffmpeg_seconds, 1)


def check_second_run(ucf: Path, folder: Path) -> bool:
    """Checks that preparing an unchanged set again takes a small fraction of the first time."""
    command = ("prepare", ucf / "videos", "--splits", ucf / "splits", "--out", folder / "ucf10")
    first = run_vcl(*command)
    second = run_vcl(*command)
    print(f"{first.result['videos']} videos: first run {first.seconds:.1f} s, second {second.seconds:.2f} s")
    return check_at_most("second run, in per cent of the first", 100 * second.seconds / first.seconds, 5)


def check_scaling(quantity: str, small: Measurement, large: Measurement) -> bool:
    """Checks that ten times the input takes about ten times as long, and about the same memory."""
    print(
        f"10 times the {quantity}: {small.seconds:.1f} to {large.seconds:.1f} s, "
        f"{small.megabytes:.0f} to {large.megabytes:.0f} MB"
    )
    met = [
        check_at_most("times the time", large.seconds / small.seconds, 11),
        check_at_most("times the memory", large.megabytes / small.megabytes, 1.1),
    ]
    return all(met)


def measure_many_files(video: Path, count: int, folder: Path) -> Measurement:
    """Prepares `count` copies of a video."""
    copies = folder / f"{count}-files"
    copies.mkdir()
    for number in range(count):
        shutil.copy(video, copies / f"{number}{video.suffix}")
    return run_vcl("prepare", copies, "--out", folder / f"{count}-files-data")


def measure_long_video(video: Path, minutes: int, folder: Path) -> Measurement:
    """Prepares one file in which a video is looped for this many minutes."""
    looped = folder / f"{minutes}-minutes.mp4"
    looping = ["-stream_loop", "-1", "-i", video, "-t", str(60 * minutes), "-an", "-c", "copy"]
    subprocess.run([*FFMPEG, *looping, looped], check=True)
    return run_vcl("prepare", looped, "--out", folder / f"{minutes}-minutes-data")


def write_hd_video(path: Path, size: tuple[int, int], matrix: int) -> Path:
    """Writes moving shapes as H.264 with this matrix tag. They decode quickly, so other costs stand out."""
    frames = list(draw_moving_shapes(next(iter(MOTIONS)), np.random.default_rng(0)))
    with av.open(path, "w") as out:
        stream = out.add_stream("libx264", 25, {"preset": "veryfast"}, width=size[0], height=size[1])
        stream.codec_context.colorspace = matrix
        for number in range(HD_FRAMES):
            out.mux(stream.encode(av.VideoFrame.from_ndarray(frames[number % len(frames)], format="rgb24")))
        out.mux(stream.encode(None))
    return path


def measure_cpu_seconds(checkout: Path, source: Path, out: Path) -> float:
    """Returns the CPU time that a checkout's `vcl prepare` takes, with its decoder processes."""
    shutil.rmtree(out, ignore_errors=True)
    before = os.times()
    command = [sys.executable, "-P", "-m", "vclcli", "prepare", source, "--out", out]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(checkout)}, check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def check_against_checkout(other: Path, ucf: Path, folder: Path) -> bool:
    """Checks the median CPU time of ordinary videos against that of another checkout. The two take turns."""
    (folder / "ucf10").mkdir()
    for video in sorted(ucf.rglob("*.mp4"))[:UCF10_SUBSET]:
        shutil.copy(video, folder / "ucf10")
    sources = [folder / "ucf10"]
    for size in HD_SIZES:
        for name, matrix in (("tagged", Matrix.BT709), ("untagged", UNSPECIFIED)):
            sources.append(write_hd_video(folder / f"{size[1]}p-{name}.mp4", size, matrix))
    checkouts = (Path(__file__).resolve().parents[1], other.resolve())
    met = []
    for source in sources:
        rounds = [
            [measure_cpu_seconds(each, source, folder / "data") for each in checkouts] for _ in range(ROUNDS)
        ]
        ours, theirs = map(median, zip(*rounds, strict=True))
        print(f"{source.name}: {ours:.2f} s of CPU time, and the other checkout {theirs:.2f} s")
        met.append(check_at_most("times the other's CPU time", ours / theirs, MAX_CPU_RATIO))
    return all(met)


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_parser(__doc__)
    parser.add_argument("--against", type=Path, help="The folder of another checkout of vcl.")
    options = parser.parse_args()
    data = options.data
    video = min((data / "ucf10/videos").rglob("*.mp4"))
    with benchmark_folder() as folder:
        if options.against:
            return check_against_checkout(options.against, data / "ucf10/videos", folder)
        met = [check_against_ffmpeg(data / "ucf-original", folder), check_second_run(data / "ucf10", folder)]
        few, many = [measure_many_files(video, count, folder) for count in FILE_COUNTS]
        met.append(check_scaling("files", few, many))
        short, long = [measure_long_video(video, minutes, folder) for minutes in VIDEO_MINUTES]
        met.append(check_scaling("length", short, long))
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
