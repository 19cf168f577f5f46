"""The command `vcl info`, and its descriptions of a video, a prepared set and a run."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.filesize import decimal
from typer import Argument, Option

import vclcli
from vclcli.cli import output
from vclcli.cli.options import JsonOption, OverwriteOption
from vclcli.support.reporting import NO_CLASS, format_duration, format_truncated_list, pluralize

if TYPE_CHECKING:
    from vclcli.data.build.manifest_rows import Problem
    from vclcli.tasks.info import DataInfo, RunInfo, VideoInfo

_TEXT_WIDTH = 80


def info(
    path: Annotated[Path, Argument(help="The video, prepared set or run to describe.")],
    sheet: Annotated[
        Path | None,
        Option(
            help="Write a contact sheet, which is a grid of frames, to this .png or .jpg file.",
            show_default="none for a video; in its own folder for a prepared set",
        ),
    ] = None,
    overwrite: OverwriteOption = False,
    json: JsonOption = False,
) -> None:
    """Describe a video, a prepared set or a training run."""
    result = vclcli.info(path, sheet=sheet, overwrite=overwrite)
    if json:
        output.print_json(result)
    elif result.kind == "video":
        _print_video(result)
    elif result.kind == "data":
        _print_data(result)
    else:
        _print_run(result)


def _print_facts(facts: dict[str, str]) -> None:
    output.print_table(None, facts.items(), "<<")


def _print_video(video: "VideoInfo") -> None:
    facts = {
        "Video": output.format_path(video.path),
        "Frame size": f"{video.width}x{video.height} pixels, as displayed",
        "Codec": video.codec,
        "Length": f"{video.seconds:.2f} s, {pluralize(video.frames, 'frame')} at {video.fps:g} fps",
    }
    if video.gaps:
        seconds = sum(end - start for start, end in video.gaps)
        facts["Without pictures"] = f"{seconds:.2f} s, in {pluralize(len(video.gaps), 'gap')}"
    if video.sheet:
        facts["Contact sheet"] = output.format_path(video.sheet)
    _print_facts(facts)


def _print_data(data: "DataInfo") -> None:
    splits = ", ".join(f"{count:,} {split}" for split, count in data.splits.items())
    lengths = ", ".join(f"{name} {data.seconds[name]:.1f} s" for name in ("shortest", "median", "longest"))
    facts = {"Prepared set": output.format_path(data.path)}
    if data.source:
        facts["Source"] = "a list of paths" if data.source == "-" else output.format_path(data.source)
    facts["Videos"] = f"{data.videos:,} ({splits})"
    facts["Samples"] = f"{data.segments:,}, each a short video or a segment of a long one"
    facts["Length"] = f"{format_duration(data.seconds['total'])} in all; {lengths}"
    facts["Size on disk"] = decimal(data.bytes)
    facts["Skipped"] = pluralize(len(data.skipped), "file")
    if data.missing:
        missing = pluralize(len(data.missing), "listed file")
        facts["Missing"] = f"{missing}: {format_truncated_list(data.missing, 1)}"
    if data.sheet:
        facts["Contact sheet"] = output.format_path(data.sheet)
    _print_facts(facts)

    if data.classes:
        rows = [(label, *counts.values()) for label, counts in data.classes.items()]
        output.print_line()
        output.print_line("Videos in each class and split")
        output.print_table(["Class", *data.splits], rows, "<" + ">" * len(data.splits))
    _print_problems("Skipped", data.skipped)
    _print_problems("Kept, with a warning", data.warnings)


def _print_problems(heading: str, problems: "list[Problem]") -> None:
    if not problems:
        return
    output.print_line()
    output.print_line(f"{heading}:")
    for problem in problems:
        output.print_line(f"  {output.format_path(problem.path)}: {problem.reason}")


def _print_run(run: "RunInfo") -> None:
    status = "finished" if run.finished else "not finished; carry on with --resume"
    facts = {
        "Run": output.format_path(run.path),
        "Recipe": run.recipe,
        "Training": f"{pluralize(run.steps, 'step')} in {format_duration(run.seconds)}, {status}",
        "Last loss": f"{run.loss:.3f}",
        "Throughput": f"{run.clips_per_second:,.0f} clips a second",
        "Encoder": pluralize(run.parameters, "parameter"),
    }
    if run.classes:
        facts["Classes"] = (
            f"{len(run.classes):,}: {format_truncated_list([name or NO_CLASS for name in run.classes])}"
        )
    if run.data:
        facts["Trained on"] = output.format_path(run.data)
    _print_facts(facts)

    output.print_line()
    output.print_line("Recipe keys:")
    keys = " ".join(f"{key}={value}" for key, value in run.settings.items())
    for line in textwrap.wrap(keys, _TEXT_WIDTH):
        output.print_line(line)
