"""Holds what the benchmarks share: their arguments, running and timing `vcl`, and checking targets."""

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import psutil
from PIL import Image

from vclcli.data.store.prepared import PreparedData
from vclcli.media.write import write_mp4
from vclcli.support.machine import available_cpu_count
from vclcli.tasks.demo.moving_shapes import FRAME_RATE, MOTIONS, draw_moving_shapes

VIDEOS_PER_MOTION = 16
UCF10_FRAME_SIZE = (160, 120)
VIDEO_REPEATS = 3  # A generated video lasts two seconds, so it is repeated to reach ucf10's length.
MEMORY_POLL_SECONDS = 0.2
# This matches the lines of `check_at_least`, `check_at_most` and `report_figure`.
FIGURE_LINE = re.compile(
    r"(?P<verdict>met|MISSED|figure) +(?P<name>.+): (?P<value>\S+)( \((?P<target>.+)\))?"
)


class Measurement(NamedTuple):
    """The outcome of one `vcl` command.

    Attributes:
        result: The first line that the command printed with `--json`.
        seconds: The wall-clock time, start-up included.
        megabytes: The peak resident memory of the command and its child processes together.
    """

    result: dict[str, Any]
    seconds: float
    megabytes: float


def build_parser(description: str | None) -> argparse.ArgumentParser:
    """Builds the argument parser of a benchmark that needs real data."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="The folder of test data, which holds ucf10/ and the others.")
    return parser


def build_speed_parser(
    description: str | None, default_device: str | None = "cpu"
) -> argparse.ArgumentParser:
    """Builds the argument parser of a speed benchmark, which can also run on generated videos.

    Without a default device, the benchmark is for a CPU alone, and has no flag `--device`.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data", type=Path, nargs="?", help="The folder that holds ucf10/. Without it, videos are generated."
    )
    if default_device:
        parser.add_argument("--device", default=default_device, help="The device to measure, such as cuda:1.")
    parser.add_argument("--work", type=Path, help="Keep the prepared set in this folder, and reuse it.")
    return parser


def add_set_argument(parser: argparse.ArgumentParser) -> None:
    """Adds the repeatable flag `--set KEY=VALUE`."""
    parser.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="Override a key of the recipe."
    )


def add_jobs_argument(parser: argparse.ArgumentParser) -> None:
    """Adds the flag `--jobs`, whose value is meant for `build_pinned_pool`."""
    parser.add_argument(
        "--jobs", type=int, default=1, help="The number of runs at once, each on its own cores (Linux only)."
    )


def to_set_flags(overrides: Iterable[str]) -> list[str]:
    """Returns the `--set` flags of `vcl` for overrides of the form `KEY=VALUE`."""
    return [f"--set={override}" for override in overrides]


def prepare_speed_data(options: argparse.Namespace, temporary: Path) -> PreparedData:
    """Prepares ucf10 or, if no data folder was given, generated videos of the same size and length."""
    folder = options.work or temporary
    if options.data:
        source = [options.data / "ucf10/videos", "--splits", options.data / "ucf10/splits"]
    else:
        _generate_videos(folder / "videos")
        source = [folder / "videos"]
    run_vcl("prepare", *source, "--out", folder / "data")
    return PreparedData.open(folder / "data")


def link_store(data: Path, folder: Path) -> None:
    """Makes `folder` a prepared set that shares the stored videos of `data`, and lacks only a manifest."""
    folder.mkdir()
    for name in ("store", "text.csv", "vcl-data.json"):
        (folder / name).symlink_to(data / name)


@contextmanager
def benchmark_folder() -> Iterator[Path]:
    """Prints the machine's cores and load, on which timings depend, and yields a temporary folder."""
    print(f"{available_cpu_count()} cores; load before the start: {psutil.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory(prefix="vcl-benchmark-") as folder:
        yield Path(folder)


def use_workspace(folder: Path) -> None:
    """Makes vcl keep its runs, caches and indexes in this folder, here and in the commands it starts."""
    os.environ["VCL_HOME"] = str(folder)


def build_pinned_pool(jobs: int) -> ThreadPoolExecutor:
    """Builds a pool whose threads are pinned to equal sets of cores. The commands they start inherit that."""
    if jobs == 1:
        return ThreadPoolExecutor(1)
    cores = sorted(os.sched_getaffinity(0))
    cores_per_job = available_cpu_count() // jobs
    core_sets = [cores[job * cores_per_job : (job + 1) * cores_per_job] for job in range(jobs)]
    return ThreadPoolExecutor(jobs, initializer=lambda: os.sched_setaffinity(0, core_sets.pop()))


def run_vcl(*arguments: object) -> Measurement:
    """Runs and measures `vcl` in a process of its own. If it fails, the benchmark exits with its message."""
    start = time.perf_counter()
    peak_bytes = 0
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        command = [sys.executable, "-m", "vclcli", *map(str, arguments), "--json"]
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr)
        while process.returncode is None:
            with suppress(psutil.NoSuchProcess):
                peak_bytes = max(peak_bytes, _measure_resident_bytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(MEMORY_POLL_SECONDS)
        seconds = time.perf_counter() - start
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode != 0:
            sys.exit(stderr.read().decode())
        return Measurement(json.loads(stdout.readline()), seconds, peak_bytes / 1e6)


def check_at_least(name: str, value: float, target: float) -> bool:
    """Prints a figure beside the lowest value that it may have, and returns whether it meets that target."""
    return _report(name, value, f"at least {target:g}", met=bool(value >= target))


def check_at_most(name: str, value: float, target: float) -> bool:
    """Prints a figure beside the highest value that it may have, and returns whether it meets that target."""
    return _report(name, value, f"at most {target:g}", met=bool(value <= target))


def report_figure(name: str, value: float) -> None:
    """Prints a figure that has no target, in the form of those that have one."""
    print(f"{'figure':6}  {name}: {value:,.{0 if value >= 100 else 2}f}", flush=True)


def import_lightly_losses() -> ModuleType:
    """Imports `lightly.loss` without the version check, which would contact lightly's server."""
    os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"
    return importlib.import_module("lightly.loss")


def _generate_videos(folder: Path) -> None:
    for number, motion in enumerate(list(MOTIONS) * VIDEOS_PER_MOTION):
        path = folder / f"{number}.mp4"
        if not path.exists():
            frames = draw_moving_shapes(motion, np.random.default_rng(number))
            resized = [np.asarray(Image.fromarray(frame).resize(UCF10_FRAME_SIZE)) for frame in frames]
            write_mp4(path, resized * VIDEO_REPEATS, FRAME_RATE)


def _measure_resident_bytes(pid: int) -> int:
    parent = psutil.Process(pid)
    processes = [parent, *parent.children(recursive=True)]
    return sum(process.memory_info().rss for process in processes)


def _report(name: str, value: float, target: str, *, met: bool) -> bool:
    verdict = "met" if met else "MISSED"
    print(f"{verdict:6}  {name}: {value:.2f} ({target})", flush=True)
    return met
