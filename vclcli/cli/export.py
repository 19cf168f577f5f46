from pathlib import Path
from typing import Annotated

from typer import Option

import vclcli
from vclcli.cli import output
from vclcli.cli.options import Json, Overwrite, Run


def export(
    checkpoint: Run = None,
    out: Annotated[
        Path | None,
        Option(help="A folder, or one .onnx or .safetensors file.", show_default="in the workspace"),
    ] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write a run's encoder or classifier as ONNX and as safetensors."""
    result = vclcli.export(checkpoint, out, overwrite=overwrite)
    if json:
        output.as_json(result)
        return
    files = {
        "ONNX, from frames": result.onnx,
        "Weights": result.safetensors,
        "Backbone, by its library's names": result.backbone,
        "Description": result.description,
    }
    output.table(None, [(name, output.shortened(path)) for name, path in files.items() if path], "<<")
