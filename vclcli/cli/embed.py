from pathlib import Path
from typing import Annotated

from typer import Option

import vclcli
from vclcli.cli import output
from vclcli.cli.options import Data, Device, Json, Run
from vclcli.support import workspace
from vclcli.support.report import counted


def embed(
    data: Data = None,
    checkpoint: Run = None,
    out: Annotated[
        Path | None, Option(help="The .npz file to write.", show_default="in the workspace")
    ] = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Write a vector for each video, or for each segment of a long one."""
    names = (path.with_suffix(".npz") for path in workspace.numbered(workspace.home() / "vectors"))
    out = out or next(path for path in names if not path.exists())
    result = vclcli.embed(data, checkpoint, out, device=device)
    count, dimensions = result.vectors.shape
    if json:
        output.as_json({"out": result.out, "vectors": count, "dimensions": dimensions})
    else:
        output.line(f"Wrote {counted(count, 'vector')} of {dimensions} numbers to {output.shortened(out)}")
