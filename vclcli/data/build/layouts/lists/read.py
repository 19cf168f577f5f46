"""Recognises the format of a list, and returns its rows. This is the package's entry point."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from vclcli.data.build.layouts.listing import ListRow
from vclcli.data.build.layouts.lists import datasets, label_studio
from vclcli.data.build.layouts.lists.boris import read_boris
from vclcli.data.build.layouts.lists.context import ListContext
from vclcli.data.build.layouts.lists.elan import TierAnnotation, build_elan_rows, read_eaf
from vclcli.data.build.layouts.lists.elan_text import parse_elan_text
from vclcli.data.build.layouts.lists.headerless import build_headerless_rows, split_headerless
from vclcli.data.build.layouts.lists.names import (
    BORIS,
    CHARADES,
    LABEL_STUDIO,
    LIST_VOCABULARY,
    MAX_LIST_BYTES,
    SOMETHING_SOMETHING,
)
from vclcli.data.build.layouts.lists.rows import accept_tool_rows, build_rows, require_ranges
from vclcli.data.build.layouts.lists.unplaced import check_unused_columns, place_by_content
from vclcli.media.names import get_suffix
from vclcli.support.errors import VclError
from vclcli.support.files import read_json
from vclcli.support.tables import Table, parse_heading, parse_table, read_lines, table_from_records
from vclcli.support.tables.splitting import find_separator, split_line

TEXT_SUFFIXES = {".csv", ".tsv", ".txt", ".list", ".lst"}
LIST_SUFFIXES = TEXT_SUFFIXES | {".json", ".jsonl", ".eaf"}
MAX_LINE_LENGTH = 2**20  # Label Studio writes all the regions of a video into one cell.


def read_video_list(path: Path, context: ListContext, lines: Sequence[str] | None = None) -> list[ListRow]:
    """Returns the rows of a list, which is a table, lines of paths, JSON or a file of ELAN.

    `lines` are those of a table that has been read already, as a pipe can be only once.
    """
    content = _load(path, context, lines)
    if not isinstance(content, Table):
        return build_elan_rows(path, content, context)
    if not content.header:
        return require_ranges(build_headerless_rows(content), context)
    return _read_placed_rows(content, context)


def is_about_own_videos(path: Path, context: ListContext) -> bool:
    """Returns whether a file is an export of an annotation tool, or time ranges of the video of its name."""
    if get_suffix(path.name) == ".eaf":
        return True
    with suppress(VclError):
        content = _load(path, ListContext(exists=context.exists))
        if not isinstance(content, Table) or content.format_name in (BORIS, LABEL_STUDIO):
            return True
        return "start" in content.columns and context.exists(path.stem)
    return False


def _load(
    path: Path, context: ListContext, lines: Sequence[str] | None = None
) -> Table | list[TierAnnotation]:
    suffix = get_suffix(path.name)
    if suffix == ".eaf":
        return read_eaf(path)
    if suffix == ".json":
        return _load_json(path, read_json(path, MAX_LIST_BYTES), context)
    if lines is None:
        lines = read_lines(path, LIST_VOCABULARY)
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_LENGTH:
            raise VclError(
                f"{path}, line {number}: it is over {MAX_LINE_LENGTH:,} characters. Put one video a line."
            )
    if suffix == ".jsonl":
        return _load_json(path, _parse_json_lines(path, lines), context)
    if records := datasets.parse_charades_sta(lines):
        table = table_from_records(path, records, LIST_VOCABULARY, context.choices)
        return replace(table, format_name=datasets.CHARADES_STA)
    annotations = parse_elan_text(path, lines, context)
    if annotations is not None:
        return annotations
    vocabulary = replace(
        LIST_VOCABULARY,
        is_row=partial(_names_video, context.exists),
        split_headerless=partial(split_headerless, context.exists),
    )
    return parse_table(path, lines, vocabulary, context.choices)


def _names_video(exists: Callable[[str], bool], line: str) -> bool:
    """Returns whether a line names a video. A heading does not, even if a file is called `video.mp4`."""
    if LIST_VOCABULARY.is_row(line):
        return True
    cells = split_line(line, find_separator([line]))
    return any(cell and not LIST_VOCABULARY.match(parse_heading(cell)) and exists(cell) for cell in cells)


def _parse_json_lines(path: Path, lines: Sequence[str]) -> list[Any]:
    values = []
    for number, line in enumerate(lines, 1):
        try:
            values += [json.loads(line)] if line.strip() else []
        except (ValueError, RecursionError):
            raise VclError(f"{path}, line {number}: it is not valid JSON. Write one object a line.") from None
    return values


def _load_json(path: Path, content: Any, context: ListContext) -> Table:
    is_database = isinstance(content, dict)
    try:
        records = datasets.flatten_database(content) if is_database else content
        records = [{"path": record} if isinstance(record, str) else record for record in records]
        if label_studio.is_full_export(records):
            records = label_studio.flatten_tasks(records)
        for record in records:
            datasets.split_segment(record)
    except (KeyError, TypeError, ValueError, AttributeError):
        records = []
    if not records or not all(records):
        raise VclError(
            f"{path}: it is no list of videos, or an annotation in it is not whole. Give an export as its "
            "tool wrote it, or a JSON list with one object for each video."
        )
    table = table_from_records(path, records, LIST_VOCABULARY, context.choices)
    if is_database:
        table.format_name = datasets.ACTIVITYNET
    return table


def _read_placed_rows(table: Table, context: ListContext) -> list[ListRow]:
    if table.format_name == BORIS:  # Its other columns are the study's own variables.
        return accept_tool_rows(read_boris(table, context))
    for column in table.unplaced:
        if (key := parse_heading(column.heading).key) in context.extra_columns:
            table.place(key, column)
    place_by_content(table, context)
    if table.format_name == LABEL_STUDIO:
        label_studio.place_tags(table, context)
    check_unused_columns(table, context)
    if table.format_name == LABEL_STUDIO or label_studio.holds_json(table):
        return label_studio.read_label_studio(table, context)
    if not table.format_name:
        return require_ranges(build_rows(table, context), context)

    rows = (
        datasets.read_charades(table, context)
        if table.format_name == CHARADES
        else build_rows(table, context)
    )
    for row in rows:
        if table.format_name == SOMETHING_SOMETHING:  # The names of its classes have no brackets.
            row.annotations.label = row.annotations.label.replace("[", "").replace("]", "")
        elif table.format_name == datasets.ACTIVITYNET:
            row.alias = datasets.get_activitynet_alias(row.name)
    return accept_tool_rows(rows)
