"""Every recipe on ucf10, with one backbone, one input and three minutes. Writes the table into the docs."""

import json
import re
import sys
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from measure import arguments, judge, scratch, side_by_side, vcl
from quality import prepared

import vclcli

EQUAL_TERMS = {
    "backbone": "small",
    "view": "difference",
    "frames": 8,
    "fps": 8.33,
    "size": 32,
    "read_size": 40,
    "second_look": False,
}
REPEATED, SEEDS = "cvrl", (0, 1, 2)
READ_FLOW = ("coclr", "multitask", "slic", "vicc", "wang-gupta")
NEED_SOUND_OR_TEXT = ("avc", "ez-vsl", "lvs", "mil-nce", "mmv")  # ucf10 has neither
LEAST_GAIN = 5
PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
TABLE = re.compile(r"(?<=<!-- leaderboard -->\n).*(?=<!-- /leaderboard -->)", re.DOTALL)

Row = dict[str, Any]  # as `vcl compare --json` prints it


def train(recipe: str, data: Path, run: Path, *words: object) -> None:
    terms = [f"--set={key}={value}" for key, value in EQUAL_TERMS.items()]
    vcl("pretrain", recipe, "--data", data, "--out", run, "--overwrite", *terms, *words)


def scored(recipe: str, seed: int, data: Path, folder: Path) -> Row:
    """Trains and scores, unless the folder holds the score already."""
    run, kept = folder / f"{recipe}-{seed}", folder / "scores" / f"{recipe}-{seed}.json"
    if not kept.exists():
        train(recipe, data, run, "--minutes=3", "--seed", seed)
        row = vcl("compare", run, "--data", data, "--out", run / "curves.png").result
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(json.dumps(row | {"pooling": vclcli.info(run).settings["pooling"]}))
        print(f"{run.name}: {row['steps']:,} steps, {gain(row):+.1f}", flush=True)
    return json.loads(kept.read_text())


def gain(row: Row) -> float:
    return float(row["recall"]["1"] - row["untrained"]["1"])


def table(rows: list[Row], repeats: list[Row]) -> str:
    def line(name: str, recall: dict[str, float], *rest: str) -> str:
        return "| " + " | ".join([name, *(f"{value:.1f}" for value in recall.values()), *rest]) + " |"

    lines = [
        "| Recipe | R@1 | R@5 | R@10 | R@20 | R@1 over its untrained net | Steps | Clips/s |",
        "|---" * 8 + "|",
    ]
    for row in sorted(rows, key=lambda row: -row["recall"]["1"]):
        over = f"{gain(row):+.1f}" + ("" if gain(row) >= LEAST_GAIN else f" (**under {LEAST_GAIN}**)")
        pace = f"{row['steps']:,}", f"{row['clips_per_second']:,.0f}"
        lines.append(line(f"`{row['recipe']}`", row["recall"], over, *pace))
    baselines = {row["pooling"]: row["untrained"] for row in rows}
    lines += [
        line(f"Untrained, `{pooling}` pooling", each, "", "", "") for pooling, each in baselines.items()
    ]
    if len(repeats) > 1:
        scores = [row["recall"]["1"] for row in repeats]
        listed = ", ".join(f"{score:.1f}" for score in scores)
        spread = f"a mean of {mean(scores):.1f}, and a standard deviation of {stdev(scores):.1f}"
        lines += ["", f"With {len(scores)} seeds, `{REPEATED}` has an R@1 of {listed}: {spread}."]
    return "\n".join(lines) + "\n"


def main() -> bool:
    names = [recipe.name for recipe in vclcli.recipes() if recipe.verb == "pretrain"]
    names = [
        name for name in names if name not in (*NEED_SOUND_OR_TEXT, "quick", "adapt")
    ]  # nets of their own
    parser = arguments(__doc__)
    parser.add_argument("--work", type=Path, help="keep the runs here, and reuse those that have finished")
    parser.add_argument("--validation", action="store_true", help="score a cut of the training side")
    parser.add_argument("--recipes", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, each on its own cores (Linux)")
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
        with side_by_side(options.jobs) as pool:
            rows = list(pool.map(lambda run: scored(*run, data, folder), runs))
    firsts = [row for row, (_, seed) in zip(rows, runs, strict=True) if seed == SEEDS[0]]
    text = table(firsts, [row for row in rows if row["recipe"] == REPEATED])
    print(text)
    if options.recipes == names and not options.validation:
        PAGE.write_text(TABLE.sub(lambda _: text, PAGE.read_text("utf-8")), "utf-8")
    return judge("least gain in R@1", min(map(gain, firsts)), least=LEAST_GAIN)


if __name__ == "__main__":
    sys.exit(not main())
