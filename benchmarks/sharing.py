"""Measures `vcl pretrain quick` on a quiet machine, and beside one busy process for each core.

The peer is the same command with a fixed number of threads that spin as OpenMP's do by default. The two runs
take short turns, since a machine's speed drifts. Add `--set memory_gb=0` to stream them from disk.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any

import torch
from measure import (
    add_set_argument,
    benchmark_folder,
    build_speed_parser,
    check_at_least,
    prepare_speed_data,
    to_set_flags,
)

from vclcli.support.machine import available_cpu_count
from vclcli.training.metrics import MetricsRow, read_metrics

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "GOMP_SPINCOUNT", "OMP_WAIT_POLICY")
DEFAULT_SPIN_COUNT = 300_000
WARM_UP_STEPS = 30  # The first epoch of ucf10, which fills the cache, takes 29.
SETTLING_SECONDS = 2  # The scheduler and vcl get this long to notice the busy processes.
TIMED_SECONDS = 3
POLL_SECONDS = 0.25
ENDLESS_STEPS = 1_000_000


class Run:
    """A run that is in progress, and is suspended between its turns."""

    def __init__(self, run: Path, process: subprocess.Popen[bytes]) -> None:
        self._folder = run
        self._process = process

    def wait_for_row(self) -> MetricsRow:
        """Returns the next row that the run writes. If it fails, the benchmark exits with its message."""
        count = len(read_metrics(self._folder))
        while len(rows := read_metrics(self._folder)) == count:
            if self._process.poll() is not None:
                sys.exit(self._process.communicate()[1].decode())
            time.sleep(POLL_SECONDS)
        return rows[count]

    def warm_up(self) -> None:
        """Waits for the end of the first steps, and suspends the run."""
        while self.wait_for_row()["step"] < WARM_UP_STEPS:
            pass
        self._signal_all(signal.SIGSTOP)

    def take_turn(self) -> float:
        """Lets the run train for a while, and returns its steps a second, according to its log."""
        self._signal_all(signal.SIGCONT)
        time.sleep(SETTLING_SECONDS)
        first = self.wait_for_row()
        time.sleep(TIMED_SECONDS)
        last = self.wait_for_row()
        self._signal_all(signal.SIGSTOP)
        return float((last["step"] - first["step"]) / (last["seconds"] - first["seconds"]))

    def _signal_all(self, number: int) -> None:
        os.killpg(self._process.pid, number)


@contextmanager
def running(*arguments: str, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Runs Python with these arguments during the block, as a process group."""
    with subprocess.Popen([sys.executable, *arguments], process_group=0, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def training(flags: list[str], folder: Path, variables: dict[str, str]) -> Iterator[Run]:
    """Starts a run with these environment variables, and yields it once it has warmed up."""
    environment = {name: value for name, value in os.environ.items() if name not in THREAD_VARIABLES}
    command = ["-m", "vclcli", "pretrain", "quick", f"--steps={ENDLESS_STEPS}", f"--out={folder}", *flags]
    with running(*command, env=environment | variables, stderr=subprocess.PIPE) as process:
        run = Run(folder, process)
        run.warm_up()
        yield run


def measure_round(runs: dict[str, Run], order: list[str]) -> tuple[dict[str, float], dict[str, float]]:
    """Returns the steps a second of each run on the quiet machine, and then beside the busy processes."""
    quiet = {name: runs[name].take_turn() for name in order}
    with ExitStack() as stack:
        for _ in range(available_cpu_count()):
            stack.enter_context(running("-c", "while True: pass"))
        busy = {name: runs[name].take_turn() for name in order}
    figures = [f"{name} {quiet[name]:.1f} quiet, {busy[name]:.1f} busy" for name in runs]
    print(f"steps a second: {'; '.join(figures)}", flush=True)
    return quiet, busy


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_speed_parser(__doc__, default_device=None)
    add_set_argument(parser)
    parser.add_argument("--rounds", type=int, default=12, help="The number of turns of each kind.")
    options = parser.parse_args()
    variables = {
        "vcl": {},
        "spinning": {
            "OMP_NUM_THREADS": str(torch.get_num_threads()),
            "GOMP_SPINCOUNT": str(DEFAULT_SPIN_COUNT),
        },
    }
    with benchmark_folder() as folder, ExitStack() as stack:
        data = prepare_speed_data(options, folder)
        flags = [f"--data={data.folder}", "--device=cpu", *to_set_flags(options.set)]
        runs = {
            name: stack.enter_context(training(flags, folder / name, variables[name])) for name in variables
        }
        rounds = [measure_round(runs, sorted(runs, reverse=n % 2 == 0)) for n in range(options.rounds)]

    kept = {name: median(100 * busy[name] / quiet[name] for quiet, busy in rounds) for name in runs}
    quiet_percentage = median(100 * quiet["vcl"] / quiet["spinning"] for quiet, _ in rounds)
    print(f"Spinning threads keep {kept['spinning']:.0f}% of their quiet rate on a busy machine.")
    met = [
        check_at_least("per cent of the quiet rate, on a busy machine", kept["vcl"], 42),
        check_at_least("per cent of spinning threads' rate, on a quiet machine", quiet_percentage, 95),
    ]
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
