"""The `vcl retrieve` command, which either measures recall or searches."""

from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import vclcli
from vclcli.cli import output
from vclcli.cli.footage_options import AtOption, ExactOption, FootageOption, WhereOption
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
from vclcli.support.errors import require
from vclcli.support.reporting import format_time_range, log, pluralize

if TYPE_CHECKING:
    from vclcli.inference.evaluation.cross_modal import CrossModalRecall
    from vclcli.inference.search.searcher import Match
    from vclcli.tasks.retrieve.recall import RecallResult

_SEEN = "Seen in training, so no true score"


def retrieve(
    data: FootageOption = None,
    checkpoint: CheckpointOption = None,
    k: Annotated[
        list[int] | None,
        Option(
            "--k",
            "-k",
            metavar="K...",
            help="The number of nearest neighbours. Recall takes several values, and a search takes one.",
            show_default="1 5 10 20; 5 in a search",
        ),
    ] = None,
    query: Annotated[
        list[str] | None,
        Option(
            metavar="FILE...",
            help="Search for videos like these videos or photos, or like those in these folders. Give - to "
            "read their paths from stdin.",
        ),
    ] = None,
    text: Annotated[
        list[str] | None,
        Option(metavar="WORDS", help="Search for videos that match this sentence. The model must know text."),
    ] = None,
    audio: Annotated[
        list[str] | None,
        Option(
            metavar="FILE...",
            help="Search for videos that match the audio in these files. The model must know audio.",
        ),
    ] = None,
    at: AtOption = None,
    like: Annotated[
        list[str] | None,
        Option(
            metavar="FILE[@START-END]...",
            help="Search for more like these examples together, as in --like cam1.mp4@1:20-1:26. They also "
            "refine --query, --text and --audio.",
        ),
    ] = None,
    unlike: Annotated[
        list[str] | None,
        Option(metavar="FILE[@START-END]...", help="Move the search away from these examples."),
    ] = None,
    per_video: Annotated[
        int | None, Option(metavar="N", help="List at most N matches from one file.", show_default="no limit")
    ] = None,
    min_score: Annotated[
        float | None,
        Option(metavar="SCORE", help="List only matches whose similarity is at least this, from -1 to 1."),
    ] = None,
    where: WhereOption = None,
    exact: ExactOption = False,
    html: Annotated[
        Path | None,
        Option(help="Also write this HTML page, which shows the neighbours as moving thumbnails."),
    ] = None,
    weights: WeightsOption = None,
    settings: OverridesOption = None,
    device: DeviceOption = "auto",
    overwrite: OverwriteOption = False,
    json: JsonOption = False,
) -> None:
    """Measure a model's retrieval recall, or search by video, photo, text or audio.

    With --query, --like, --text or --audio, it lists the nearest videos and moments of a set or a folder.

    Otherwise it measures recall at k (R@k) on the test videos: by class, and between modalities.
    """
    if query or text or audio or like or unlike:
        require(len(k or []) <= 1, "To search, give one --k: the number of neighbours to list.")
        matches = vclcli.search(
            expand_stdin_paths(query or []),
            data,
            checkpoint,
            text=text or (),
            audio=expand_stdin_paths(audio or []),
            at=at,
            like=like or (),
            unlike=unlike or (),
            k=k[0] if k else 5,
            per_video=per_video,
            min_score=min_score,
            where=where or (),
            exact=exact,
            html=html,
            weights=weights,
            settings=parse_overrides(settings),
            device=device,
            overwrite=overwrite,
        )
        if not matches and min_score is not None:
            log.warning("No match has a similarity of %s or more. Lower --min-score.", min_score)
        elif not matches:
            log.warning("%s nothing but the query itself.", "--where leaves" if where else "The data holds")
        if json:
            for match in matches:
                output.print_json(match)
        else:
            _print_matches(matches)
            _report_devices([match.device for match in matches])
    else:
        for flag, value in {"where": where, "at": at, "per-video": per_video, "min-score": min_score}.items():
            require(
                value in (None, []),
                f"--{flag} narrows a search, not recall. Give it with --query, --text or --audio.",
            )
        result = vclcli.retrieve(
            data,
            checkpoint,
            k=k or (1, 5, 10, 20),
            html=html,
            weights=weights,
            settings=parse_overrides(settings),
            device=device,
            overwrite=overwrite,
        )
        if json:
            output.print_json(result)
        else:
            _print_class_recall(result)
            _print_cross_modal_recall(result)
            _report_devices([result.device])
    if html:
        log.info("The page is %s", html)


