"""The `vcl dedupe` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import vclcli
from vclcli.cli import output
from vclcli.cli.options import DataOption, JsonOption
from vclcli.support.errors import require
from vclcli.support.reporting import format_time_range, log, pluralize

if TYPE_CHECKING:
    from vclcli.tasks.dedupe.dedupe import Duplicate


def dedupe(
    folder: Annotated[
        Path | None, Argument(help="The prepared set. This is the same as --data.", show_default=False)
    ] = None,
    data: DataOption = None,
    threshold: Annotated[
        float, Option(help="The lowest score to list, above 0 and at most 1. Identical motion scores 1.")
    ] = 0.7,
    json: JsonOption = False,
) -> None:
    """List the videos that share footage in groups, best copy first, and mark pairs that cross splits.

    It also finds copies that were re-encoded, resized, trimmed, mirrored, cropped, letterboxed, given a logo,
    turned grey or played at another speed. It needs no model, and it deletes nothing.
    """
    require(not (folder and data), "Name the data once: as an argument, or as --data.")
    pairs = vclcli.dedupe(folder or data, threshold=threshold)
    num_crossing = sum(pair.crosses_split for pair in pairs)
    groups: dict[int, list[Duplicate]] = {}
    for pair in pairs:
        groups.setdefault(pair.group, []).append(pair)
    counts = f"{pluralize(len(groups), 'group')} with {pluralize(len(pairs), 'pair')}"
    summary = f"{counts}, {num_crossing:,} across the split"
    if json:
        for pair in pairs:
            output.print_json(pair)
        log.info("%s.", summary)
        return
    if pairs:
        _print_groups(groups)
    output.print_line(f"Found {summary}")


def _print_groups(groups: "dict[int, list[Duplicate]]") -> None:
    heading = ["group", "score", "leak", "split", "shared footage", "in the best", "changes", "video"]
    output.print_table(heading, [row for pairs in groups.values() for row in _list_rows(pairs)], ">><<<<<<")
    output.print_line()
    output.print_line(
        "Each group lists its best copy first. A score is 1 if the motion is identical to the best's."
    )
    if any(pair.crosses_split for pairs in groups.values() for pair in pairs):
        output.print_line("A leak is a pair across two splits, which makes test scores too high.")


def _list_rows(pairs: "list[Duplicate]") -> list[list[str]]:
    """Returns a row for a group's best copy, and one for each other copy, which compares it with the best."""
    copies = [pair for pair in pairs if pair.path == pair.best]
    leaking = {pair.other for pair in pairs if pair.crosses_split}
    first = copies[0]
    time = format_time_range(min(pair.start for pair in copies), max(pair.end for pair in copies))
    rows = [[str(first.group), "best", "", first.split, time, "", "", output.format_path(first.best)]]
    for pair in copies:
        changes = [*pair.changes, f"{pair.speed:.2f}x speed"] if pair.speed != 1 else pair.changes
        rows.append(
            [
                "",
                f"{pair.score:.2f}",
                "yes" if pair.other in leaking else "no",
                pair.other_split,
                format_time_range(pair.other_start, pair.other_end),
                format_time_range(pair.start, pair.end),
                ", ".join(changes),
                output.format_path(pair.other),
            ]
        )
    return rows
