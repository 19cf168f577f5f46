"""The command `vcl export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import vclcli
from vclcli.cli import output
from vclcli.cli.options import (
    CheckpointOption,
    JsonOption,
    OverridesOption,
    OverwriteOption,
    WeightsOption,
    parse_overrides,
)


def export(
    checkpoint: CheckpointOption = None,
    out: Annotated[
        Path | None,
        Option(
            help="Write both formats into this folder, or one format to this .onnx or .safetensors file.",
            show_default="in the workspace",
        ),
    ] = None,
    weights: WeightsOption = None,
    settings: OverridesOption = None,
    overwrite: OverwriteOption = False,
    json: JsonOption = False,
) -> None:
    """Write a run's encoder or classifier, or pretrained weights, as ONNX and as safetensors.

    The ONNX model crops and resizes frames itself, so it runs without vcl.
    A JSON file beside it says how many frames to give it, and at what rate.
    """
    result = vclcli.export(
        checkpoint, out, weights=weights, settings=parse_overrides(settings), overwrite=overwrite
    )
    if json:
        output.print_json(result)
        return
    files = {
        "ONNX model": result.onnx,
        "Weights": result.safetensors,
        "Backbone for its own library": result.backbone,
        "Description": result.description,
    }
    rows = [(name, output.format_path(path)) for name, path in files.items() if path]
    output.print_table(("Wrote", "File"), rows, "<<")
