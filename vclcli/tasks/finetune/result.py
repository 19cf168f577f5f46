"""Defines what `finetune` returns, and averages the results of several splits."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

from vclcli.inference.evaluation.accuracy import Accuracy, compare_to_majority
from vclcli.inference.evaluation.events import TimelineScores


@dataclass(frozen=True)
class FinetuneResult:
    """A trained classifier, and its accuracy on the labelled test videos that it has never seen.

    The scores are None if there is no such video. With several splits, the scores are means over the splits,
    `tested` and `correct` are sums, and the other fields describe the first split.

    Attributes:
        run: The run's folder.
        checkpoint: The run's checkpoint file.
        recipe: The name of the recipe.
        classes: The names of the classes, in the order of the classifier's outputs. With `fully_labelled`,
            the last is the empty name of the background.
        steps: The number of training steps, or of the solver's iterations for a linear probe.
        seconds: The time that training took, in seconds.
        tested: The number of videos that were scored.
        correct: The number of videos whose likeliest class is the true one.
        top1: Top-1 accuracy: the videos whose likeliest class is the true one, in per cent.
        interval: The low and high ends of the 95% Clopper-Pearson confidence interval of `top1`, in per cent.
            With several splits, it is that of one split of their mean size.
        verdict: A sentence that says whether `top1` is better than `majority`. It is better only if the
            whole interval lies above the baseline.
        top5: Top-5 accuracy: the videos whose true class is among the five likeliest, in per cent.
        mean_class: The mean of `per_class`, in per cent. Each class counts alike, whatever its size.
        majority: The majority-class baseline: the top-1 accuracy of always answering the class with the most
            test videos, in per cent.
        per_class: The top-1 accuracy of each class that has test videos, in per cent.
        confusion: The picture of the confusion matrix, or None if no video was scored.
        seen_in_training: The accuracy on test videos that were also among the training videos, which is no
            true score. It is None if there are none, and in the mean of several splits.
        ablation: With `ablate`, the top-1 accuracy in per cent of the runs `source-only`, `statistics`,
            `adversarial`, `correspondence` and `whole`. It is empty otherwise.
        splits: The result of each split, if several sets were given. It is empty otherwise.
        probe: How a linear probe was fitted, `logistic` or `sgd`, or None if the whole network was trained.
        timeline: The scores by frame and by event, or None without labelled stretches to test on.
            With several splits, each split has its own.
        timeline_picture: The picture of those recordings' labels and timelines, or None.
    """

    run: Path
    checkpoint: Path
    recipe: str
    classes: list[str]
    steps: int
    seconds: float
    tested: int
    correct: int
    top1: float | None
    interval: tuple[float, float] | None
    verdict: str | None
    top5: float | None
    mean_class: float | None
    majority: float | None
    per_class: dict[str, float]
    confusion: Path | None
    seen_in_training: Accuracy | None = None
    ablation: dict[str, float] = field(default_factory=dict)
    splits: list["FinetuneResult"] = field(default_factory=list)
    probe: str | None = None
    timeline: TimelineScores | None = None
    timeline_picture: Path | None = None


def average_splits(splits: list[FinetuneResult]) -> FinetuneResult:
    """Returns the first split's result with the mean scores and the summed counts of all splits."""
    tested = sum(split.tested for split in splits)
    correct = sum(split.correct for split in splits)
    majority = _mean([split.majority for split in splits])

    interval = None
    verdict = None
    if majority is not None:
        # Splits share their videos, so their mean is no more certain than one split of the mean size.
        mean_correct = round(correct / len(splits))
        mean_tested = round(tested / len(splits))
        interval, verdict = compare_to_majority(mean_correct, mean_tested, majority)

    return replace(
        splits[0],
        tested=tested,
        correct=correct,
        top1=_mean([split.top1 for split in splits]),
        interval=interval,
        verdict=verdict,
        top5=_mean([split.top5 for split in splits]),
        mean_class=_mean([split.mean_class for split in splits]),
        majority=majority,
        per_class=_mean_by_key([split.per_class for split in splits]),
        seen_in_training=None,
        timeline=None,
        timeline_picture=None,
        ablation=_mean_by_key([split.ablation for split in splits]),
        splits=splits,
    )


def _mean(scores: list[float | None]) -> float | None:
    """Returns the mean score, or None if any split has none."""
    known = [score for score in scores if score is not None]
    if len(known) < len(scores):
        return None
    return round(fmean(known), 2)


def _mean_by_key(tables: list[dict[str, float]]) -> dict[str, float]:
    """Returns each key's mean over the tables that have it."""
    scores_by_key = defaultdict(list)
    for table in tables:
        for key, score in table.items():
            scores_by_key[key].append(score)
    return {key: round(fmean(scores), 2) for key, scores in scores_by_key.items()}
