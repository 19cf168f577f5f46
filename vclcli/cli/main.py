"""The `vcl` command, and how it ends: 0 for success, 2 for a wrong call, 1 for any other failure."""

import io
import sys
from typing import Annotated

import typer

from vclcli.cli import (
    bench,
    compare,
    dedupe,
    demo,
    embed,
    export,
    finetune,
    info,
    localize,
    output,
    predict,
    prepare,
    pretrain,
    recipes,
    retrieve,
    track,
    visualize,
)
from vclcli.cli.options import ManyValues
from vclcli.support.errors import ToldElsewhere, UsageError, VclError
from vclcli.support.report import notice, show_notices
from vclcli.support.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(prepare.prepare)
app.command()(pretrain.pretrain)
for many in (
    finetune.finetune,
    predict.predict,
    retrieve.retrieve,
    track.track,
    compare.compare,
    visualize.visualize,
):
    app.command(cls=ManyValues)(many)
for verb in (
    localize.localize,
    embed.embed,
    export.export,
    info.info,
    bench.bench,
    dedupe.dedupe,
    recipes.recipes,
    demo.demo,
):
    app.command()(verb)


def _show_version(asked: bool) -> None:
    if asked:
        output.line(f"vcl {__version__}")
        raise typer.Exit


@app.callback()
def _vcl(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Contrastive learning on video. Start with `vcl demo`, or with prepare, pretrain and retrieve."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    show_notices()
    try:
        app(prog_name="vcl")
    except ToldElsewhere:
        sys.exit(1)
    except VclError as error:
        notice(str(error), "Error")
        sys.exit(2 if isinstance(error, UsageError) else 1)
