from pathlib import Path
from typing import Annotated

from typer import Option

import vclcli
from vclcli.cli import output
from vclcli.cli.options import Changes, Data, Device, Devices, Json, Run, Weights, changes_from
from vclcli.support import workspace
from vclcli.support.report import counted


def embed(
    data: Data = None,
    checkpoint: Run = None,
    out: Annotated[
        Path | None, Option(help="The .npz file to write.", show_default="in the workspace")
    ] = None,
    weights: Weights = None,
    settings: Changes = None,
    device: Device = "auto",
    devices: Devices = None,
    json: Json = False,
) -> None:
    """Write a vector for each video, or for each segment of a long one."""
    out = out or workspace.new_file("vectors", ".npz")
    result = vclcli.embed(
        data,
        checkpoint,
        out,
        weights=weights,
        settings=changes_from(settings),
        device=device,
        devices=devices,
    )
    count, dimensions = result.vectors.shape
    if json:
        output.as_json({"out": result.out, "vectors": count, "dimensions": dimensions})
    else:
        output.line(f"Wrote {counted(count, 'vector')} of {dimensions} numbers to {output.shortened(out)}")
