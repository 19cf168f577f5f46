"""The command `vcl finetune`, and its tables of accuracy."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import vclcli
from vclcli.cli import options, output
from vclcli.support.reporting import format_duration, pluralize
from vclcli.tasks.finetune.ablations import ABLATIONS, WHOLE_METHOD

if TYPE_CHECKING:
    from vclcli.inference.evaluation.events import TimelineScores
    from vclcli.tasks.finetune.result import FinetuneResult

_MAX_CLASSES_SHOWN = 20
_PROBES = {
    "logistic": "a logistic regression on fixed features",
    "sgd": "a head trained by gradient steps on augmented clips",
}
# The heading of each score's column, and the line that explains it.
_SCORE_COLUMNS = {
    "top1": ("Top-1", "the likeliest class is the true one."),
    "top5": ("Top-5", "the true class is among the five likeliest."),
    "mean_class": ("Mean class", "the mean of each class's top-1, so that all classes count alike."),
    "majority": ("Majority baseline", "the top-1 of always answering the commonest test class."),
}


def finetune(
    recipe: Annotated[
        str | None,
        Argument(
            help="The recipe to train with: a name from `vcl recipes`, or a YAML file.",
            show_default="finetune; timeline for stretches of long recordings; mm-sada with --target",
            autocompletion=options.complete_recipe_name,
        ),
    ] = None,
    data: Annotated[
        list[Path] | None,
        Option(
            metavar="DATA...",
            help="The prepared set of labelled videos. Several sets are splits of one benchmark: each is "
            "trained and scored, and the scores are averaged.",
            show_default="the newest with labels",
        ),
    ] = None,
    checkpoint: Annotated[
        list[Path] | None,
        Option(
            metavar="RUN...",
            help="The run or export whose encoder is the starting point. Give one for all splits, or one "
            "for each.",
            show_default="the newest pretraining run",
        ),
    ] = None,
    out: options.RunFolderOption = None,
    linear: Annotated[
        bool, Option("--linear", help="Fit a linear probe: freeze the encoder, and train only the head.")
    ] = False,
    from_scratch: Annotated[
        bool,
        Option(
            "--from-scratch",
            help="Start from random weights, as the supervised baseline. A --checkpoint then gives only the "
            "architecture.",
        ),
    ] = False,
    weights: options.WeightsOption = None,
    labels_per_class: Annotated[
        int | None,
        Option(help="Use the labels of only this many videos a class, drawn by --seed.", show_default="all"),
    ] = None,
    fully_labelled: Annotated[
        list[str] | None,
        Option(
            metavar="all|PATTERN...",
            help="Learn and score the unlabelled time of these recordings as background. Give all for every "
            "recording that has a label, or patterns of paths.",
        ),
    ] = None,
    target: Annotated[
        Path | None,
        Option(
            help="Adapt to this prepared set of another domain, without its labels, and score on its test "
            "videos."
        ),
    ] = None,
    ablate: Annotated[
        bool,
        Option(
            "--ablate",
            help="With --target, train four more runs that leave out parts of the adaptation, and compare "
            "their accuracy.",
        ),
    ] = False,
    settings: options.OverridesOption = None,
    steps: options.StepsOption = None,
    minutes: options.MinutesOption = None,
    seed: options.SeedOption = None,
    device: options.TrainingDeviceOption = None,
    devices: options.DevicesOption = None,
    paper: options.PaperOption = False,
    resume: options.ResumeOption = False,
    overwrite: options.OverwriteOption = False,
    json: options.JsonOption = False,
) -> None:
    """Train a classifier on the training videos' labels, and score it on the test videos."""
    result = vclcli.finetune(
        data,
        checkpoint,
        out,
        recipe=recipe,
        linear=linear,
        from_scratch=from_scratch,
        weights=weights,
        labels_per_class=labels_per_class,
        fully_labelled=fully_labelled or (),
        target=target,
        ablate=ablate,
        settings=options.parse_overrides(settings),
        steps=steps,
        minutes=minutes,
        seed=seed,
        device=device,
        devices=devices,
        paper=paper,
        resume=resume,
        overwrite=overwrite,
    )
    if json:
        output.print_json(result)
    else:
        _print_result(result)


def _print_result(result: "FinetuneResult") -> None:
    num_named = sum(map(bool, result.classes))
    classes = pluralize(num_named, "class", "classes")
    if num_named < len(result.classes):
        classes += " and the background"
    steps = pluralize(result.steps, "step")
    output.print_line(f"Learned {classes} in {format_duration(result.seconds)} ({steps})")
    if result.probe and result.recipe != "timeline":
        output.print_line(f"It is a linear probe: {_PROBES[result.probe]}.")
    if result.tested and num_named > 1:  # With one class, the events say all that there is to say.
        _print_accuracy(result)
        _print_verdict(result)
        _print_class_accuracy(result.per_class)
        if result.ablation:
            _print_ablation(result.ablation)
    if result.tested:
        output.print_line()
    _print_splits(result)


