"""From the command to the end of its first step, with a manifest that lists the same videos many times."""

import sys

import numpy as np
import pandas as pd
from measure import footage, judge, scratch, speed_arguments, vcl


def main() -> bool:
    options = speed_arguments(__doc__).parse_args()
    with scratch() as folder:
        data, long, seconds = footage(options, folder), folder / "long", {}
        rows = pd.read_csv(data.folder / "manifest.csv", dtype=str).assign(split="train")
        long.mkdir()
        for name in ("store", "vcl-data.json"):
            (long / name).symlink_to(data.folder / name)
        for count in (1_000, 100_000, 1_000_000):
            listed = rows.iloc[np.arange(count) % len(rows)]
            listed.assign(path=listed["path"] + np.arange(count).astype(str)).to_csv(
                long / "manifest.csv", index=False
            )
            words = ("--data", long, "--out", folder / "run", "--overwrite", "--device", options.device)
            run = vcl("pretrain", "quick", "--steps=1", "--set=memory_gb=0", *words)
            seconds[count] = run.seconds
            print(f"{count:,} entries: one step, saved, in {run.seconds:.1f} s", flush=True)
    return judge("seconds with 100,000 entries", seconds[100_000], most=10)


if __name__ == "__main__":
    sys.exit(not main())
