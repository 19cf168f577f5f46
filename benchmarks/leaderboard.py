"""Measures the recall of every pretraining recipe on ucf10, each against its untrained network.

All recipes get the same backbone, the same input and three minutes. A run of all of them on the test split
writes the table into docs/benchmarks.md.
"""

import json
import re
import sys
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from measure import (
    add_jobs_argument,
    benchmark_folder,
    build_parser,
    build_pinned_pool,
    check_at_least,
    run_vcl,
)
from ucf10 import add_validation_argument, prepare_ucf10

import vclcli

COMMON_SETTINGS = {
    "backbone": "small",
    "view": "difference",
    "frames": 8,
    "fps": 8.33,
    "size": 32,
    "read_size": 40,
    "second_look": False,
}
SEEDS = (0, 1, 2)
REPEATED_RECIPE = "cvrl"  # Only this recipe is trained with every seed, to show how much a score varies.
FLOW_RECIPES = ("coclr", "multitask", "slic", "vicc", "wang-gupta")
AUDIO_OR_TEXT_RECIPES = ("avc", "ez-vsl", "lvs", "mil-nce", "mmv")  # ucf10 has neither audio nor text.
OWN_BACKBONE_RECIPES = ("quick", "motion", "moments", "sync", "adapt", "distill")
MIN_GAIN = 5
PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
TABLE_PATTERN = re.compile(r"(?<=<!-- leaderboard -->\n).*(?=<!-- /leaderboard -->)", re.DOTALL)

Row = dict[str, Any]  # This is what `vcl compare --json` prints for a run, with the run's pooling added.


def list_recipes() -> list[str]:
    """Returns the names of the pretraining recipes that can be compared on ucf10 with one backbone."""
    excluded = AUDIO_OR_TEXT_RECIPES + OWN_BACKBONE_RECIPES
    names = [recipe.name for recipe in vclcli.recipes() if recipe.verb == "pretrain"]
    return [name for name in names if name not in excluded]


def train(recipe: str, data: Path, run: Path, *arguments: object) -> None:
    """Trains a recipe with `COMMON_SETTINGS` and any further arguments of `vcl pretrain`."""
    flags = [f"--set={key}={value}" for key, value in COMMON_SETTINGS.items()]
    run_vcl("pretrain", recipe, "--data", data, "--out", run, "--overwrite", *flags, *arguments)


def train_and_score(recipe: str, seed: int, data: Path, folder: Path) -> Row:
    """Returns the scores of a recipe and a seed. It trains a run unless the folder holds them already."""
    run = folder / f"{recipe}-{seed}"
    scores_path = folder / "scores" / f"{recipe}-{seed}.json"
    if not scores_path.exists():
        train(recipe, data, run, "--minutes=3", "--seed", seed)
        row = run_vcl("compare", run, "--data", data, "--out", run / "curves.png").result
        row["pooling"] = vclcli.info(run).settings["pooling"]
        scores_path.parent.mkdir(exist_ok=True)
        scores_path.write_text(json.dumps(row))
        print(f"{run.name}: {row['steps']:,} steps, gain in R@1 {compute_gain(row):+.1f}", flush=True)
    return json.loads(scores_path.read_text())


def compute_gain(row: Row) -> float:
    """Returns the points of R@1 that a run has over its untrained network."""
    return float(row["recall"]["1"] - row["untrained"]["1"])


def format_table(rows: list[Row]) -> str:
    """Returns the leaderboard in Markdown, best first, and then the untrained network of each pooling."""
    lines = [
        "| Recipe | R@1 | R@5 | R@10 | R@20 | R@1 over its untrained net | Steps | Clips/s |",
        "|---|---|---|---|---|---|---|---|",
    ]
    for row in sorted(rows, key=lambda row: row["recall"]["1"], reverse=True):
        gain = f"{compute_gain(row):+.1f}"
        if compute_gain(row) < MIN_GAIN:
            gain += f" (**under {MIN_GAIN}**)"
        other_cells = [gain, f"{row['steps']:,}", f"{row['clips_per_second']:,.0f}"]
        lines.append(_format_line(f"`{row['recipe']}`", row["recall"], other_cells))
    baselines = {row["pooling"]: row["untrained"] for row in rows}
    for pooling, recall in baselines.items():
        lines.append(_format_line(f"Untrained, `{pooling}` pooling", recall, ["", "", ""]))
    return "\n".join(lines) + "\n"


def _format_line(name: str, recall: dict[str, float], other_cells: list[str]) -> str:
    recall_cells = [f"{value:.1f}" for value in recall.values()]
    return "| " + " | ".join([name, *recall_cells, *other_cells]) + " |"


def describe_seeds(rows: list[Row]) -> str:
    """Returns a sentence on how R@1 varies between the runs of `REPEATED_RECIPE`."""
    scores = [row["recall"]["1"] for row in rows]
    listed = ", ".join(f"{score:.1f}" for score in scores)
    summary = f"a mean of {mean(scores):.1f}, and a standard deviation of {stdev(scores):.1f}"
    return f"With {len(scores)} seeds, `{REPEATED_RECIPE}` has an R@1 of {listed}: {summary}."


def main() -> bool:
    """Runs the benchmark, and returns whether it met its target."""
    all_recipes = list_recipes()
    parser = build_parser(__doc__)
    parser.add_argument(
        "--recipes",
        nargs="+",
        choices=all_recipes,
        default=all_recipes,
        metavar="NAME",
        help="Train only these recipes, and leave the page as it is.",
    )
    parser.add_argument("--work", type=Path, help="Keep the runs in this folder, and reuse finished ones.")
    add_validation_argument(parser)
    add_jobs_argument(parser)
    options = parser.parse_args()
    runs = []
    for recipe in options.recipes:
        seeds = SEEDS if recipe == REPEATED_RECIPE else SEEDS[:1]
        runs += [(recipe, seed) for seed in seeds]

    with benchmark_folder() as temporary:
        folder = (options.work or temporary) / ("validation" if options.validation else "test")
        data = prepare_ucf10(options.data / "ucf10", folder, options.validation)
        if any(recipe in FLOW_RECIPES for recipe in options.recipes):
            # This step stores optical flow and patch tracks, so that no timed run has to compute them.
            train("wang-gupta", data, temporary / "flow", "--steps=1")
        with build_pinned_pool(options.jobs) as pool:
            rows = list(pool.map(lambda run: train_and_score(*run, data, folder), runs))

    first_seed_rows = [row for row, (_, seed) in zip(rows, runs, strict=True) if seed == SEEDS[0]]
    repeated_rows = [row for row in rows if row["recipe"] == REPEATED_RECIPE]
    text = format_table(first_seed_rows)
    if len(repeated_rows) > 1:
        text += f"\n{describe_seeds(repeated_rows)}\n"
    print(text)
    if options.recipes == all_recipes and not options.validation:
        PAGE.write_text(TABLE_PATTERN.sub(lambda _: text, PAGE.read_text("utf-8")), "utf-8")
    return check_at_least("smallest gain in R@1", min(compute_gain(row) for row in first_seed_rows), MIN_GAIN)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
