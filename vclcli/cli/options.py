"""The flags that several verbs share, and the parsing of flags that take several values."""

import codecs
import os
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from vclcli.support.errors import UsageError, require
from vclcli.support.machine import get_rank_info

MAX_STDIN_BYTES = 256 * 2**20
_NUMBER_FLAGS = ("--seed", "--k", "-k")  # Their values may also have commas between them.


def complete_recipe_name(incomplete: str) -> list[str]:
    """Returns the recipes whose names start with what was typed, for shell completion."""
    from vclcli.training.recipes.files import list_recipe_names

    return [name for name in list_recipe_names() if name.startswith(incomplete)]


_DEVICE_HELP = "Compute on this device: cpu, cuda, cuda:N, mps, or auto for a GPU if there is one."

RecipeArgument = Annotated[
    str | None,
    Argument(
        help="The recipe, which holds the training method and its settings. Give a name from `vcl recipes`, "
        "or a YAML file.",
        show_default="one that suits the footage and this machine",
        autocompletion=complete_recipe_name,
    ),
]
JsonOption = Annotated[
    bool, Option("--json", help="Print the result as JSON: one object, or one line for each row of a list.")
]
DataOption = Annotated[
    Path | None,
    Option(
        help="Use this prepared set, which is a folder that `vcl prepare` wrote.", show_default="the newest"
    ),
]
CheckpointOption = Annotated[
    Path | None,
    Option(
        help="Use the model in this training run's folder, or in this checkpoint file.",
        show_default="the newest suitable run",
    ),
]
DeviceOption = Annotated[str, Option(help=_DEVICE_HELP)]
DevicesOption = Annotated[
    int | None,
    Option(metavar="N", help="Share the work among N processes, one for each GPU.", show_default="1"),
]
WeightsOption = Annotated[
    str | None,
    Option(
        metavar="NAME|PATH",
        help="Use pretrained weights. Give hf: and the name of a model on the Hugging Face hub, such a "
        "model's folder, a timm model's name, or a file.",
    ),
]
OverridesOption = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override one key of the recipe, as in --set size=64. Repeat the flag for more keys.",
    ),
]
ColumnOption = Annotated[
    list[str] | None,
    Option(
        metavar="MEANING=COLUMN",
        help="Say what a column of the table means, by its heading or its number, or pass over it with "
        "ignore=COLUMN. Repeat the flag for more columns, or give all their meanings in order, with commas.",
    ),
]
RunFolderOption = Annotated[
    Path | None,
    Option(help="Write the run's checkpoint and logs to this folder.", show_default="in the workspace"),
]
StepsOption = Annotated[int | None, Option(help="Train for this many optimiser steps.")]
MinutesOption = Annotated[
    float | None, Option(help="Train for this many minutes, including the time to load the data.")
]
SeedOption = Annotated[
    int | None, Option(help="Seed the initial weights and the sampling of batches.", show_default="0")
]
TrainingDeviceOption = Annotated[str | None, Option(help=_DEVICE_HELP, show_default="auto")]
PaperOption = Annotated[
    bool,
    Option("--paper", help="Use the network, the clips and the training schedule of the method's paper."),
]
ResumeOption = Annotated[bool, Option("--resume", help="Continue a stopped run from its last checkpoint.")]
OverwriteOption = Annotated[bool, Option("--overwrite", help="Replace the output if it exists already.")]


class MultiValueCommand(TyperCommand):
    """Lets `--k 1 5` stand for `--k 1 --k 5`, and likewise for every option that can be repeated."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Repeats the flag before each of its further values, and then parses as usual."""
        repeatable = {name for parameter in self.params if parameter.multiple for name in parameter.opts}
        # These would swallow a positional argument that follows them.
        repeatable -= {"--set", "--sweep", "--column", "--truth-column", "--where", "--at", "--out"}
        expanded: list[str] = []
        open_flag = ""  # This is the repeatable flag whose values are being read.
        for word in args:
            is_flag = word.startswith("-") and word != "-"
            if is_flag and open_flag and os.path.lexists(word):
                is_flag = False  # It is a file whose name starts with a hyphen.
            if is_flag:
                name = word.partition("=")[0]
                open_flag = name if name in repeatable else ""
            elif open_flag in _NUMBER_FLAGS and all(number.isdecimal() for number in word.split(",")):
                if expanded[-1] == open_flag:
                    expanded.pop()
                expanded += [each for number in word.split(",") for each in (open_flag, number)]
                continue
            elif open_flag in _NUMBER_FLAGS and expanded[-1] != open_flag:
                open_flag = ""  # It is a positional argument, as in `--seed 1 moco`.
            elif open_flag and expanded[-1] != open_flag:
                expanded.append(open_flag)
            expanded.append(word)
        return super().parse_args(ctx, expanded)


def parse_overrides(words: list[str] | None) -> dict[str, str]:
    """Returns the keys and values that were given as `--set KEY=VALUE`."""
    overrides = {}
    for word in words or []:
        require("=" in word, f"--set {word}: write it as KEY=VALUE, such as --set batch_size=32.")
        key, _, value = word.partition("=")
        overrides[key] = value.strip()
    return overrides


def expand_stdin_paths(words: list[str]) -> list[str]:
    """Returns the arguments, with `-` replaced by the paths on stdin."""
    paths = []
    for word in words:
        if word == "-":
            paths += _read_stdin_paths()
        else:
            paths.append(word)
    return paths


def _read_stdin_paths() -> list[str]:
    """Reads paths that are separated by line ends or by NUL bytes."""
    if get_rank_info().rank:  # Rank 0 reads them all.
        return []
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("`-` reads paths from a pipe, as in: find videos -name '*.mp4' | vcl ... -")
    raw = sys.stdin.buffer.read(MAX_STDIN_BYTES + 1)
    if len(raw) > MAX_STDIN_BYTES:
        raise UsageError(
            f"The paths on stdin are over the limit of {MAX_STDIN_BYTES:,} bytes. Name their folder."
        )
    raw = raw.removeprefix(codecs.BOM_UTF8)
    lines = raw.split(b"\0") if b"\0" in raw else raw.splitlines()
    names = [os.fsdecode(line) for line in lines]
    # Spaces and quotes round a name are dropped, unless a file really has that name.
    return [name if os.path.lexists(name) else name.strip().strip('"') for name in names if name.strip()]
