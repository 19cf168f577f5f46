"""Every recipe on ucf10, with one backbone, one input and three minutes. Writes the table into the docs."""

import re
import sys
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from measure import arguments, judge, scratch, vcl
from quality import finished, prepared

import vclcli

EQUAL_TERMS = {
    "backbone": "small",
    "view": "difference",
    "frames": 8,
    "fps": 8.33,
    "size": 32,
    "read_size": 40,
}
REPEATED, SEEDS = "cvrl", (0, 1, 2)
READ_FLOW = ("coclr", "multitask", "wang-gupta")
LEAST_GAIN = 5
PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
TABLE = re.compile(r"(?<=<!-- leaderboard -->\n).*(?=<!-- /leaderboard -->)", re.DOTALL)


def train(recipe: str, data: Path, run: Path, *words: object) -> Path:
    terms = [f"--set={key}={value}" for key, value in EQUAL_TERMS.items()]
    trained = vcl("pretrain", recipe, "--data", data, "--out", run, "--overwrite", *terms, *words)
    print(f"{run.name}: {trained.result['steps']:,} steps in {trained.seconds:.0f} s", flush=True)
    return run


def gain(row: Any) -> float:
    return float(row.recall[1] - row.untrained[1])


def table(rows: list[Any], repeats: list[Any]) -> str:
    def line(name: str, recall: dict[int, float], *rest: str) -> str:
        return "| " + " | ".join([name, *(f"{value:.1f}" for value in recall.values()), *rest]) + " |"

    lines = [
        "| Recipe | R@1 | R@5 | R@10 | R@20 | R@1 over its untrained net | Steps | Clips/s |",
        "|---" * 8 + "|",
    ]
    for row in sorted(rows, key=lambda row: -row.recall[1]):
        over = f"{gain(row):+.1f}" + ("" if gain(row) >= LEAST_GAIN else f" (**under {LEAST_GAIN}**)")
        lines.append(
            line(f"`{row.recipe}`", row.recall, over, f"{row.steps:,}", f"{row.clips_per_second:,.0f}")
        )
    baselines = {vclcli.info(row.run).settings["pooling"]: row.untrained for row in rows}
    lines += [
        line(f"Untrained, `{pooling}` pooling", each, "", "", "") for pooling, each in baselines.items()
    ]
    if len(repeats) > 1:
        scores = [row.recall[1] for row in repeats]
        listed = ", ".join(f"{score:.1f}" for score in scores)
        spread = f"a mean of {mean(scores):.1f}, and a standard deviation of {stdev(scores):.1f}"
        lines += ["", f"With {len(scores)} seeds, `{REPEATED}` has an R@1 of {listed}: {spread}."]
    return "\n".join(lines) + "\n"


def main() -> bool:
    names = [recipe.name for recipe in vclcli.recipes() if recipe.verb == "pretrain"]
    parser = arguments(__doc__)
    parser.add_argument("--work", type=Path, help="keep the runs here, and reuse those that have finished")
    parser.add_argument("--validation", action="store_true", help="score a cut of the training side")
    parser.add_argument("--recipes", nargs="+", choices=names, default=names, metavar="NAME")
    options = parser.parse_args()
    ucf = options.data / "ucf10"
    with scratch() as temporary:
        folder = (options.work or temporary) / ("validation" if options.validation else "test")
        data = prepared(ucf, folder, options.validation)
        if set(READ_FLOW) & set(options.recipes):  # flow and tracks are stored once, like the frames
            train("wang-gupta", data, temporary / "flow", "--steps=1")
        runs = [
            (name, seed) for name in options.recipes for seed in (SEEDS if name == REPEATED else SEEDS[:1])
        ]
        for name, seed in runs:
            if not finished(folder / f"{name}-{seed}"):
                train(name, data, folder / f"{name}-{seed}", "--minutes=3", "--seed", seed)
        rows = vclcli.compare(
            [folder / f"{name}-{seed}" for name, seed in runs], data, out=folder / "curves.png"
        )
        firsts = [row for row, (_, seed) in zip(rows, runs, strict=True) if seed == SEEDS[0]]
        text = table(firsts, [row for row in rows if row.recipe == REPEATED])
    print(text)
    if options.recipes == names and not options.validation:
        PAGE.write_text(TABLE.sub(lambda _: text, PAGE.read_text("utf-8")), "utf-8")
    return judge("least gain in R@1", min(map(gain, firsts)), least=LEAST_GAIN)


if __name__ == "__main__":
    sys.exit(not main())
