"""Options that several verbs share, and lists of values."""

import codecs
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from vclcli.support.errors import UsageError

MAX_STDIN_BYTES = 256 * 2**20

Json = Annotated[bool, typer.Option("--json", help="Print JSON: one object, or one for each row.")]
Data = Annotated[Path | None, typer.Option(help="Prepared data.", show_default="the newest")]
Run = Annotated[Path | None, typer.Option(help="A run's folder or checkpoint.", show_default="the newest")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]


class ManyValues(TyperCommand):
    """Lets `--k 1 5` stand for `--k 1 --k 5`, and likewise for every option that can be repeated."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        repeatable = {name for parameter in self.params if parameter.multiple for name in parameter.opts}
        spelled: list[str] = []
        option = ""
        for word in args:
            if word.startswith("-") and word != "-" and not (option and os.path.lexists(word)):
                name = word.partition("=")[0]
                option = name if name in repeatable else ""
            elif option and spelled[-1] != option:
                spelled.append(option)
            spelled.append(word)
        return super().parse_args(ctx, spelled)


def paths_from(words: list[str]) -> list[str]:
    """The words, with `-` replaced by the paths on stdin."""
    return [path for word in words for path in (_stdin_paths() if word == "-" else [word])]


def _stdin_paths() -> list[str]:
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("`-` reads paths from a pipe, as in: find videos -name '*.mp4' | vcl ... -")
    raw = sys.stdin.buffer.read(MAX_STDIN_BYTES + 1)
    if len(raw) > MAX_STDIN_BYTES:
        raise UsageError(
            f"The paths on stdin are over the limit of {MAX_STDIN_BYTES:,} bytes. Name their folder."
        )
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UsageError("The paths on stdin are UTF-16. Save the list as UTF-8.")
    raw = raw.removeprefix(codecs.BOM_UTF8)
    names = map(os.fsdecode, raw.split(b"\0") if b"\0" in raw else raw.splitlines())
    return [name if os.path.lexists(name) else name.strip().strip('"') for name in names if name.strip()]
