from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import vclcli
from vclcli.cli import output
from vclcli.cli.options import Changes, Data, Device, Devices, Json, Overwrite, Run, Weights, changes_from
from vclcli.support import workspace
from vclcli.support.errors import explained
from vclcli.support.machine import place
from vclcli.support.report import counted

if TYPE_CHECKING:
    from vclcli.tasks.retrieval.embed import Embeddings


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
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write a vector for each video, or for each segment of a long one."""
    result = vclcli.embed(
        data,
        checkpoint,
        out,
        weights=weights,
        settings=changes_from(settings),
        device=device,
        devices=devices,
        overwrite=overwrite,
    )
    if not place().rank:
        _show(result, result.out or _save_in_workspace(result), json)


@explained
def _save_in_workspace(result: "Embeddings") -> Path:
    with workspace.reserved("vectors", ".npz") as path:
        result.save(path)
    return path


def _show(result: "Embeddings", out: Path, json: bool) -> None:
    count, dimensions = result.vectors.shape
    if json:
        output.as_json({"out": out, "vectors": count, "dimensions": dimensions})
    else:
        output.line(f"Wrote {counted(count, 'vector')} of {dimensions} numbers to {output.shortened(out)}")
