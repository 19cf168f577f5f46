"""Trains a recipe on ucf10, grid and room without labels, and scores it beside what needs no training.

transfer.py DATA --minutes 10
transfer.py DATA adapt --weights hf:google/siglip2-base-patch16-224 --minutes 20
"""

import argparse
import sys
from pathlib import Path

from labelled_clips import SETS
from measure import (
    add_set_argument,
    benchmark_folder,
    build_parser,
    check_at_least,
    run_vcl,
    to_set_flags,
    use_workspace,
)
from transfer_baselines import compute_unlearned_features, tune_baseline
from transfer_protocol import TransferSet
from ucf10 import add_validation_argument

import vclcli
from vclcli.inference.abilities import RECOMMENDED_WEIGHTS
from vclcli.inference.search.knn import Vectors, l2_normalize
from vclcli.training.device import tune_for_throughput

# Each is the frozen model that has scored best on its set's test side, which favours the baseline, with the
# number of frames that it reads.
BEST_FROZEN = {
    "ucf10": (RECOMMENDED_WEIGHTS, 3),
    "grid": ("hf:facebook/dinov2-small", 4),
    "room": (RECOMMENDED_WEIGHTS, 6),
}
# These are the least R@1 and the least top-1 from five labels a class, by recipe, weights and set.
TARGETS = {
    (None, None): {"ucf10": (82, None), "grid": (85, None), "room": (50, None)},
    ("adapt", RECOMMENDED_WEIGHTS): {"ucf10": (95, 95), "grid": (88, 80), "room": (57, 45)},
}
ZERO_SHOT_SET = "ucf10"  # On the others, every model's zero-shot score is near chance.
MAX_ZERO_SHOT_LOSS = 2


def print_row(transfer_set: TransferSet, name: str, vectors: Vectors) -> tuple[vclcli.Score, vclcli.Score]:
    """Prints a row of the table, and returns its recall and its top-1 from five labels a class."""
    recall, few_labels = transfer_set.score_recall(vectors), transfer_set.score_few_labels(vectors)
    print(f"| {transfer_set.name} | {name} | {recall} | {few_labels} |", flush=True)
    return recall, few_labels


def score_unlearned(transfer_set: TransferSet) -> None:
    """Prints the rows of the baselines that learn nothing."""
    largest = transfer_set.score_largest_class()
    print(f"| {transfer_set.name} | Largest class | {largest} | {largest} |")
    for name, features in compute_unlearned_features(transfer_set).items():
        print_row(transfer_set, name, tune_baseline(transfer_set, features))


def load_frozen(name: str) -> vclcli.VideoModel:
    """Opens a set's best frozen model. Its vectors begin with the plain mean, and keep the order after it."""
    weights, frames = BEST_FROZEN[name]
    return vclcli.load(weights=weights, settings={"test_clips": frames, "time_order": 1, "min_change": 0})


def score_frozen(transfer_set: TransferSet) -> vclcli.Score | None:
    """Prints the row of the set's best frozen model, and returns its zero-shot score if that is wanted."""
    model = load_frozen(transfer_set.name)
    terms = transfer_set.embed(model).reshape(len(transfer_set.clips), -1, model.encoder.width)
    means = l2_normalize(terms[:, 0])
    print_row(transfer_set, f"Frozen `{model.settings.weights}`", means)
    print_row(transfer_set, "The same, tuned", tune_baseline(transfer_set, terms))
    if transfer_set.name != ZERO_SHOT_SET:
        return None
    zero_shot = transfer_set.score_zero_shot(model, means[transfer_set.is_query])
    print(f"Zero-shot top-1 of the frozen model: {zero_shot}", flush=True)
    return zero_shot


def train(
    transfer_set: TransferSet,
    run: Path,
    recipe: str | None,
    weights: str | None,
    minutes: float | None,
    *flags: str,
) -> Path:
    """Trains on the set's training videos, and returns the run. Whatever is None is left to vcl."""
    words: list[object] = [recipe] if recipe else []
    words += ["--weights", weights] if weights else []
    words += ["--minutes", minutes] if minutes is not None else []
    words += ["--data", transfer_set.prepare_training_videos(), "--out", run]
    training = run_vcl("pretrain", *words, "--overwrite", *flags)
    print(f"{training.result['steps']:,} steps in {training.seconds:.0f} s, {training.megabytes:,.0f} MB")
    return run


def measure_set(transfer_set: TransferSet, options: argparse.Namespace, folder: Path) -> list[bool]:
    """Prints the set's rows, and returns whether each of its targets is met."""
    if "unlearned" in options.rows:
        score_unlearned(transfer_set)
    frozen_zero_shot = score_frozen(transfer_set) if "frozen" in options.rows else None
    if "trained" not in options.rows:
        return []

    run = folder / f"{transfer_set.name}-{Path(options.recipe or 'default').stem}"
    train(transfer_set, run, options.recipe, options.weights, options.minutes, *to_set_flags(options.set))
    model = vclcli.load(run)
    tune_for_throughput(model.device)
    scores = print_row(transfer_set, f"`{options.recipe or 'vcl pretrain'}`", transfer_set.embed(model))
    met = []
    if not options.validation and (options.recipe, options.weights) in TARGETS:
        targets = TARGETS[options.recipe, options.weights][transfer_set.name]
        for title, score, target in zip(("R@1", "top-1 from five labels"), scores, targets, strict=True):
            if target:
                met.append(check_at_least(f"{title} on {transfer_set.name}", score.value, target))
    if frozen_zero_shot and "text" in model.abilities:
        queries = model.embed_samples(transfer_set.list_samples()[transfer_set.is_query], "text")
        zero_shot = transfer_set.score_zero_shot(model, queries)
        print(f"Zero-shot top-1 of the trained model: {zero_shot}")
        if options.recipe == "adapt":
            least = frozen_zero_shot.value - MAX_ZERO_SHOT_LOSS
            met.append(check_at_least("zero-shot top-1", zero_shot.value, round(least, 2)))
    return met


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    kinds = ("unlearned", "frozen", "trained")
    parser = build_parser(__doc__)
    parser.add_argument("recipe", nargs="?", help="The recipe. Without it, `vcl pretrain` chooses.")
    parser.add_argument("--weights", help="The value of --weights for the recipe.")
    parser.add_argument("--minutes", type=float, default=10, help="The time that each run may take.")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS, help="The sets to score on.")
    parser.add_argument("--rows", nargs="+", choices=kinds, default=kinds, help="The kinds of row to give.")
    parser.add_argument("--work", type=Path, help="Keep the prepared sets, runs and vectors in this folder.")
    add_validation_argument(parser)
    add_set_argument(parser)
    options = parser.parse_args()
    met = []
    with benchmark_folder() as temporary:
        folder = (options.work or temporary).absolute()
        use_workspace(folder / "workspace")
        print("| Set | Vectors | R@1 | Top-1 from five labels a class |")
        for name in options.sets:
            transfer_set = TransferSet(options.data, name, folder, validation=options.validation)
            met += measure_set(transfer_set, options, folder)
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
