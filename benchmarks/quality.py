"""Recall of `vcl pretrain quick --minutes 5` on ucf10, beside a colour histogram and the untrained net."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from measure import arguments, judge, scratch, vcl

import vclcli
from vclcli.data.prepared import PreparedData
from vclcli.data.reader import Entry

LAST_VALIDATION_GROUP = 12


def group_of(name: str) -> int:
    return int(re.findall(r"_g([0-9]+)", name)[0])


def validation_list(ucf: Path, path: Path) -> Path:
    """The training side alone, with its first groups held out. Settings are chosen on this."""
    names = [line.split()[0] for line in (ucf / "splits/trainlist01.txt").read_text().splitlines() if line]
    sides = ["test" if group_of(name) <= LAST_VALIDATION_GROUP else "train" for name in names]
    pd.DataFrame({"path": names, "split": sides}).to_csv(path, index=False)
    return path


def prepared(ucf: Path, folder: Path, validation: bool) -> Path:
    """Split 1, or the validation cut of its training side."""
    folder.mkdir(parents=True, exist_ok=True)
    splits = validation_list(ucf, folder / "list.csv") if validation else ucf / "splits"
    vcl("prepare", ucf / "videos", "--splits", splits, "--out", folder / "data")
    return folder / "data"


def pretrained(data: Path, folder: Path) -> Path:
    """Five minutes of `quick`, unless the folder holds them already."""
    run = folder / "five-minutes"
    if not finished(run):
        vcl("pretrain", "quick", "--minutes=5", "--data", data, "--out", run, "--overwrite")
    return run


def finished(run: Path) -> bool:
    return (run / "checkpoint.pt").exists() and getattr(vclcli.info(run), "finished", False)


def histogram_recall(folder: Path) -> float:
    """R@1 by the intersection of 8x8x8 RGB histograms."""
    data = PreparedData.open(folder)
    histograms = {}
    for sample in data.samples("train") + data.samples("test"):
        with Entry(sample.entry) as entry:
            pixels = entry.read(np.linspace(sample.start, sample.end, 8, endpoint=False), 64) // 32
        counts = np.bincount(np.einsum("tchw,c->thw", pixels, [64, 8, 1]).ravel(), minlength=512)
        histograms[sample.video] = counts / counts.sum()
    train, test = data.labelled("train"), data.labelled("test")
    gallery = np.stack([histograms[row] for row in train])
    nearest = (train[np.minimum(gallery, histograms[row]).sum(axis=1).argmax()] for row in test)
    return 100 * float(
        np.mean([data.labels[a] == data.labels[b] for a, b in zip(test, nearest, strict=True)])
    )


def main() -> bool:
    parser = arguments(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--validation", action="store_true", help="score a cut of the training side")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    ucf = options.data / "ucf10"
    with scratch() as folder:
        data = prepared(ucf, folder, options.validation)
        print(f"colour histogram: R@1 {histogram_recall(data):.1f}", flush=True)
        scores, peaks = [], []
        for seed in options.seeds:
            run, changes = folder / str(seed), [f"--set={change}" for change in options.set]
            trained = vcl(
                "pretrain", "quick", "--minutes=5", "--seed", seed, "--data", data, "--out", run, *changes
            )
            scored = vcl("retrieve", "--data", data, "--checkpoint", run)
            print(
                f"seed {seed}: {trained.result['steps']} steps in {trained.seconds:.0f} s, "
                f"{trained.megabytes:.0f} MB; scored in {scored.seconds:.0f} s\n"
                f"  untrained {scored.result['untrained']}\n  trained   {scored.result['recall']}",
                flush=True,
            )
            scores.append(scored.result["recall"]["1"])
            peaks.append(trained.megabytes / 1000)
    if options.validation:
        print(f"mean R@1 on the validation cut: {np.mean(scores):.1f}")
        return True
    return judge("mean R@1", float(np.mean(scores)), least=68) & judge("peak GB", max(peaks), most=4)


if __name__ == "__main__":
    sys.exit(not main())
