"""The `vcl` command, and how it ends: 0 for success, 2 for a wrong call, 1 for any other failure."""

import io
import sys
from collections.abc import Callable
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
from vclcli.cli.examples import epilog
from vclcli.cli.options import ManyValues
from vclcli.support.errors import ToldElsewhere, UsageError, VclError
from vclcli.support.report import notice, show_notices
from vclcli.support.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_VERBS: tuple[Callable[..., None], ...] = (
    prepare.prepare,
    pretrain.pretrain,
    retrieve.retrieve,
    finetune.finetune,
    predict.predict,
    localize.localize,
    track.track,
    compare.compare,
    visualize.visualize,
    embed.embed,
    export.export,
    info.info,
    bench.bench,
    dedupe.dedupe,
    recipes.recipes,
    demo.demo,
)
for verb in _VERBS:
    app.command(cls=ManyValues, epilog=epilog(verb.__name__))(verb)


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
