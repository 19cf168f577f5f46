"""The `vcl embed` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import vclcli
from vclcli.cli import output
from vclcli.cli.footage_options import FootageOption
from vclcli.cli.options import (
    CheckpointOption,
    DeviceOption,
    DevicesOption,
    JsonOption,
    OverridesOption,
    OverwriteOption,
    WeightsOption,
    parse_overrides,
)
from vclcli.support import workspace
from vclcli.support.errors import translate_os_errors
from vclcli.support.machine import get_rank_info
from vclcli.support.reporting import pluralize

if TYPE_CHECKING:
    from vclcli.tasks.embed import Embeddings


def embed(
    data: FootageOption = None,
    checkpoint: CheckpointOption = None,
    out: Annotated[
        Path | None, Option(help="The NumPy .npz file to write.", show_default="in the workspace")
    ] = None,
    weights: WeightsOption = None,
    settings: OverridesOption = None,
    device: DeviceOption = "auto",
    devices: DevicesOption = None,
    overwrite: OverwriteOption = False,
    json: JsonOption = False,
) -> None:
    """Write an embedding for each video, or for each segment of a long one.

    The file holds the unit vectors, and the path, start, end, label and split of each.
    """
    embeddings = vclcli.embed(
        data,
        checkpoint,
        out,
        weights=weights,
        settings=parse_overrides(settings),
        device=device,
        devices=devices,
        overwrite=overwrite,
    )
    if get_rank_info().rank != 0:
        return

    from vclcli.tasks.embed import EmbedSummary

    count, dimensions = embeddings.vectors.shape
    path = embeddings.out or _save_in_workspace(embeddings)
    if json:
        output.print_json(EmbedSummary(out=path, vectors=count, dimensions=dimensions))
    else:
        vectors = pluralize(count, "vector")
        output.print_line(f"Wrote {vectors} of {dimensions} dimensions to {output.format_path(path)}")


@translate_os_errors
def _save_in_workspace(embeddings: "Embeddings") -> Path:
    with workspace.reserve_path("vectors", ".npz") as path:
        embeddings.save(path)
    return path
