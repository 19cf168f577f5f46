"""The command `vcl localize`, its rows of sound sources, and its table of cIoU."""

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import vclcli
from vclcli.cli import output
from vclcli.cli.footage_options import AtOption
from vclcli.cli.options import CheckpointOption, DeviceOption, JsonOption, OverwriteOption, expand_stdin_paths
from vclcli.support.errors import require
from vclcli.support.reporting import pluralize

if TYPE_CHECKING:
    from vclcli.tasks.localize.localize import SoundSource
    from vclcli.tasks.localize.scoring import LocalizationScore, LocalizationSubsetScore

_MIN_RELIABLE_VIDEOS = 100
_TEXT_WIDTH = 80


def localize(
    videos: Annotated[
        list[str],
        Argument(help="The videos or pictures to examine, or folders of videos. - reads paths from stdin."),
    ],
    checkpoint: CheckpointOption = None,
    out: Annotated[
        Path | None,
        Option(help="Write each video into this folder as NAME-localized.mp4, with the heatmap drawn on it."),
    ] = None,
    at: AtOption = None,
    audio: Annotated[
        Path | None, Option(help="Use this file's audio for a picture, or in place of a video's own.")
    ] = None,
    text: Annotated[
        str | None, Option(help='Find what these words name, such as "the dog", in place of the sound.')
    ] = None,
    weights: Annotated[
        str | None,
        Option(
            metavar="NAME|PATH",
            help="Find --text with this pretrained SigLIP, with no training. Give hf: and its name on the "
            "Hugging Face hub, or its folder.",
        ),
    ] = None,
    truth: Annotated[
        Path | None,
        Option(
            help="Print cIoU and AUC against these annotated boxes: VGG-SS's JSON file, or a folder of "
            "XML files from Flickr-SoundNet or in Pascal VOC's format."
        ),
    ] = None,
    rate: Annotated[float, Option(help="Localize this many frames for each second of video.")] = 2.0,
    min_score: Annotated[
        float | None,
        Option(
            help="Report no source where the score is below this. With -1, even a sound from off screen gets "
            "a box.",
            show_default="0.5, or -1 for lvs and ez-vsl",
        ),
    ] = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
    json: JsonOption = False,
) -> None:
    """Find where in the frame a video's sound comes from, or what words name, over time."""
    paths = expand_stdin_paths(videos)
    require(not (truth and audio), "--truth scores videos with their own audio. Leave out --audio.")
    require(
        not truth or (text is None and not weights),
        "--truth scores where a run finds the sound. Leave out --text and --weights.",
    )

    on_row: Callable[[SoundSource], None]
    if truth:
        score = vclcli.score_localization(paths, truth, checkpoint, at=at, device=device)
        if json:
            output.print_json(score)
        else:
            _print_score(score)
        if not out:
            return
        checkpoint = score.checkpoint
        on_row = _discard_row  # Only the overlays are still wanted.
    elif json:
        on_row = output.print_json
    else:
        on_row = _SourceTable().print_row

    vclcli.localize(
        paths,
        checkpoint,
        out,
        at=at,
        audio=audio,
        text=text,
        weights=weights,
        rate=rate,
        min_score=min_score,
        overwrite=overwrite,
        each=on_row,
        device=device,
    )


def _discard_row(_: "SoundSource") -> None:
    pass


def _print_paragraph(text: str) -> None:
    for line in textwrap.wrap(text, _TEXT_WIDTH):
        output.print_line(line)


class _SourceTable:
    """Prints rows as they come, with a heading for each video. Its columns therefore have fixed widths."""

    def __init__(self) -> None:
        self._current_path: str | None = None

    def print_row(self, row: "SoundSource") -> None:
        if self._current_path is None:
            _print_paragraph(
                "X and Y give the source's position, and Left to Bottom the box round it, in fractions of "
                "the frame from its top left corner. Score says how well the frame matches, and is at most 1."
            )
        if row.path != self._current_path:
            self._current_path = row.path
            output.print_line()
            output.print_line(output.format_path(row.path))
            headings = ("X", "Y", "Score", "Left", "Top", "Right", "Bottom")
            output.print_line("Time (s)" + "".join(f"{heading:>8}" for heading in headings))

        if row.box is None:
            output.print_line(f"{row.time:8.2f}    no source")
        else:
            values = (row.time, row.x, row.y, row.score, *row.box)
            output.print_line("".join(f"{value:8.2f}" for value in values))


def _print_score(score: "LocalizationScore") -> None:
    if score.present:
        videos = pluralize(score.annotated, "annotated video")
        output.print_line(f"Localization on {score.present:,} of {videos}, in per cent")
        _print_score_table(score)
        if score.silent:
            output.print_line(f"Silent videos count as misses: {score.silent:,} of these.")
        if score.present < _MIN_RELIABLE_VIDEOS:
            output.print_line(f"These are few: one video moves cIoU by {100 / score.present:.0f} points.")
        output.print_line()

    seen = score.seen_in_training
    if seen:
        output.print_line(f"Seen in training, so no true score: {pluralize(seen.present, 'annotated video')}")
        _print_score_table(seen)
        output.print_line()

    _print_paragraph(
        "Higher is better. The two baselines ignore the audio: one predicts the whole frame, and the other "
        "the half of it that is nearest the centre."
    )
    _print_paragraph(f"Each video is scored {score.rule}.")


def _print_score_table(score: "LocalizationScore | LocalizationSubsetScore") -> None:
    scores_by_name = {
        "whole-frame baseline": score.whole_picture,
        "centre baseline": score.centre_prior,
        "trained": score,
    }
    rows = []
    for name, scores in scores_by_name.items():
        assert scores is not None
        rows.append((name, f"{scores.ciou:.1f}", f"{scores.auc:.1f}"))
    output.print_table(["", "cIoU", "AUC"], rows, "<>>")
