"""From the command to the end of its first step, with a manifest that lists the same videos many times."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from measure import footage, judge, scratch, speed_arguments, vcl


def seconds_to_first_step(data: Path, run: Path, device: str) -> float:
    log, began = run / "metrics.jsonl", time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        words = ("--steps=2", "--set=memory_gb=0", "--data", data, "--out", run, "--device", device)
        training = pool.submit(vcl, "pretrain", "quick", *words)
        while not (training.done() or (log.exists() and log.stat().st_size)):
            time.sleep(0.05)
        seconds = time.perf_counter() - began
        training.result()
    return seconds


def main() -> bool:
    parser = speed_arguments(__doc__)
    parser.add_argument("--entries", type=int, nargs="+", default=[1_000, 1_000_000], help="beside 100,000")
    options = parser.parse_args()
    with scratch() as folder:
        data, long, seconds = footage(options, folder), folder / "long", {}
        rows = pd.read_csv(data.folder / "manifest.csv", dtype=str).assign(split="train")
        long.mkdir()
        for name in ("store", "vcl-data.json"):
            (long / name).symlink_to(data.folder / name)
        for count in sorted({100_000, *options.entries}):
            listed = rows.iloc[np.arange(count) % len(rows)]
            listed = listed.assign(path=listed["path"] + np.arange(count).astype(str))
            listed.to_csv(long / "manifest.csv", index=False)
            seconds[count] = seconds_to_first_step(long, folder / f"run-{count}", options.device)
            print(f"{count:,} entries: {seconds[count]:.1f} s", flush=True)
    return judge("seconds with 100,000 entries", seconds[100_000], most=10)


if __name__ == "__main__":
    sys.exit(not main())