def _report_devices(devices: list[str]) -> None:
    from vclcli.inference.search.knn import join_devices

    if devices:
        log.info("Searched on %s.", join_devices(devices))


def _print_class_recall(result: "RecallResult") -> None:
    gallery = f"against {result.gallery:,} training videos in {pluralize(result.classes, 'class', 'classes')}"
    seen = result.seen_in_training
    if result.recall and result.untrained:
        output.print_line(f"Recall of {pluralize(result.queries, 'test video')} {gallery}")
        output.print_recall_table(result.recall, result.untrained, _format_further_rows(result))
    if seen:
        output.print_line(f"{_SEEN}:")
        output.print_line(f"Recall of {pluralize(seen.queries, 'test video')} {gallery}")
        output.print_recall_table(seen.recall, seen.untrained)
    if result.recall or seen:
        output.print_line("  R@k: % of test videos whose k nearest training videos include their class")
        output.print_line("  untrained: the same network with its initial weights")
        if result.recall:
            output.print_line(
                "  95% interval: of the trained model, from resampling the groups of test videos"
            )
        if result.raw != result.recall:
            output.print_line("  raw: the trained model without its whitening, as papers score it")
        if result.whitened != result.recall:
            output.print_line("  whitened: the trained model, whitened on the training videos as a run is")
        if result.across:
            output.print_line()


def _format_further_rows(result: "RecallResult") -> list[list[str]]:
    rows = [["95% interval", *(f"{low:.0f}-{high:.0f}" for low, high in (result.interval or {}).values())]]
    for name, recall in (("raw", result.raw), ("whitened", result.whitened)):
        if recall and recall != result.recall:
            rows.append([name, *(f"{value:.1f}" for value in recall.values())])
    return rows


def _print_cross_modal_recall(result: "RecallResult") -> None:
    unseen = {name: scores for name, scores in result.across.items() if scores.recall}
    seen = {
        name: scores.seen_in_training for name, scores in result.across.items() if scores.seen_in_training
    }
    if unseen:
        output.print_line("Recall between modalities")
        _print_cross_modal_table(unseen)
    if seen:
        output.print_line(f"{_SEEN}: recall between modalities")
        _print_cross_modal_table(seen)
    if unseen or seen:
        output.print_line("  R@k: % of queries whose k nearest results include their own sample")
        output.print_line("  in brackets: the recall of a random ranking")


def _print_cross_modal_table(directions: "dict[str, CrossModalRecall]") -> None:
    rows = []
    ks: list[int] = []
    for name, scores in directions.items():
        if scores.recall and scores.chance:
            ks = list(scores.recall)
            cells = [f"{scores.recall[k]:.1f} ({scores.chance[k]:.1f})" for k in ks]
            rows.append([name.replace("_", " "), f"{scores.queries:,}", *cells])
    headings = ["direction", "queries", *[f"R@{k}" for k in ks]]
    output.print_table(headings, rows, "<>" + ">" * len(ks))


def _print_matches(matches: "list[Match]") -> None:
    has_labels = any(match.label for match in matches)
    headings = ["rank", "similarity", "time", "video", "label" if has_labels else ""]
    by_query = groupby(matches, lambda match: (match.query, match.query_start, match.query_end))
    for position, ((query, start, end), query_matches) in enumerate(by_query):
        if position > 0:
            output.print_line()
        if end > 0:
            output.print_line(f"Query: {output.format_path(query)}  {format_time_range(start, end)}")
        else:  # A sentence and a photo have no times.
            output.print_line(f"Query: {query}")
        output.print_table(headings, [_format_match(match) for match in query_matches], ">><<<")


def _format_match(match: "Match") -> list[str]:
    time = format_time_range(match.start, match.end)
    return [str(match.rank), f"{match.score:.3f}", time, output.format_path(match.path), match.label]
