import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.filesize import decimal

import vclcli
from vclcli.cli import output
from vclcli.cli.options import Json, Overwrite
from vclcli.support.report import clock, counted, first_few

if TYPE_CHECKING:
    from vclcli.tasks.info import DataInfo, RunInfo, VideoInfo


def info(
    path: Annotated[Path, typer.Argument(help="A video, prepared data or a run.")],
    sheet: Annotated[Path | None, typer.Option(help="Write the contact sheet to this .png or .jpg.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Describe a video, prepared data or a run."""
    found = vclcli.info(path, sheet=sheet, overwrite=overwrite)
    if json:
        output.as_json(found)
    elif found.kind == "video":
        _show_video(found)
    elif found.kind == "data":
        _show_data(found)
    else:
        _show_run(found)


def _show(facts: dict[str, object]) -> None:
    output.table(None, [(name, value) for name, value in facts.items() if value], "<<")


def _show_video(video: "VideoInfo") -> None:
    _show(
        {
            "Video": output.shortened(video.path),
            "Picture": f"{video.width}x{video.height} as displayed, {video.codec}",
            "Length": f"{video.seconds:.2f} s, {counted(video.frames, 'frame')}, {video.fps:g} a second",
            "Sheet": video.sheet and output.shortened(video.sheet),
        }
    )


def _show_data(data: "DataInfo") -> None:
    sides = ", ".join(f"{count:,} {split}" for split, count in data.splits.items())
    lengths = ", ".join(f"{name} {data.seconds[name]:.1f} s" for name in ("shortest", "median", "longest"))
    _show(
        {
            "Data": output.shortened(data.path),
            "Source": "a list of paths" if data.source == "-" else output.shortened(data.source),
            "Videos": f"{data.videos:,} ({sides}), as {counted(data.segments, 'sample')}",
            "Length": f"{clock(data.seconds['total'])} in all; {lengths}",
            "Size": decimal(data.bytes),
            "Skipped": f"{len(data.skipped):,}",
            "Missing": data.missing and f"{len(data.missing):,}: {first_few(data.missing, 1)}",
            "Sheet": data.sheet and output.shortened(data.sheet),
        }
    )
    if data.classes:
        output.line()
        rows = [(label, *counts.values()) for label, counts in data.classes.items()]
        output.table(["Class", *data.splits], rows, "<" + ">" * len(data.splits))
    for title, problems in (("Skipped", data.skipped), ("Kept, with a warning", data.warnings)):
        if problems:
            output.line()
            output.line(f"{title}:")
        for problem in problems:
            output.line(f"  {output.shortened(problem.path)}: {problem.reason}")


def _show_run(run: "RunInfo") -> None:
    state = "finished" if run.finished else "not finished; carry on with --resume"
    _show(
        {
            "Run": output.shortened(run.path),
            "Recipe": run.recipe,
            "Training": f"{counted(run.steps, 'step')} in {clock(run.seconds)}, {state}",
            "Loss": f"{run.loss:.3f}",
            "Speed": f"{run.clips_per_second:,.0f} clips a second",
            "Encoder": counted(run.parameters, "parameter"),
            "Classes": run.classes and f"{len(run.classes):,}: {first_few(run.classes)}",
            "Data": output.shortened(run.data),
        }
    )
    output.line()
    for line in textwrap.wrap(" ".join(f"{key}={value}" for key, value in run.settings.items()), 80):
        output.line(line)
