"""Measures `vcl pretrain quick` on a quiet machine, and beside one busy process for each core.

The peer is the same command with a fixed number of threads that spin as OpenMP's do by default. The rates are
read from the run's log, once its frames are in memory. Add `--set memory_gb=0` to stream them from disk.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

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

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "GOMP_SPINCOUNT", "OMP_WAIT_POLICY")
DEFAULT_SPIN_COUNT = 300_000
WARM_UP_STEPS = 30  # The first epoch of ucf10, which fills the cache, takes 29.
SETTLING_SECONDS = 2  # The scheduler and vcl get this long to notice the busy processes.
TIMED_SECONDS = 8
POLL_SECONDS = 0.25
ENDLESS_STEPS = 1_000_000


class Rates(NamedTuple):
    """The steps a second of one run, alone and beside the busy processes."""

    quiet: float
    busy: float


class RunLog:
    """Follows the log of a run that is in progress."""

    def __init__(self, run: Path, process: subprocess.Popen[bytes]) -> None:
        self._path = run / "metrics.jsonl"
        self._process = process

    def wait_for_row(self) -> dict[str, Any]:
        """Returns the next row that the run writes. If it fails, the benchmark exits with its message."""
        count = len(self._read_lines())
        while len(lines := self._read_lines()) == count:
            if self._process.poll() is not None:
                sys.exit(self._process.communicate()[1].decode())
            time.sleep(POLL_SECONDS)
        row: dict[str, Any] = json.loads(lines[count])
        return row

    def measure_steps_per_second(self) -> float:
        """Returns the rate between the next row and the first that comes `TIMED_SECONDS` or more later."""
        first = self.wait_for_row()
        time.sleep(TIMED_SECONDS)
        last = self.wait_for_row()
        return float((last["step"] - first["step"]) / (last["seconds"] - first["seconds"]))

    def _read_lines(self) -> list[str]:
        return self._path.read_text().split("\n")[:-1] if self._path.exists() else []


@contextmanager
def running(*arguments: str, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Runs Python with these arguments during the block."""
    with subprocess.Popen([sys.executable, *arguments], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def measure_rates(flags: list[str], run: Path, variables: dict[str, str]) -> Rates:
    """Starts a run with these environment variables, and times it alone and then beside busy processes."""
    environment = {name: value for name, value in os.environ.items() if name not in THREAD_VARIABLES}
    command = ["-m", "vclcli", "pretrain", "quick", f"--steps={ENDLESS_STEPS}", f"--out={run}", *flags]
    with ExitStack() as stack:
        process = stack.enter_context(running(*command, env=environment | variables, stderr=subprocess.PIPE))
        log = RunLog(run, process)
        while log.wait_for_row()["step"] < WARM_UP_STEPS:
            pass
        quiet = log.measure_steps_per_second()
        for _ in range(available_cpu_count()):
            stack.enter_context(running("-c", "while True: pass"))
        time.sleep(SETTLING_SECONDS)
        return Rates(quiet, log.measure_steps_per_second())


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_speed_parser(__doc__)
    add_set_argument(parser)
    parser.add_argument("--rounds", type=int, default=5, help="The number of runs of vcl, and of its peer.")
    options = parser.parse_args()
    variables = {
        "vcl": {},
        "spinning": {
            "OMP_NUM_THREADS": str(torch.get_num_threads()),
            "GOMP_SPINCOUNT": str(DEFAULT_SPIN_COUNT),
        },
    }
    rates: dict[str, list[Rates]] = {name: [] for name in variables}
    with benchmark_folder() as folder:
        data = prepare_speed_data(options, folder)
        flags = [f"--data={data.folder}", f"--device={options.device}", *to_set_flags(options.set)]
        for number in range(options.rounds):
            for name in sorted(variables, reverse=number % 2 == 0):
                result = measure_rates(flags, folder / f"{name}-{number}", variables[name])
                print(f"steps a second: {name} {result.quiet:.1f} quiet, {result.busy:.1f} busy", flush=True)
                rates[name].append(result)

    kept = {name: median(100 * each.busy / each.quiet for each in runs) for name, runs in rates.items()}
    pairs = zip(rates["vcl"], rates["spinning"], strict=True)
    quiet_percentage = median(100 * ours.quiet / peer.quiet for ours, peer in pairs)
    print(f"Spinning threads keep {kept['spinning']:.0f}% of their quiet rate on a busy machine.")
    met = [
        check_at_least("per cent of the quiet rate, on a busy machine", kept["vcl"], 42),
        check_at_least("per cent of spinning threads' rate, on a quiet machine", quiet_percentage, 95),
    ]
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