def _print_splits(result: "FinetuneResult") -> None:
    for split in result.splits or [result]:
        if split.timeline:
            _print_timeline_scores(split.timeline)
        seen = split.seen_in_training
        if seen:
            counts = f"{seen.correct:,} of {pluralize(seen.tested, 'test video')} correct"
            output.print_line(f"Seen in training, so no true score: {counts}")
        output.print_line(f"The run is in {output.format_path(split.run)}")
        if split.confusion:
            output.print_line(f"Its confusion matrix is {output.format_path(split.confusion)}")
        if split.timeline_picture:
            output.print_line(f"Its test timelines are drawn in {output.format_path(split.timeline_picture)}")


def _print_timeline_scores(scores: "TimelineScores") -> None:
    recordings = pluralize(scores.recordings, "test recording")
    output.print_line(f"Timelines of {recordings}, with {format_duration(scores.seconds)} scored")
    output.print_line(
        f"Frame accuracy: {scores.frame_accuracy:.1f}%, against {scores.largest_class:.1f}% for always "
        "answering the largest class"
    )
    worst = sorted(scores.events.items(), key=lambda item: -item[1].missed - item[1].false_alarms)
    rows = [
        (name, f"{each.found:,}", f"{each.missed:,}", f"{each.false_alarms:,}", each.false_alarms_per_hour)
        for name, each in sorted(worst[:_MAX_CLASSES_SHOWN], key=lambda item: item[0])
    ]
    heading = "Events" if len(rows) == len(worst) else f"Events of the {len(rows)} hardest classes"
    output.print_line()
    output.print_table([heading, "Found", "Missed", "False alarms", "An hour"], rows, "<>>>>")
    output.print_line()
    output.print_line(
        "Found: a predicted event of the class lies mostly within a second of the labelled one."
    )
    if not scores.background_seconds:
        output.print_line("Alarms in unlabelled time are not counted. For that, give --fully-labelled.")
    output.print_line()


def _print_accuracy(result: "FinetuneResult") -> None:
    columns = dict(_SCORE_COLUMNS)
    if len(result.classes) <= 5:  # Top-5 cannot miss.
        del columns["top5"]

    results_by_name = {f"split {number}": split for number, split in enumerate(result.splits, 1)}
    results_by_name["mean" if result.splits else "trained"] = result
    rows = []
    for name, scores in results_by_name.items():
        if scores.top1 is not None:
            rows.append([name, *(f"{getattr(scores, field):.1f}" for field in columns)])

    headings = [heading for heading, _ in columns.values()]
    output.print_line()
    output.print_line(f"Accuracy on {pluralize(result.tested, 'test video')}, in per cent")
    output.print_table(["", *headings], rows, "<" + ">" * len(columns))
    output.print_line()
    for heading, meaning in columns.values():
        output.print_line(f"{heading}: {meaning}")


def _print_verdict(result: "FinetuneResult") -> None:
    if result.interval is None or result.verdict is None:
        return
    low, high = result.interval
    output.print_line()
    output.print_line(f"The classifier got {result.correct:,} of {result.tested:,} right.")
    output.print_line(f"With 95% confidence, its top-1 on such videos lies between {low:.0f} and {high:.0f}.")
    if result.splits:
        output.print_line("That interval is of one split's size, since splits share their videos.")
    output.print_line(result.verdict)


def _print_class_accuracy(per_class: dict[str, float]) -> None:
    hardest = sorted(per_class, key=lambda name: per_class[name])[:_MAX_CLASSES_SHOWN]
    heading = "Class" if len(hardest) == len(per_class) else f"The {len(hardest)} hardest classes"
    output.print_line()
    output.print_table([heading, "Top-1"], [(name, f"{per_class[name]:.1f}") for name in hardest], "<>")


def _print_ablation(top1_by_run: dict[str, float]) -> None:
    descriptions = {name: ablation.description for name, ablation in ABLATIONS.items()}
    descriptions[WHOLE_METHOD] = "all three parts"
    rows = [(name, f"{top1:.1f}", descriptions[name]) for name, top1 in top1_by_run.items()]
    output.print_line()
    output.print_line("Ablation: accuracy on the target's test videos, in per cent")
    output.print_table(["Run", "Top-1", "Adapted with"], rows, "<><")
