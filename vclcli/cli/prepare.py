"""The command `vcl prepare`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import vclcli
from vclcli.cli import output
from vclcli.cli.options import ColumnOption, DevicesOption, JsonOption, expand_stdin_paths
from vclcli.data.build.decoder_pool import DEFAULT_STALL_TIMEOUT
from vclcli.data.store.entry_format import StoreSettings
from vclcli.data.store.transcripts import DEFAULT_TRANSCRIBER
from vclcli.support.reporting import format_truncated_list, log, pluralize

if TYPE_CHECKING:
    from vclcli.tasks.prepare.prepare import PrepareResult

_MAX_PROBLEMS_SHOWN = 50
_MAX_CLASSES_SHOWN = 12


def prepare(
    source: Annotated[
        list[str],
        typer.Argument(
            help="The videos to prepare: a folder, a list of videos (CSV, text, JSON or ELAN), or video "
            "files. Give - to read their paths from stdin."
        ),
    ],
    out: Annotated[
        Path | None, Option(help="Write the prepared set to this folder.", show_default="in the workspace")
    ] = None,
    splits: Annotated[
        Path | None,
        Option(
            help="Take splits and labels from this list of videos, or from this folder of lists, such as "
            "the split files of UCF101 or HMDB51."
        ),
    ] = None,
    split: Annotated[
        int | None, Option(help="Use this one of the numbered splits of UCF101 or HMDB51.", show_default="1")
    ] = None,
    column: ColumnOption = None,
    labels: Annotated[
        bool | None,
        Option(help="Take class labels from the folders' names and from lists.", show_default="labels"),
    ] = None,
    test_share: Annotated[
        float | None,
        Option(
            help="Hold out this fraction of each class as a random test split, if the source gives no split.",
            show_default="0.25 with classes, else 0",
        ),
    ] = None,
    seed: Annotated[int | None, Option(help="Seed the random test split.", show_default="0")] = None,
    size: Annotated[
        int | None,
        Option(
            help="Scale frames down until their short side is at most this many pixels.",
            show_default=str(StoreSettings.size),
        ),
    ] = None,
    frame_rate: Annotated[
        float | None,
        Option(
            help="Assume this many frames per second for folders of images and TIFF stacks.",
            show_default=f"{StoreSettings.frame_rate:g}",
        ),
    ] = None,
    segment: Annotated[
        float | None,
        Option(
            help="Cut videos into segments of this many seconds, each of which is one sample. "
            "Give 0 to keep videos whole.",
            show_default="10, for videos over 30 s",
        ),
    ] = None,
    shots: Annotated[
        bool | None, Option(help="Also cut videos at hard cuts between shots.", show_default="no-shots")
    ] = None,
    transcribe: Annotated[
        bool | None,
        Option(
            help="Let Whisper write timed captions for the videos that have speech, and neither subtitles "
            "nor listed captions.",
            show_default="no-transcribe",
        ),
    ] = None,
    transcriber: Annotated[
        str | None,
        Option(
            help="Transcribe with this Whisper model: a name on the Hugging Face hub, or a folder.",
            show_default=DEFAULT_TRANSCRIBER,
        ),
    ] = None,
    workers: Annotated[
        int | None, Option(help="Decode with this many processes.", show_default="one for each core")
    ] = None,
    devices: DevicesOption = None,
    timeout: Annotated[
        float, Option(help="Skip a file if its decoder gives no frame for this many seconds.")
    ] = DEFAULT_STALL_TIMEOUT,
    retry: Annotated[bool, Option("--retry", help="Try again the files that were skipped before.")] = False,
    overwrite: Annotated[
        bool,
        Option(
            "--overwrite",
            help="Forget the set's source, its remembered options and any edits to its manifest.",
        ),
    ] = False,
    json: JsonOption = False,
) -> None:
    """Decode videos once into a prepared set, which training and search read.

    The set holds a small copy of each video, with its label and its split (train or test). Your files are
    never changed. Run the command again after you add, change or delete videos: it decodes only what is new,
    and the set remembers its options.
    """
    is_single_path = len(source) == 1 and source != ["-"]
    result = vclcli.prepare(
        source[0] if is_single_path else expand_stdin_paths(source),
        out,
        splits=splits,
        split=split,
        column=column,
        labels=labels,
        test_share=test_share,
        seed=seed,
        size=size,
        frame_rate=frame_rate,
        segment=segment,
        shots=shots,
        transcribe=transcribe,
        transcriber=transcriber,
        workers=workers,
        devices=devices,
        timeout=timeout,
        retry=retry,
        overwrite=overwrite,
    )
    _log_problems(result)
    if json:
        output.print_json(result)
    else:
        _print_summary(result)


def _log_problems(result: "PrepareResult") -> None:
    report = os.path.join(output.format_path(result.data), "left-out.csv")
    for prefix, problems in (("Skipped ", result.skipped), ("", result.warnings)):
        for problem in problems[:_MAX_PROBLEMS_SHOWN]:
            log.warning("%s%s: %s.", prefix, output.format_path(problem.path), problem.reason)
        if len(problems) > _MAX_PROBLEMS_SHOWN:
            log.warning("%d more are in %s.", len(problems) - _MAX_PROBLEMS_SHOWN, report)
    if result.missing:
        subject = pluralize(len(result.missing), "listed video is", "listed videos are")
        log.warning("%s missing: %s. See %s.", subject, format_truncated_list(result.missing), report)


def _print_summary(result: "PrepareResult") -> None:
    videos = pluralize(result.videos, "video")
    if result.segments != result.videos:
        videos += f" ({pluralize(result.segments, 'segment')})"
    output.print_line(f"Prepared {videos} in {output.format_path(result.data)}")

    splits = f"{result.train:,} train, {result.test:,} test"
    num_others = result.videos - result.train - result.test
    if num_others:
        splits += f", {num_others:,} val or unused"
    output.print_line(f"Videos in each split: {splits}")
    if result.between:
        output.print_line(
            f"{result.between:,} of the videos are the unlabelled gaps between the listed time ranges."
        )
    if result.with_sound or result.with_text:
        output.print_line(
            f"Videos with audio: {result.with_sound:,}; with captions or subtitles: {result.with_text:,}"
        )
    if result.transcriber:
        output.print_line(
            f"Videos with model-made captions from {result.transcriber}: {result.with_transcript:,}; "
            f"without speech: {result.without_speech:,}"
        )

    if result.classes:
        names = format_truncated_list(result.class_names, _MAX_CLASSES_SHOWN)
        output.print_line(f"{pluralize(result.classes, 'class', 'classes')}: {names}")
    else:
        output.print_line("The videos have no labels.")
    if result.classes_from_folders:
        output.print_line("These are the folders' names. If the folders are not classes, add --no-labels.")

    files = (
        f"Files: {result.decoded:,} decoded, {result.unchanged:,} unchanged, {result.removed:,} removed, "
        f"{len(result.skipped):,} skipped, {result.ignored:,} ignored (not video)"
    )
    output.print_line(f"{files}; {result.transcribed:,} transcribed" if result.transcriber else files)
