"""Compares the pretraining recipes on ucf10, with `vcl pretrain` and `vcl compare` as a user would.

All recipes get the same clips, the same number of steps and three seeds. A run of all of them on the test
split writes the table into docs/benchmarks.md.
"""

import re
import sys
from pathlib import Path

import pandas as pd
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
from vclcli.tasks.compare.tables import format_ranks

STEPS = 800
SEEDS = (0, 1, 2)
AUDIO_OR_TEXT_RECIPES = (
    "avc",
    "ez-vsl",
    "ground",
    "lvs",
    "mil-nce",
    "mmv",
)  # ucf10 has neither audio nor text.
OWN_BACKBONE_RECIPES = ("quick", "motion", "moments", "sync", "adapt", "distill")
GPU_RECIPES = ("moco-image", "simclr-image", "swav-image")
RGB_RECIPES = ("byol", "cvrl", "levjepa", "moco", "simclr", "swav", "videomae", "vjepa")
# The recipes that drop tokens need a transformer. This one gets it too, to tell the method from the network.
TRANSFORMER_RIVAL = "cvrl"
MIN_GAIN = 5
PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
TABLE_PATTERN = re.compile(r"(?<=<!-- leaderboard -->\n).*(?=<!-- /leaderboard -->)", re.DOTALL)


def list_recipes() -> list[str]:
    """Returns the names of the pretraining recipes that can be compared on ucf10."""
    excluded = AUDIO_OR_TEXT_RECIPES + OWN_BACKBONE_RECIPES + GPU_RECIPES
    names = [recipe.name for recipe in vclcli.recipes() if recipe.verb == "pretrain"]
    return [name for name in names if name not in excluded]


def train_and_compare(recipes: list[str], view: str, data: Path, folder: Path, jobs: int) -> pd.DataFrame:
    """Trains the runs that the folder lacks, and returns the table that `vcl compare` writes, by run."""
    flags = ["--seed", *SEEDS, "--steps", STEPS, f"--set=view={view}", "--data", data, "--out", folder / view]
    experiments = [recipes[job::jobs] for job in range(min(jobs, len(recipes)))]
    if TRANSFORMER_RIVAL in recipes:
        experiments.append([TRANSFORMER_RIVAL, "--sweep=backbone=vit_mini"])
    with build_pinned_pool(jobs) as pool:
        list(pool.map(lambda words: run_vcl("pretrain", *words, *flags), experiments))
    table = folder / f"{view}.csv"
    outputs = ["--table", table, "--out", folder / f"{view}.png"]
    run_vcl("compare", folder / view, "--data", data, "--k", 1, "--k", 5, "--histogram", *outputs)
    return pd.read_csv(table, index_col="run", dtype={"ties with": str})


def format_table(difference: pd.DataFrame, rgb: pd.DataFrame) -> str:
    """Returns the leaderboard in Markdown, from the tables of the two inputs."""
    lines = [
        "| # | Recipe | R@1, whitened | R@1, raw | Linear probe | Untrained | Ties with | R@1 on RGB |",
        "|---|---|---|---|---|---|---|---|",
    ]
    for name, row in difference.iterrows():
        is_learned = row["seeds"] > 0
        ties = row["ties with"].split() if pd.notna(row["ties with"]) else []
        cells = [
            str(row["rank"]),
            f"`{name}`" if is_learned else f"**{name}**",
            *(_format_score(row, measure) for measure in ("R@1", "raw R@1", "linear")),
            f"{row['untrained R@1']:.1f}" if is_learned else "",
            format_ranks([int(rank) for rank in ties]),
            _format_score(rgb.loc[name], "R@1") if is_learned and name in rgb.index else "",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def _format_score(row: pd.Series, measure: str) -> str:
    return str(vclcli.Score(row[measure], row[f"{measure} low"], row[f"{measure} high"]))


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
    rgb_recipes = [recipe for recipe in options.recipes if recipe in RGB_RECIPES]

    with benchmark_folder() as temporary:
        folder = (options.work or temporary) / ("validation" if options.validation else "test")
        data = prepare_ucf10(options.data / "ucf10", folder, options.validation)
        difference = train_and_compare(options.recipes, "difference", data, folder, options.jobs)
        rgb = train_and_compare(rgb_recipes, "rgb", data, folder, options.jobs) if rgb_recipes else None

    text = format_table(difference, pd.DataFrame() if rgb is None else rgb)
    print(text)
    if options.recipes == all_recipes and not options.validation:
        PAGE.write_text(TABLE_PATTERN.sub(lambda _: text, PAGE.read_text("utf-8")), "utf-8")
    gains = difference["R@1"] - difference["untrained R@1"]
    return check_at_least("smallest gain in R@1 over the untrained network", gains.min(), MIN_GAIN)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
