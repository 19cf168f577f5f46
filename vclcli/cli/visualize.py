"""The command `vcl visualize`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import vclcli
from vclcli.cli import output
from vclcli.cli.options import (
    DataOption,
    DeviceOption,
    JsonOption,
    OverridesOption,
    OverwriteOption,
    WeightsOption,
    complete_recipe_name,
    parse_overrides,
)


def visualize(
    kind: Annotated[
        str,
        Argument(
            help="What to draw: kernels (the first layer's weights), activations (where a video excites the "
            "network), embedding (a t-SNE map of a prepared set) or views (the clips of a training step)."
        ),
    ],
    video: Annotated[Path | None, Argument(help="The video to draw activations on.")] = None,
    checkpoint: Annotated[
        list[Path] | None,
        Option(
            metavar="RUN...",
            help="The run or export to draw. Kernels and activations show up to 12 side by side.",
            show_default="the newest",
        ),
    ] = None,
    data: DataOption = None,
    recipe: Annotated[
        str | None,
        Option(
            help="The recipe whose views to draw: a name from `vcl recipes`, or a YAML file.",
            show_default="quick",
            autocompletion=complete_recipe_name,
        ),
    ] = None,
    weights: WeightsOption = None,
    settings: OverridesOption = None,
    out: Annotated[
        Path | None,
        Option(
            help="The file to write. Its suffix chooses a picture (.png), a video (.mp4) or a page (.html).",
            show_default="in the workspace",
        ),
    ] = None,
    seed: Annotated[
        int | None,
        Option(help="The seed that chooses the samples for an embedding or for views.", show_default="0"),
    ] = None,
    device: DeviceOption = "auto",
    overwrite: OverwriteOption = False,
    json: JsonOption = False,
) -> None:
    """Draw a network's first-layer kernels, activations or embedding, or the clips that it trains on."""
    result = vclcli.visualize(
        kind,
        video,
        checkpoint=checkpoint,
        data=data,
        recipe=recipe,
        weights=weights,
        settings=parse_overrides(settings),
        out=out,
        seed=seed,
        device=device,
        overwrite=overwrite,
    )
    if json:
        output.print_json(result)
    else:
        output.print_line(f"Wrote {output.format_path(result.out)}")
