"""Reads the lists of Charades and ActivityNet, which pack all of a video's time ranges into one entry."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from vclcli.data.build.layouts.listing import ListRow
from vclcli.data.build.layouts.lists.context import ListContext
from vclcli.data.build.layouts.lists.names import MAX_LIST_BYTES
from vclcli.data.build.layouts.lists.rows import build_rows, with_range
from vclcli.support.files import read_text
from vclcli.support.tables import Table, parse_heading
from vclcli.support.times import parse_time

ACTIVITYNET = "ActivityNet"
CHARADES_STA = "Charades-STA"

_CHARADES_STA_LINE = re.compile(r"(\S+) ([0-9.]+) ([0-9.]+)##(.*)")


def read_charades(table: Table, context: ListContext) -> list[ListRow]:
    """Returns a row for each action, as in `c092 11.90 21.20;c147 0.00 12.60`.

    The codes get their names if the data set's file of classes lies beside the list.
    """
    if "label" not in table.columns or parse_heading(table.columns["label"].heading).key != "actions":
        return build_rows(table, context)
    names = _read_charades_classes(table.path.with_name("Charades_v1_classes.txt"))

    def expand(row: ListRow, _: int) -> Iterator[ListRow]:
        if not row.annotations.label:
            yield row
        for action in filter(str.strip, row.annotations.label.split(";")):
            code, *times = action.split()
            if len(times) != 2:
                raise ValueError(f"an action is '{action[:40]}'. Write its class, its start and its end")
            yield with_range(row, names.get(code, code), parse_time(times[0]), parse_time(times[1]))

    return build_rows(table, context, expand)


def _read_charades_classes(path: Path) -> dict[str, str]:
    lines = read_text(path, MAX_LIST_BYTES).splitlines() if path.is_file() else []
    return dict(line.split(maxsplit=1) for line in lines if len(line.split()) > 1)


def parse_charades_sta(lines: Sequence[str]) -> list[dict[str, Any]]:
    """Returns a record for each line of `AO8RW 0.0 6.9##a person sits`, or none for other lines."""
    records = []
    for line in filter(str.strip, lines):
        match = _CHARADES_STA_LINE.fullmatch(line.strip())
        if not match:
            return []
        records.append(dict(zip(("path", "start (s)", "end (s)", "caption"), match.groups(), strict=True)))
    return records


def flatten_database(content: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns a record for each segment in a JSON object that has a key for each video, as ActivityNet's has.

    A video that has no segments gives one record.
    """
    records = []
    for name, video in content.get("database", content).items():
        whole = {"path": name, **video} if isinstance(video, dict) else {"path": name, "label": video}
        segments = whole.pop("annotations", [])
        if isinstance(segments, dict):  # Kinetics has one segment, to which its files are often cut already.
            segments, whole["youtube_id"] = [segments], whole.pop("path")
        captions = zip(whole.pop("timestamps", []), whole.pop("sentences", []), strict=True)
        segments = [*segments, *({"segment": times, "caption": text} for times, text in captions)]
        records += [whole | segment for segment in segments] or [whole]
    return records


def split_segment(record: dict[str, Any]) -> None:
    """Replaces a record's `"segment": [start, end]` with those two, in place."""
    if isinstance(record.get("segment"), list):
        record["start"], record["end"] = (max(float(time), 0) for time in record.pop("segment"))


def get_activitynet_alias(name: str) -> str:
    """Returns a video's other name. Files and captions have `v_` before the YouTube id, and labels do not."""
    return name.removeprefix("v_") if len(name) == len("v_") + 11 else f"v_{name}"
