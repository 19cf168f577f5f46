"""The `vcl` command. It exits with 0 on success, 2 after a wrong call and 1 after any other failure."""

import inspect
import io
import shlex
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from vclcli.cli import (
    bench,
    compare,
    cut,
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
    serve,
    track,
    visualize,
)
from vclcli.cli.examples import format_epilog
from vclcli.cli.options import MultiValueCommand
from vclcli.support.errors import NoModelError, RankZeroError, UsageError, VclError
from vclcli.support.reporting import configure_logging, print_message
from vclcli.support.spinning import limit_spinning
from vclcli.support.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_VERBS_BY_PANEL: dict[str, tuple[Callable[..., None], ...]] = {
    "Get started": (demo.demo,),
    "Prepare videos": (prepare.prepare, dedupe.dedupe),
    "Train a model": (pretrain.pretrain, finetune.finetune, recipes.recipes, bench.bench),
    "Use a model": (
        retrieve.retrieve,
        predict.predict,
        serve.serve,
        cut.cut,
        localize.localize,
        track.track,
        embed.embed,
        export.export,
    ),
    "Inspect data and runs": (info.info, compare.compare, visualize.visualize),
}


def _format_help(verb: Callable[..., None]) -> str:
    """Returns a verb's docstring with each paragraph on one line, since Typer keeps line breaks."""
    paragraphs = inspect.cleandoc(verb.__doc__ or "").split("\n\n")
    return "\n\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)


for panel, verbs in _VERBS_BY_PANEL.items():
    for verb in verbs:
        app.command(
            cls=MultiValueCommand,
            help=_format_help(verb),
            epilog=format_epilog(verb.__name__),
            rich_help_panel=panel,
        )(verb)


def _show_version(requested: bool) -> None:
    if requested:
        output.print_line(f"vcl {__version__}")
        raise typer.Exit


@app.callback()
def _vcl(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Train video models by contrastive learning, and use them to search, classify and track.

    Run `vcl demo` to see it work. For your own videos, run `vcl prepare`, `vcl pretrain` and `vcl retrieve`.

    Results go to the workspace, which is the folder vcl-work, or the one that VCL_HOME names.
    """


def main() -> None:
    """Runs the command line, and reports a `VclError` as a message without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    configure_logging()
    try:
        with limit_spinning():
            app(prog_name="vcl")
    except RankZeroError:
        sys.exit(1)
    except VclError as error:
        print_message(str(error), "Error")
        if isinstance(error, NoModelError):
            print_message(f"  {shlex.join(['vcl', *sys.argv[1:], *error.flags])}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
