from pathlib import Path
from typing import Annotated

from typer import Option

import vclcli
from vclcli.cli import output
from vclcli.cli.options import Device, Json


def demo(
    out: Annotated[Path | None, Option(help="A new folder.", show_default="in the workspace")] = None,
    seed: Annotated[int, Option(help="Seeds the videos and the training.")] = 0,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Generate videos that differ only in motion, learn from them, and show the gain."""
    result = vclcli.demo(out, seed=seed, device=device)
    if json:
        output.as_json(result)
    else:
        output.line(f"Recall in per cent, on {result.queries} videos that training never saw")
        output.recall_table(result.recall, result.untrained)
        output.line(
            f"Chance at R@1 is {result.chance:.1f}. See the neighbours: {output.shortened(result.html)}"
        )
