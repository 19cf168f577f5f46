from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import vclcli
from vclcli.cli import output
from vclcli.cli.options import Data, Json
from vclcli.support.errors import require
from vclcli.support.report import clock, counted


def pretrain(
    recipe: Annotated[str, typer.Argument(help="A name from `vcl recipes`, or a YAML file.")] = "quick",
    data: Data = None,
    out: Annotated[Path | None, Option(help="The run's folder.", show_default="in the workspace")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a key of the recipe. Repeat for more."),
    ] = None,
    steps: Annotated[int | None, Option(help="Train for this many steps.")] = None,
    minutes: Annotated[float | None, Option(help="Train for this long, loading included.")] = None,
    seed: Annotated[int | None, Option(help="Seeds the weights and the batches.", show_default="0")] = None,
    device: Annotated[str | None, Option(help="auto, cpu, cuda, cuda:N or mps.", show_default="auto")] = None,
    paper: Annotated[bool, Option("--paper", help="Use the paper's backbone, clip and schedule.")] = False,
    resume: Annotated[bool, Option("--resume", help="Carry on from the last checkpoint.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
    json: Json = False,
) -> None:
    """Train an encoder on the training videos, without labels."""
    changes = {}
    for setting in settings or []:
        key, equals, value = setting.partition("=")
        require(bool(equals), f"--set {setting}: write it as KEY=VALUE, such as --set batch_size=32.")
        changes[key] = value.strip()
    result = vclcli.pretrain(
        recipe,
        data,
        out,
        settings=changes,
        steps=steps,
        minutes=minutes,
        seed=seed,
        device=device,
        paper=paper,
        resume=resume,
        overwrite=overwrite,
    )
    if json:
        output.as_json(result)
    else:
        output.line(
            f"Trained {counted(result.steps, 'step')} in {clock(result.seconds)}: loss {result.loss:.3f}, "
            f"{result.clips_per_second:,.0f} clips a second"
        )
        output.line(f"The run is in {output.shortened(result.run)}")
