"""Measures whether 30 labels that `vcl serve` proposes teach a classifier as much as 60 random ones.

In each of ten draws, four fifths of ucf10's training clips may be labelled, by either side. The proposals
start from no labels, and come in the page's batches. The true class answers each. Both sides then get the
logistic regression of `finetune --linear`, which is scored on the test clips.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from measure import benchmark_folder, build_parser, check_at_least, link_store, report_figure, use_workspace
from scipy import stats
from ucf10 import add_validation_argument, prepare_ucf10, pretrain_five_minutes

import vclcli
from vclcli.data.store.manifest import MANIFEST_COLUMNS, read_table, write_table
from vclcli.data.store.prepared import MANIFEST_FILE, PreparedData
from vclcli.inference.evaluation.logistic import predict_linearly
from vclcli.inference.search.catalogue import Catalogue
from vclcli.inference.search.searcher import get_catalogue
from vclcli.methods.classify import ClassifyOptions
from vclcli.support.reporting import quiet
from vclcli.tasks.serve.labels import Label
from vclcli.tasks.serve.proposals import Proposer
from vclcli.tasks.serve.recordings import Recordings
from vclcli.tasks.serve.schemas import ProposalRequest

DRAWS = 10
POOL_SHARE = 0.8  # The proposals are deterministic, so the draws must differ in their clips.
NUM_PROPOSED = 30
NUM_RANDOM = 60

# It takes the manifest rows that are labelled, and returns the top-1 on the test clips, in per cent.
Score = Callable[[list[int]], float]


def collect_proposals(catalogue: Catalogue, pool: np.ndarray) -> list[int]:
    """Answers proposals as a user of the page would, and returns their rows. Only `pool` is not held out."""
    data = catalogue.data
    splits = np.where(np.isin(np.arange(len(data.paths)), pool), "train", "test")
    proposer = Proposer(catalogue, Recordings(replace(data, manifest=data.manifest.assign(split=splits))))
    row_of_path = {path: row for row, path in enumerate(data.paths)}
    request = ProposalRequest()
    labels: list[Label] = []
    while len(labels) < NUM_PROPOSED:
        proposed = proposer.propose(request.k, request.seconds, labels)
        labels += [Label(stretch, data.labels[row_of_path[stretch.path]]) for stretch in proposed]
    return [row_of_path[label.stretch.path] for label in labels[:NUM_PROPOSED]]


def score_on_vectors(vectors: torch.Tensor, data: PreparedData, rows: list[int]) -> float:
    """Fits the logistic regression to the search's vectors (N, D), of which each manifest row has one."""
    names, test_rows = np.array(data.labels), data.get_labelled_rows("test")
    classes, targets = np.unique(names[rows], return_inverse=True)
    penalty = ClassifyOptions.model_fields["linear_penalty"].default
    predicted = predict_linearly(vectors[rows + test_rows], torch.from_numpy(targets), penalty)
    return 100 * float(np.mean(classes[predicted.numpy()] == names[test_rows]))


def score_by_finetune(data: Path, model: dict[str, object], folder: Path, rows: list[int]) -> float:
    """Runs `finetune --linear` on a copy of the set in which only these training rows have a label."""
    copy = folder / f"labelled-{len(list(folder.glob('labelled-*')))}"
    link_store(data, copy)
    manifest = read_table(data / MANIFEST_FILE, MANIFEST_COLUMNS).reset_index(drop=True)
    manifest.loc[(manifest["split"] == "train") & ~manifest.index.isin(rows), "label"] = ""
    write_table(copy / MANIFEST_FILE, MANIFEST_COLUMNS, manifest.to_numpy().tolist())
    with quiet():
        return vclcli.finetune(copy, **model, linear=True).top1


def compare(catalogue: Catalogue, score: Score) -> bool:
    """Prints the mean scores of the draws, and returns whether the proposed labels do as well."""
    training_rows = catalogue.data.get_labelled_rows("train")
    scores = []
    for draw in range(DRAWS):
        pool = np.random.default_rng(draw).permutation(training_rows)[
            : round(POOL_SHARE * len(training_rows))
        ]
        choices = (
            collect_proposals(catalogue, pool),
            pool[:NUM_RANDOM].tolist(),
            pool[:NUM_PROPOSED].tolist(),
        )
        scores.append([score(rows) for rows in choices])
        print(f"draw {draw}: " + ", ".join(f"{each:.1f}" for each in scores[-1]), flush=True)
    proposed, random, fewer_random = np.transpose(scores)
    report_figure(f"top-1 with {NUM_PROPOSED} proposed labels", proposed.mean())
    report_figure(f"top-1 with {NUM_RANDOM} random labels", random.mean())
    report_figure(f"top-1 with {NUM_PROPOSED} random labels", fewer_random.mean())
    low, high = stats.ttest_rel(proposed, random).confidence_interval()
    print(f"the 95% interval of the lead, over the draws: {low:.1f} to {high:.1f}")
    return check_at_least(f"lead over {NUM_RANDOM} random labels, in points", np.mean(proposed - random), 0)


def main() -> bool:
    """Runs the benchmark, and returns whether it met its target."""
    parser = build_parser(__doc__)
    add_validation_argument(parser)
    parser.add_argument("--checkpoint", type=Path, help="Use this run, and not a new one of five minutes.")
    parser.add_argument("--weights", help="Use these pretrained weights, and not a run.")
    parser.add_argument("--work", type=Path, help="Keep the prepared set, the run and the index here.")
    parser.add_argument(
        "--finetune", action="store_true", help="Run `finetune --linear` itself, which takes far longer."
    )
    options = parser.parse_args()
    with benchmark_folder() as temporary:
        folder = options.work or temporary
        use_workspace(folder / "workspace")
        data = prepare_ucf10(options.data / "ucf10", folder, options.validation)
        if options.weights:
            model = {"weights": options.weights}
        else:
            model = {"checkpoint": options.checkpoint or pretrain_five_minutes(data, folder)}
        with vclcli.Searcher(vclcli.load(**model), data) as searcher:
            catalogue = get_catalogue(searcher)
            if options.finetune:
                return compare(catalogue, partial(score_by_finetune, data, model, temporary))
            clips = [each.cut(None, None) for each in Recordings(catalogue.data)]
            vectors = torch.from_numpy(np.stack([catalogue.embed_stored(*clip) for clip in clips]))
            return compare(catalogue, partial(score_on_vectors, vectors, catalogue.data))


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
