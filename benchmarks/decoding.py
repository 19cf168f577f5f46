"""Measures `vcl prepare` against its floor: FFmpeg only decoding the same files on the same cores.

The cases are 1080p H.264 and HEVC, each as a folder and as one long file, and the small clips of ucf10. The
time of vcl includes its start-up, and that of the floor does not. The floor is PyAV's FFmpeg, so both use the
same decoders. It is the fastest of the ways to use all cores: a process for each, or frame threads.
"""

import shutil
import subprocess
import sys
import time
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import av
from hd_footage import CLIP_SECONDS, ENCODINGS, loop_clip, write_clip
from measure import benchmark_folder, build_parser, check_at_most

from vclcli.support.machine import available_cpu_count

HD_TARGET = 1.15
SMALL_TARGET = 3
SECONDS_PER_CORE = 60  # Each 1080p case has this much video for each core.
FILES_PER_CORE = 3
CASES = [*(f"{name}-{layout}" for name in ENCODINGS for layout in ("folder", "file")), "ucf10"]


def decode(path: Path, threads: int) -> None:
    """Decodes a file's video and audio, and does nothing with the frames."""
    with av.open(path) as container:
        decoder = container.streams.video[0].codec_context
        decoder.thread_count, decoder.thread_type = threads, "AUTO"
        for _ in container.decode():
            pass


def measure_floor(pool: Executor, files: list[Path]) -> float:
    """Returns the seconds that decoding takes, in a pool that has a running process for each core."""
    cores = available_cpu_count()
    times = []
    # With one thread more than there are cores, which is FFmpeg's default, frame threads wait less.
    for threads in [1] if len(files) > 1 else [cores + 1, 2 * cores + 2]:
        start = time.perf_counter()
        list(pool.map(partial(decode, threads=threads), files, chunksize=1 + len(files) // (50 * cores)))
        times.append(time.perf_counter() - start)
    return min(times)


def measure_prepare(source: list[Path | str], out: Path) -> float:
    """Returns the seconds of a first `vcl prepare`. Watching its memory, as `run_vcl` does, would slow it."""
    shutil.rmtree(out, ignore_errors=True)
    start = time.perf_counter()
    command = [sys.executable, "-m", "vclcli", "prepare", *source, "--out", out]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def make_hd_files(case: str, data: Path, work: Path) -> list[Path]:
    """Writes the files of a 1080p case into a folder of its name, unless they are there, and returns them."""
    name, _, layout = case.rpartition("-")
    clip = work / f"{name}.mp4"
    if not clip.exists():
        write_clip(clip, data / "mot17/MOT17-09/video.mp4", ENCODINGS[name])
    cores = available_cpu_count()
    count = FILES_PER_CORE * cores if layout == "folder" else 1
    files = [work / case / f"{number}.mp4" for number in range(count)]
    (work / case).mkdir(exist_ok=True)
    for path in files:
        if not path.exists():
            loop_clip(path, clip, SECONDS_PER_CORE * cores // (CLIP_SECONDS * count))
    return files


def check_case(case: str, data: Path, work: Path, rounds: int) -> bool:
    """Checks the median ratio of vcl's time to the floor. The two take turns."""
    if case == "ucf10":
        files = sorted((data / "ucf10/videos").rglob("*.mp4"))
        source = [data / "ucf10/videos", "--splits", data / "ucf10/splits"]
    else:
        files = make_hd_files(case, data, work)
        source = [work / case]
    out = work / "data"
    floors, times = [], []
    with ProcessPoolExecutor(available_cpu_count()) as pool:
        list(pool.map(time.sleep, [0.2] * available_cpu_count()))  # This starts the processes.
        for _ in range(rounds):
            floors.append(measure_floor(pool, files))
            times.append(measure_prepare(source, out))
    megabytes = sum(entry.stat().st_size for entry in out.rglob("*.vcl")) / 1e6
    print(f"{case}: vcl {median(times):.1f} s, the floor {median(floors):.1f} s; store {megabytes:.1f} MB")
    ratio = median(seconds / floor for seconds, floor in zip(times, floors, strict=True))
    return check_at_most("times the floor", ratio, SMALL_TARGET if case == "ucf10" else HD_TARGET)


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_parser(__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="Run this case, and not all of them.")
    parser.add_argument("--rounds", type=int, default=3, help="The number of times to measure each case.")
    parser.add_argument("--work", type=Path, help="Keep the 1080p files in this folder, and reuse them.")
    options = parser.parse_args()
    with benchmark_folder() as folder:
        work = options.work or folder
        work.mkdir(parents=True, exist_ok=True)
        met = [check_case(case, options.data, work, options.rounds) for case in options.case or CASES]
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
