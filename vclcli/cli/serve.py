"""The `vcl serve` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import vclcli
from vclcli.cli import output
from vclcli.cli.footage_options import ExactOption, FootageOption
from vclcli.cli.options import (
    CheckpointOption,
    DeviceOption,
    JsonOption,
    OverridesOption,
    WeightsOption,
    parse_overrides,
)
from vclcli.support.reporting import log, pluralize

if TYPE_CHECKING:
    from vclcli.tasks.serve.serve import ServerInfo


def serve(
    data: FootageOption = None,
    checkpoint: CheckpointOption = None,
    labels: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Keep the labels in this CSV file, which `vcl prepare` reads. Any that it holds are shown.",
            show_default="in the workspace",
        ),
    ] = None,
    host: Annotated[
        str, Option(help="Listen on this address. One that other machines can reach needs --token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(help="Listen on this port. With 0, a free one is taken.")] = 8765,
    token: Annotated[
        str | None,
        Option(
            envvar="VCL_TOKEN",
            help="Ask clients for this secret, of 16 or more characters. Prefer the environment variable, "
            "since other users of a machine can see a command's flags.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Also answer to this host name, such as a proxy's. It needs --token."),
    ] = None,
    exact: ExactOption = False,
    weights: WeightsOption = None,
    settings: OverridesOption = None,
    device: DeviceOption = "auto",
    json: JsonOption = False,
) -> None:
    """Search, play and label videos in a browser, or through a JSON API.

    It prints the page's address, and keeps the model and the index in memory until you press Ctrl-C.
    """
    vclcli.serve(
        data,
        checkpoint,
        labels=labels,
        host=host,
        port=port,
        token=token,
        allow_hosts=allow_host or (),
        exact=exact,
        weights=weights,
        settings=parse_overrides(settings),
        device=device,
        on_ready=output.print_json if json else _announce,
    )


def _announce(server: "ServerInfo") -> None:
    output.print_line(f"Serving {pluralize(server.videos, 'video')} at {server.url}")
    log.info("Labels go to %s", output.format_path(server.labels))
    log.info("%sPress Ctrl-C to stop.", "The page asks for the token. " if server.needs_token else "")
