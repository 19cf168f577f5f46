"""The command `vcl pretrain`."""

import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import vclcli
from vclcli.cli import options, output
from vclcli.support import workspace
from vclcli.support.errors import require
from vclcli.support.reporting import format_duration, pluralize

if TYPE_CHECKING:
    from vclcli.tasks.pretrain.pretrain import PretrainResult

_SWEEP_VALUE = re.compile(r"[\d.e-]+$|.*[=,]")


def pretrain(
    recipes: Annotated[
        list[str] | None,
        Argument(
            metavar="[RECIPE]...",
            help="The recipe, which holds the training method and its settings. Give a name from `vcl "
            "recipes`, or a YAML file. Give several to train each of them.",
            show_default="one that suits the footage and this machine",
            autocompletion=options.complete_recipe_name,
        ),
    ] = None,
    data: options.DataOption = None,
    out: Annotated[
        Path | None,
        Option(
            help="Write the run's checkpoint and logs to this folder. Several runs each get a folder in it.",
            show_default="in the workspace",
        ),
    ] = None,
    settings: options.OverridesOption = None,
    sweep: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=A,B",
            help="Train a run for each of these values of a key, as in --sweep temperature=0.1,0.2. Repeat "
            "the flag to try all combinations with other keys.",
        ),
    ] = None,
    weights: options.WeightsOption = None,
    steps: options.StepsOption = None,
    minutes: options.MinutesOption = None,
    seed: Annotated[
        list[int] | None,
        Option(
            metavar="N...",
            help="Seed the initial weights and the sampling of batches. Give several for a run of each.",
            show_default="0",
        ),
    ] = None,
    device: options.TrainingDeviceOption = None,
    devices: options.DevicesOption = None,
    paper: options.PaperOption = False,
    resume: options.ResumeOption = False,
    overwrite: options.OverwriteOption = False,
    json: options.JsonOption = False,
) -> None:
    """Train an encoder on the training videos, without labels.

    The recipe chooses the method and its settings, and `vcl recipes` lists the built-in ones. Checkpoints are
    saved as training goes, so a run that is stopped can be carried on with --resume.

    Several recipes, several seeds or a --sweep make an experiment, with one run for each combination. If it
    is stopped, the same command carries it on.
    """
    recipes, seeds = recipes or [], seed or []
    shared: dict[str, Any] = {
        "data": data,
        "out": out,
        "weights": weights,
        "settings": options.parse_overrides(settings),
        "steps": steps,
        "minutes": minutes,
        "device": device,
        "devices": devices,
        "paper": paper,
        "resume": resume,
        "overwrite": overwrite,
    }
    for word in recipes if sweep else ():
        require(
            Path(word).exists() or not _SWEEP_VALUE.match(word),
            f"{word}: it is no recipe. Put commas between the values of a --sweep, and repeat the flag for "
            "each key.",
        )
    # One more run for an experiment's folder joins the others, and does not make that folder a run.
    joins_experiment = out is not None and any(out.glob(f"*=*/{workspace.CHECKPOINT_FILE}"))
    is_experiment = len(recipes) > 1 or len(seeds) > 1 or bool(sweep) or joins_experiment
    if is_experiment:
        results = vclcli.experiment(recipes, seeds=seeds, sweep=_parse_sweep(sweep or []), **shared)
    else:
        results = [vclcli.pretrain(next(iter(recipes), None), seed=next(iter(seeds), None), **shared)]
    if json:
        for result in results:
            output.print_json(result)
    elif is_experiment:
        _print_experiment(results, out)
    else:
        _print_run(results[0])


def _parse_sweep(words: list[str]) -> dict[str, list[str]]:
    sweep: dict[str, list[str]] = {}
    for word in words:
        key, _, text = word.partition("=")
        values = [value.strip() for value in text.split(",")]
        require(all(values), f"--sweep {word}: write it as KEY=A,B, such as --sweep temperature=0.1,0.2.")
        sweep.setdefault(key, []).extend(values)
    return sweep


def _print_run(result: "PretrainResult") -> None:
    output.print_line(
        f"Trained {pluralize(result.steps, 'step')} in {format_duration(result.seconds)}: final loss "
        f"{result.loss:.3f}, {result.clips_per_second:,.0f} clips a second"
    )
    output.print_line(f"The run is in {output.format_path(result.run)}")


def _print_experiment(results: "list[PretrainResult]", out: Path | None) -> None:
    rows = [
        [each.run.name, f"{each.steps:,}", format_duration(each.seconds), f"{each.loss:.3f}"]
        for each in results
    ]
    output.print_table(["run", "steps", "time", "final loss"], rows, "<>>>")
    folders = [os.fspath(out)] if out else [os.path.relpath(each.run) for each in results]
    command = shlex.join(["vcl", "compare", *folders])
    output.print_line(
        f"The runs are in {output.format_path(results[0].run.parent)}. `{command}` scores them."
    )
