"""Reads Label Studio's exports: CSV, TSV, JSON-MIN and JSON.

All but JSON are tables with a column for each field of a task, and one for each tag that annotators fill in.
The cell of a tag is plain text if it has one choice, and else JSON.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from vclcli.data.build.layouts.listing import ListRow
from vclcli.data.build.layouts.lists.cells import parse_captions
from vclcli.data.build.layouts.lists.context import ListContext
from vclcli.data.build.layouts.lists.rows import (
    accept_tool_rows,
    add_file_name_aliases,
    build_rows,
    with_range,
)
from vclcli.data.build.layouts.lists.unplaced import looks_like_captions, looks_like_labels, read_values
from vclcli.support.errors import VclError
from vclcli.support.reporting import log
from vclcli.support.tables import Column, Table, parse_heading
from vclcli.support.times import parse_time

_NAME_KEYS = ("choices", "labels", "label", "timelinelabels", "taxonomy", "rating", "number")
_JSON_START = re.compile(r'\[\s*[\[\]{"0-9]|\{"')
_VIDEO_TAG = re.compile(r"""<(?:video|source)\b[^>]*\ssrc=["']([^"']+)""")
_LABEL_JOINER = " + "


def is_full_export(records: list[dict[str, Any]]) -> bool:
    """Returns whether the objects of a JSON file are tasks with their annotations."""
    return all(isinstance(task.get("data"), dict) and "annotations" in task for task in records)


def flatten_tasks(tasks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns a record for each annotation of each task, in which every tag's values stay JSON."""
    records = []
    for task in tasks:
        finished = [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]
        for annotation in finished or [{}]:
            tags: dict[str, list[Any]] = defaultdict(list)
            for result in annotation.get("result") or []:
                if result.get("from_name"):  # A relation between two regions has no tag.
                    tags[str(result["from_name"])].append(result["value"])
            records.append({**task["data"], **tags, "annotation_id": annotation.get("id"), "annotator": None})
    return records


def holds_json(table: Table) -> bool:
    """Returns whether any labels or captions are JSON, as Label Studio writes them."""
    columns = [table.columns[meaning] for meaning in ("label", "caption") if meaning in table.columns]
    return any(_parse_json(text) is not None for column in columns for text in read_values(table, column))


def place_tags(table: Table, context: ListContext) -> None:
    """Finds the tags of labels and of captions, which a project names as it likes.

    A tag wins over a field of the task, even if that is called `label` or `category`.
    """
    chosen = {choice.meaning for choice in context.choices.named}
    candidates = [
        *table.unplaced,
        *(column for column, meaning in table.outranked.items() if meaning == "label"),
    ]
    if "label" in table.columns and "label" not in chosen:
        candidates.append(table.columns["label"])
    tags: dict[str, list[Column]] = defaultdict(list)
    for column in sorted(candidates):
        tags[_find_tag_meaning(table, column)].append(column)
    others = tags.pop("", [])
    if not tags and len(others) == 1 and others == table.unplaced:  # One choice in each cell is plain text.
        values = read_values(table, others[0])
        if looks_like_labels(values):
            tags["caption" if looks_like_captions(values) else "label"] = others
    for meaning, (first, *more) in tags.items():
        if meaning in chosen:
            continue
        if more and context.wants_labels:
            raise VclError(
                f"{table.path}: the tags '{first.heading}' and '{more[0].heading}' could each be the "
                f"{meaning}. Choose one, as in {table.format_flag(meaning, first)}."
            )
        if table.columns.get(meaning, first) != first:
            table.outranked[table.columns[meaning]] = meaning
        table.outranked.pop(first, None)
        table.columns = {name: column for name, column in table.columns.items() if column != first}
        table.place(meaning, first)


def _find_tag_meaning(table: Table, column: Column) -> str:
    """Returns "label" or "caption" for a column that is certainly a tag, and else an empty string."""
    values = [value for text in read_values(table, column) for value in _parse_json(text) or []]
    regions = [value for value in values if isinstance(value, dict)]
    if any(key in region for region in regions for key in _NAME_KEYS):
        return "label"
    if any("text" in region for region in regions):
        return "caption"
    return "label" if parse_heading(column.heading).key == "choice" else ""


def read_label_studio(table: Table, context: ListContext) -> list[ListRow]:
    """Returns a row for each labelled region, or for each video that is labelled as a whole."""
    rows = build_rows(table, context, _expand)
    # An annotator who skipped a task takes nothing away from one who labelled it.
    annotated = {row.name for row in rows if row.annotations.label or row.annotations.captions}
    rows = [
        row for row in rows if row.annotations.label or row.annotations.captions or row.name not in annotated
    ]
    if any(row.annotations.time_unit == "frame" for row in rows):
        log.warning(
            "%s: its frames are read at each video's own rate. Label Studio counts them at the frameRate of "
            "its Video tag, 24 by default. If that differs, add --column fps=24, with your rate.",
            table.path,
        )
    return add_file_name_aliases(accept_tool_rows(rows))


def _parse_json(text: str) -> list[Any] | None:
    """Returns the values of a tag, or None if its cell is plain text."""
    if not _JSON_START.match(text):
        return None
    try:
        values = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return values if isinstance(values, list) else [values]


def _expand(row: ListRow, _: int) -> Iterator[ListRow]:
    """Yields the labelled regions of a row, its captioned regions, and what is left for the whole video."""
    if embedded := _VIDEO_TAG.search(row.name):
        row.name = embedded[1]
    labels, labelled_ranges = _read_tag(row.annotations.label, (*_NAME_KEYS, "text"))
    captions, captioned_ranges = _read_tag("".join(row.annotations.captions), ("text",))
    row.annotations.captions = tuple(caption for text in captions for caption in parse_captions(text))
    for label, start, end, unit in labelled_ranges:
        yield with_range(row, label, start, end, unit)
    for text, start, end, unit in captioned_ranges:
        region = with_range(row, "", start, end, unit)
        region.annotations.captions = parse_captions(text)
        yield region
    if labels or not (labelled_ranges or captioned_ranges):
        label = _LABEL_JOINER.join(sorted(set(labels)))  # A whole video has one class.
        yield with_range(row, label, row.annotations.start, row.annotations.end, row.annotations.time_unit)


def _read_tag(
    text: str, keys: tuple[str, ...]
) -> tuple[list[str], list[tuple[str, float, float | None, str]]]:
    """Returns the names that a cell gives the whole video, and each name with a start, an end and a unit."""
    values = _parse_json(text)
    if values is None:
        if text.startswith('[{"'):
            raise ValueError("its regions are not valid JSON. Export the project again, and choose one tag")
        return [text] if text else [], []
    whole, ranged = [], []
    for value in values:
        if isinstance(value, list):
            raise ValueError(
                f"it has {json.dumps(value)[:40]} in place of a name. Write one row for each range"
            )
        region = value if isinstance(value, dict) else {keys[0]: value}
        names = next((_list_names(region[key]) for key in keys if key in region), None)
        try:
            ranges = list(_find_ranges(region))
        except (KeyError, TypeError, AttributeError):
            raise ValueError("a region lacks its times. Export the project again") from None
        if names is None and "sequence" not in region:
            raise ValueError(f"a region has none of the keys {', '.join(keys)}. Check --column")
        whole += [] if ranges else names or []
        ranged += [(name, *times) for times in ranges for name in names or [""]]
    return whole, ranged


def _list_names(value: Any) -> list[str]:
    """Returns the names in a value, with a path through a taxonomy as one name."""
    items = value if isinstance(value, list) else [value]
    return [" > ".join(map(str, item)) if isinstance(item, list) else str(item) for item in items]


def _find_ranges(region: dict[str, Any]) -> Iterator[tuple[float, float | None, str]]:
    """Yields the start, the end and the unit of each stretch that a region covers."""

    def read(value: Any) -> float:
        return parse_time(str(value)) or 0.0

    if "start" in region:
        yield read(region["start"]), read(region["end"]), "s"
    for frames in region.get("ranges", []):  # Frames count from 1, and a range includes its last one.
        yield max(read(frames["start"]) - 1, 0), read(frames["end"]), "frame"
    # A box is on screen from each enabled keyframe to the next keyframe, or to the end of the video.
    start = None
    keyframes = region.get("sequence", [])
    for keyframe, following in zip_longest(keyframes, keyframes[1:]):
        if keyframe["enabled"] and start is None:
            start = read(keyframe["time"])
        if start is not None and not (following and following["enabled"]):
            yield start, read(following["time"]) if following else None, "s"
            start = None
