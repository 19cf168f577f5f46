"""Measures the time from starting `vcl pretrain` to the end of its first step, as the manifest grows.

The large manifests list the same stored videos many times, under different paths.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from measure import (
    benchmark_folder,
    build_speed_parser,
    check_at_most,
    link_store,
    prepare_speed_data,
    run_vcl,
)

TARGET_ENTRIES = 100_000
POLL_SECONDS = 0.05


def measure_seconds_to_first_step(data: Path, run: Path, device: str) -> float:
    """Starts a run, and returns the seconds until it logs its first step."""
    log = run / "metrics.jsonl"
    flags = ("--steps=2", "--set=memory_gb=0", "--data", data, "--out", run, "--device", device)
    start = time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(run_vcl, "pretrain", "quick", *flags)
        while not training.done():
            if log.exists() and log.stat().st_size > 0:
                break
            time.sleep(POLL_SECONDS)
        seconds = time.perf_counter() - start
        training.result()
    return seconds


def write_repeated_manifest(rows: pd.DataFrame, count: int, path: Path) -> None:
    """Writes a manifest of `count` training videos, by cycling through `rows` and numbering their paths."""
    numbers = np.arange(count)
    repeated = rows.iloc[numbers % len(rows)]
    repeated.assign(path=repeated["path"] + numbers.astype(str), split="train").to_csv(path, index=False)


def main() -> bool:
    """Runs the benchmark, and returns whether it met its target."""
    parser = build_speed_parser(__doc__)
    parser.add_argument(
        "--entries",
        type=int,
        nargs="*",
        default=[1_000, 1_000_000],
        help=f"The manifest sizes to time besides {TARGET_ENTRIES:,}, which has the target.",
    )
    options = parser.parse_args()
    seconds = {}
    with benchmark_folder() as folder:
        data = prepare_speed_data(options, folder)
        rows = pd.read_csv(data.folder / "manifest.csv", dtype=str)
        large_set = folder / "large"
        link_store(data.folder, large_set)
        for count in sorted({TARGET_ENTRIES, *options.entries}):
            write_repeated_manifest(rows, count, large_set / "manifest.csv")
            seconds[count] = measure_seconds_to_first_step(large_set, folder / f"run-{count}", options.device)
            print(f"{count:,} entries: {seconds[count]:.1f} s", flush=True)
    return check_at_most(f"seconds with {TARGET_ENTRIES:,} entries", seconds[TARGET_ENTRIES], 10)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
