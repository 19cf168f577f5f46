"""The command `vcl predict`, and its table of classes."""

from typing import Annotated

from typer import Argument, Option

import vclcli
from vclcli.cli import output
from vclcli.cli.footage_options import AtOption, WhereOption
from vclcli.cli.options import (
    CheckpointOption,
    DeviceOption,
    JsonOption,
    OverridesOption,
    OverwriteOption,
    WeightsOption,
    expand_stdin_paths,
    parse_overrides,
)
from vclcli.support.reporting import NO_CLASS, format_time_range


def predict(
    videos: Annotated[
        list[str], Argument(help="The videos to classify, or folders of them. - reads paths from stdin.")
    ],
    checkpoint: CheckpointOption = None,
    classes: Annotated[
        list[str] | None,
        Option(
            metavar="NAME...",
            help="Choose between these classes by their names alone, with no training. The model must know "
            "text.",
        ),
    ] = None,
    k: Annotated[int, Option("--k", "-k", help="List this many of the likeliest classes.")] = 1,
    window: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            help="Classify windows of this many seconds, and join those of one class into a timeline. 0 "
            "gives each video one label.",
            show_default="a timeline for videos over 30 s",
        ),
    ] = None,
    at: AtOption = None,
    min_score: Annotated[
        float,
        Option(metavar="PERCENT", help='Answer "none of these" where no class is at least this likely.'),
    ] = 0,
    where: WhereOption = None,
    out: Annotated[
        list[str] | None,
        Option(
            metavar="FILE|FOLDER",
            help="Also write the timelines as .csv, as .vtt subtitles or as a .png picture. A folder gets "
            "all three. Repeat the flag for more.",
        ),
    ] = None,
    weights: WeightsOption = None,
    settings: OverridesOption = None,
    device: DeviceOption = "auto",
    overwrite: OverwriteOption = False,
    json: JsonOption = False,
) -> None:
    """Classify each video, or each segment of a long one, with a fine-tuned model or by --classes."""
    predictions = vclcli.predict(
        expand_stdin_paths(videos),
        checkpoint,
        classes=classes or (),
        k=k,
        window=window,
        at=at,
        min_score=min_score,
        where=where or (),
        out=out or (),
        weights=weights,
        settings=parse_overrides(settings),
        device=device,
        overwrite=overwrite,
    )
    if json:
        for prediction in predictions:
            output.print_json(prediction)
        return

    rows = []
    for prediction in predictions:
        time_range = format_time_range(prediction.start, prediction.end)
        rows.append(
            (
                output.format_path(prediction.path),
                time_range,
                prediction.label or NO_CLASS,
                f"{prediction.score:.1f}%",
            )
        )
    output.print_table(["Video", "Time (min:s)", "Class", "Probability"], rows, "<><>")
