"""The command `vcl track`, and its table of scores."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import vclcli
from vclcli.cli import output
from vclcli.cli.footage_options import AtOption
from vclcli.cli.options import ColumnOption, DeviceOption, JsonOption, OverwriteOption, parse_overrides
from vclcli.support.reporting import log, pluralize

if TYPE_CHECKING:
    from vclcli.tasks.track.result import TrackingResult
    from vclcli.tracking.metrics.scores import TrackingScores

_INPUTS = "Inputs"
_TRACKER = "Tracker"
_APPEARANCE = "Appearance (ReID)"

_LEGEND = (
    "HOTA: detection and association accuracy, combined in equal parts.",
    "MOTA: 100 minus misses, false boxes and switches per 100 true boxes.",
    "IDF1: the F1 score of the boxes when each object may have only one track.",
    "Switches: how often an object changes to another track. Fewer is better.",
)
_SAMOTA_LEGEND = "sAMOTA: MOTA of the 3D boxes, scaled and averaged over score thresholds."


def track(
    detections: Annotated[
        Path,
        Argument(
            help="A file of detections (MOTChallenge, KITTI, COCO's JSON or CSV), a folder of YOLO's text "
            "files, a folder of sequences, or a video to run the detector on."
        ),
    ],
    out: Annotated[
        Path | None,
        Option(
            help="Write the tracks to this .txt or .jsonl file, or to one file per sequence in this folder.",
            show_default="in the workspace",
        ),
    ] = None,
    video: Annotated[
        Path | None,
        Option(help="The video, or folder of frames, that the 2D boxes are from.", rich_help_panel=_INPUTS),
    ] = None,
    at: AtOption = None,
    truth: Annotated[
        Path | None,
        Option(help="Score the tracks against these ground-truth tracks.", rich_help_panel=_INPUTS),
    ] = None,
    calib: Annotated[
        Path | None,
        Option(
            help="KITTI's calibration file, which relates 3D boxes to the image.", rich_help_panel=_INPUTS
        ),
    ] = None,
    oxts: Annotated[
        Path | None,
        Option(help="KITTI's record of the vehicle's own motion. It needs --calib.", rich_help_panel=_INPUTS),
    ] = None,
    lidar: Annotated[
        Path | None,
        Option(
            help="KITTI's folder of lidar scans, for appearance and --film. It needs --calib.",
            rich_help_panel=_INPUTS,
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(metavar="NAME...", help="Track only these sequences.", rich_help_panel=_INPUTS),
    ] = None,
    classes: Annotated[
        list[str] | None, Option(metavar="NAME...", help="Track only these classes.", rich_help_panel=_INPUTS)
    ] = None,
    scores: Annotated[
        str,
        Option(
            help="The scale of the detections' scores: probability, logit or percent. With auto, their range "
            "decides.",
            rich_help_panel=_INPUTS,
        ),
    ] = "auto",
    column: ColumnOption = None,
    truth_column: Annotated[
        list[str] | None,
        Option(metavar="MEANING=COLUMN", help="Like --column, for the columns of --truth."),
    ] = None,
    frame_size: Annotated[
        str | None,
        Option(
            metavar="WIDTHxHEIGHT",
            help="The size of the picture that the boxes refer to. Boxes in fractions, such as YOLO's, need "
            "it if there is no video.",
            show_default="the video's",
            rich_help_panel=_INPUTS,
        ),
    ] = None,
    frame_rate: Annotated[
        float | None,
        Option(
            help="The frames per second, for --at and for rows that have a time in place of a frame.",
            show_default="the video's",
            rich_help_panel=_INPUTS,
        ),
    ] = None,
    detector: Annotated[
        str | None,
        Option(
            metavar="NAME|FOLDER",
            help="The Hugging Face detector to run on a video that has no detections. Its boxes are "
            "kept, and used again.",
            show_default="facebook/detr-resnet-50",
            rich_help_panel=_INPUTS,
        ),
    ] = None,
    detect_every: Annotated[
        int | None,
        Option(
            metavar="FRAMES",
            help="Run the detector at least this often. Optical flow carries its boxes through the frames "
            "between.",
            show_default="2",
            rich_help_panel=_INPUTS,
        ),
    ] = None,
    merge_classes: Annotated[
        bool,
        Option(
            help="Give one class to an object that has 2D boxes of several, such as car and truck.",
            rich_help_panel=_INPUTS,
        ),
    ] = True,
    preset: Annotated[
        str,
        Option(
            help="The tracker: vcl, or one of the baselines sort (2D), bytetrack (2D), ab3dmot (3D) and "
            "mahalanobis.",
            rich_help_panel=_TRACKER,
        ),
    ] = "vcl",
    offline: Annotated[
        bool,
        Option(
            "--offline",
            help="Use later frames too, to join tracklets, drop doubtful tracks, fill gaps and smooth.",
            rich_help_panel=_TRACKER,
        ),
    ] = False,
    camera: Annotated[
        bool,
        Option(
            help="Compensate for the camera's pan, zoom and roll in 2D. They are estimated from the video if "
            "there is one, and from the boxes. --no-camera turns off both.",
            rich_help_panel=_TRACKER,
        ),
    ] = True,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="Change a key of the tracker, with --learn of the recipe appearance, or with --weights of "
            "their encoder. Repeat it for more.",
            rich_help_panel=_TRACKER,
        ),
    ] = None,
    weights: Annotated[
        str | None,
        Option(
            metavar="NAME|PATH",
            help="Tell objects apart by a pretrained image model, such as resnet18.a1_in1k or "
            "hf:facebook/dinov2-small. It needs a video. With --learn, a head is trained on top.",
            rich_help_panel=_APPEARANCE,
        ),
    ] = None,
    learn: Annotated[
        bool,
        Option(
            "--learn",
            help="Train ReID embeddings on the tracker's own tracks, without labels, and track with them. It "
            "needs a video or --lidar.",
            rich_help_panel=_APPEARANCE,
        ),
    ] = False,
    resume: Annotated[
        bool,
        Option(
            "--resume",
            help="With --learn, carry on the run in --checkpoint, or else the newest appearance run. The "
            "detections and settings must be the same.",
            rich_help_panel=_APPEARANCE,
        ),
    ] = False,
    checkpoint: Annotated[
        Path | None,
        Option(
            help="Track with the embeddings of this finished --learn run, without training. With --learn "
            "--resume, it is the run to carry on.",
            rich_help_panel=_APPEARANCE,
        ),
    ] = None,
    steps: Annotated[
        int | None,
        Option(
            help="With --learn, train for this many steps.",
            show_default="the recipe's",
            rich_help_panel=_APPEARANCE,
        ),
    ] = None,
    minutes: Annotated[
        float | None, Option(help="With --learn, train for this many minutes.", rich_help_panel=_APPEARANCE)
    ] = None,
    seed: Annotated[
        int | None,
        Option(
            help="With --learn, the seed of the initial weights and the batches.",
            show_default="0",
            rich_help_panel=_APPEARANCE,
        ),
    ] = None,
    film: Annotated[
        Path | None,
        Option(
            help="Render the tracks into this .mp4 file, or into a file for each sequence in this folder."
        ),
    ] = None,
    overwrite: OverwriteOption = False,
    rows: Annotated[
        bool, Option("--rows", help="Print each tracked box as a line of JSON, in place of the summary.")
    ] = False,
    device: DeviceOption = "auto",
    json: JsonOption = False,
) -> None:
    """Link detections into tracks, for 2D boxes in a video or KITTI's 3D boxes.

    With several sequences, each other input is a folder of files named alike.

    With --truth, the tracks get these scores:
    HOTA combines detection accuracy and association accuracy.
    MOTA counts misses, false boxes and switches of an object's track id.
    IDF1 measures how consistently each object keeps one track id.
    sAMOTA is MOTA on 3D boxes, averaged over score thresholds.
    """
    result = vclcli.track(
        detections,
        out,
        video=video,
        at=at,
        truth=truth,
        calib=calib,
        oxts=oxts,
        lidar=lidar,
        only=only or (),
        classes=classes or (),
        scores=scores.lower(),
        column=column or (),
        truth_column=truth_column or (),
        frame_size=frame_size,
        frame_rate=frame_rate,
        detector=detector,
        detect_every=detect_every,
        merge_classes=merge_classes,
        preset=preset,
        offline=offline,
        camera=camera,
        settings=parse_overrides(settings),
        weights=weights,
        learn=learn,
        resume=resume,
        checkpoint=checkpoint,
        steps=steps,
        minutes=minutes,
        seed=seed,
        film=film,
        overwrite=overwrite,
        each=output.print_json if rows else None,
        device=device,
    )
    if learn:
        log.info("To track with these embeddings again: --checkpoint %s", result.run)
    if rows:
        return
    if json:
        output.print_json(result)
    else:
        _show_result(result)


def show_scores(scores_by_name: "dict[str, TrackingScores]", heading: str = "") -> None:
    """Prints a table with a row for each entry, and a legend. `heading` says what the names are."""
    has_samota = any(scores.samota is not None for scores in scores_by_name.values())
    headings = [heading, "HOTA", "MOTA", "IDF1", "Switches"]
    legend = list(_LEGEND)
    if has_samota:
        headings.append("sAMOTA")
        legend.append(_SAMOTA_LEGEND)
    rows = []
    for name, scores in scores_by_name.items():
        row = [name, f"{scores.hota:.1f}", f"{scores.mota:.1f}", f"{scores.idf1:.1f}", f"{scores.switches:,}"]
        if has_samota:
            row.append("" if scores.samota is None else f"{scores.samota:.1f}")
        rows.append(row)
    output.print_table(headings, rows, "<" + ">" * (len(headings) - 1))
    output.print_line()
    output.print_line("Scores are in per cent, and perfect tracks get 100.")
    for line in legend:
        output.print_line(line)


def _show_result(result: "TrackingResult") -> None:
    counts = f"{pluralize(result.tracks, 'track')} in {pluralize(result.frames, 'frame')}"
    output.print_line(f"{counts}: {output.format_path(result.out)}")
    for sequence in result.sequences:
        if sequence.film:
            output.print_line(f"Film: {output.format_path(sequence.film)}")
    if not result.classes:
        return

    # 2D boxes are scored together under the class `all`, which the table need not name.
    scores_by_name = {}
    has_several_sequences = len(result.sequences) > 1
    if has_several_sequences:
        for sequence in result.sequences:
            for label, scores in sequence.scores.items():
                scores_by_name[f"{sequence.name} {label}".removesuffix(" all")] = scores
    total_name = "all sequences" if has_several_sequences else result.sequences[0].name
    for label, scores in result.classes.items():
        scores_by_name[f"{total_name} {label}".removesuffix(" all")] = scores
    output.print_line()
    show_scores(scores_by_name, heading="Sequence")
