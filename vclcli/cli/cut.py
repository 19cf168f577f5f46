"""The `vcl cut` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import vclcli
from vclcli.cli import output
from vclcli.cli.options import ColumnOption, JsonOption, OverwriteOption
from vclcli.support.errors import require
from vclcli.support.reporting import format_time_range, log, pluralize

if TYPE_CHECKING:
    from vclcli.tasks.cut.cutter import CutClip


def cut(
    source: Annotated[
        str,
        Argument(
            help="A file with the --json rows of retrieve, predict or dedupe, or a list of time ranges such "
            "as a CSV file. - reads either from stdin. With --at, it is a video.",
            show_default=False,
        ),
    ],
    out: Annotated[
        Path | None,
        Option(
            help="Write a clip for each moment into this folder, or join them into this .mp4 file.",
            show_default="a folder in the workspace",
        ),
    ] = None,
    at: Annotated[
        list[str] | None,
        Option(
            metavar="START-END",
            help="Cut this stretch of the video, as in --at 1:20-1:26. Repeat the flag for more stretches.",
        ),
    ] = None,
    pad: Annotated[
        float, Option(metavar="SECONDS", help="Add this much time before and after each moment.")
    ] = 0.0,
    captions: Annotated[
        bool, Option(help="In a reel, show the file, the time, the label and the score below each moment.")
    ] = True,
    column: ColumnOption = None,
    frame_rate: Annotated[
        float, Option(help="Take folders of frames and TIFF stacks to have this many frames a second.")
    ] = 25.0,
    overwrite: OverwriteOption = False,
    json: JsonOption = False,
) -> None:
    """Write moments of videos as playable clips, or join them into one captioned reel.

    The clips are cut from the sources, exact to the frame and with their sound. It needs no model.
    """
    require(
        source != "-" or (sys.stdin is not None and not sys.stdin.isatty()),
        "`-` reads rows from a pipe, as in: vcl predict long.mp4 --json | vcl cut - --out clips/",
    )
    clips = vclcli.cut(
        sys.stdin.buffer if source == "-" else source,
        out,
        at=at or (),
        pad=pad,
        captions=captions,
        column=column or (),
        frame_rate=frame_rate,
        overwrite=overwrite,
    )
    is_reel = out is not None and not out.expanduser().is_dir()
    place = output.format_path(clips[0].out if is_reel else clips[0].out.parent)
    seconds = sum(clip.seconds for clip in clips)
    summary = f"Wrote {pluralize(len(clips), 'moment')}, {seconds:,.1f} s in all, to {place}"
    if json:
        for clip in clips:
            output.print_json(clip)
        log.info("%s", summary)
        return
    _print_clips(clips, is_reel)
    output.print_line(summary)


def _print_clips(clips: "list[CutClip]", is_reel: bool) -> None:
    if not is_reel:
        rows = [[f"{clip.seconds:.2f}", str(clip.frames), output.format_path(clip.out)] for clip in clips]
        output.print_table(["seconds", "frames", "clip"], rows, ">><")
        return
    rows = [
        [
            format_time_range(clip.offset, clip.offset + clip.seconds),
            format_time_range(clip.start, clip.end),
            clip.label,
            output.format_path(clip.path),
        ]
        for clip in clips
    ]
    output.print_table(["in the reel", "in the video", "label", "video"], rows, "<<<<")
