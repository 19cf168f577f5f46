"""Reads the moments to cut: from vcl's own result rows, from a list of time ranges, or from `--at`."""

import dataclasses
import io
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vclcli.data.build.layouts.find import read_and_locate
from vclcli.data.build.layouts.listing import ListRow
from vclcli.data.build.layouts.lists.context import ListContext
from vclcli.data.build.layouts.lists.read import read_video_list
from vclcli.data.build.layouts.match import KINETICS_RANGE
from vclcli.support.errors import VclError
from vclcli.support.files import absolute_path
from vclcli.support.reporting import log, pluralize
from vclcli.support.times import parse_time

# These are the fields that name a range. Only a row of `dedupe` has the second.
_RANGE_FIELDS = (("path", "start", "end"), ("other", "other_start", "other_end"))
_EXTRA_COLUMNS = ("label", "score", "rank", "query")
_ROW_FIELDS = frozenset(_RANGE_FIELDS[0])


@dataclass(frozen=True)
class Moment:
    """A stretch of a source that is to be cut.

    Attributes:
        path: The source.
        start: The start, in seconds.
        end: The end, in seconds. It is infinite for the end of the source.
        label: Its label, or an empty string.
        score: Its score, if it has one.
        in_frames: Whether the start and the end are still numbers of frames.
        is_background: Whether `predict` found none of its classes there.
    """

    path: Path
    start: float
    end: float
    label: str = ""
    score: float | None = None
    in_frames: bool = False
    is_background: bool = False


class MomentReader:
    """Reads moments, and skips faulty rows.

    Attributes:
        problems: A sentence or two about each row that was skipped.
        named_paths: Every file that a row names, even a faulty row. No output may replace one.
    """

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.named_paths: set[Path] = set()

    def read_text(self, path: Path, text: str, columns: Sequence[str]) -> list[Moment]:
        """Returns the moments of a file or a pipe, given its text and the values of `--column`."""
        if "\0" in text:
            raise VclError(
                f"{path}: it is not a text file. Save a list as CSV in UTF-8, or cut a video with --at."
            )
        if not text.strip():
            raise VclError(f"{path}: it is empty, so there are no moments to cut. Check what wrote it.")
        values = [] if columns else list(_parse_json_values(text))
        if not any(isinstance(value, dict) and value.keys() >= _ROW_FIELDS for _, value in values):
            return self._read_list(path, list(io.StringIO(text, newline="")), columns)
        rows = ((f"{path}, {place}", value) for place, value in values)
        return self._read_rows(rows, absolute_path(path).parent)

    def read_objects(self, rows: Iterable[Any]) -> list[Moment]:
        """Returns the moments of rows that are mappings, or dataclasses such as `Match`."""
        fields = (dataclasses.asdict(row) if _is_dataclass_instance(row) else row for row in rows)
        return self._read_rows(((f"Row {number}", row) for number, row in enumerate(fields, 1)), Path.cwd())

    def _read_rows(self, rows: Iterable[tuple[str, Any]], folder: Path) -> list[Moment]:
        moments = []
        for location, row in rows:
            if not isinstance(row, Mapping):
                self.problems.append(f"{location}: it is not a whole row. Write one JSON object a line.")
                continue
            for fields in _RANGE_FIELDS if "other" in row else _RANGE_FIELDS[:1]:
                try:
                    moments.append(self._parse_range(row, fields, folder))
                except ValueError as error:
                    self.problems.append(f"{location}: {error}.")
        return moments

    def _parse_range(self, row: Mapping[str, Any], fields: tuple[str, str, str], folder: Path) -> Moment:
        name = row.get(fields[0])
        if not name or not isinstance(name, str | os.PathLike) or "\0" in str(name):
            raise ValueError(f"it has no {fields[0]}. Fill that in, or delete the row")
        # `predict` gives a path as it was typed, so the current folder comes first.
        candidates = [absolute_path(name), absolute_path(folder / name)]
        path = next(filter(os.path.lexists, candidates), candidates[0])
        self.named_paths.add(path)
        start, end = (_parse_seconds(row, field) for field in fields[1:])
        if end <= start:
            raise ValueError(f"the end ({end:g} s) is not after the start ({start:g} s). Correct the times")
        label = "" if row.get("label") is None else str(row["label"])
        return Moment(path, start, end, label, _parse_score(row), is_background=_is_background(row))

    def _read_list(self, path: Path, lines: Sequence[str], columns: Sequence[str]) -> list[Moment]:
        context = replace(
            ListContext.from_flags(columns, labels=False),  # A column that might be a label is no obstacle.
            extra_columns=_EXTRA_COLUMNS,
            on_bad_row=lambda error: self.problems.append(str(error)),
        )
        rows, paths = read_and_locate(
            absolute_path(path), lambda known: read_video_list(path, known, lines), context
        )
        moments = []
        for row, source in zip(rows, paths, strict=True):
            if source:
                self.named_paths.add(source)
                moments.append(_convert_list_row(row, source))
            else:
                self.problems.append(f"{row.location}: there is no video '{row.name}'. Check the path.")
        return moments


def select_moments(moments: Sequence[Moment]) -> list[Moment]:
    """Returns each range once, as its first row gives it, and without those that are of no class."""
    by_range: dict[tuple[Path, float, float], Moment] = {}
    for moment in moments:
        by_range.setdefault((moment.path, moment.start, moment.end), moment)
    selected = [moment for moment in by_range.values() if not moment.is_background]
    if len(selected) < len(by_range):
        count = pluralize(len(by_range) - len(selected), "stretch", "stretches")
        log.info("Left out %s in which no class was found.", count)
    return selected


def _is_dataclass_instance(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _parse_json_values(text: str) -> Iterator[tuple[str, Any]]:
    """Yields the place and the value of each row of JSON, and None for a line that is not JSON.

    The rows may be one to a line, spread over lines as `jq` prints them, or the items of a list.
    """
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError):
        whole = None
    if whole is not None:
        items = whole if isinstance(whole, list) else [whole]
        yield from ((f"item {number}", item) for number, item in enumerate(items, 1))
        return
    pending: list[str] = []  # These are the lines of a row that `jq` has spread.
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if (pending or line.rstrip() == "{") and line.rstrip() != "}":
            pending.append(line)
        elif line.strip():
            value = None
            with suppress(ValueError, RecursionError):
                value = json.loads("".join([*pending, line]))
            yield f"line {number - len(pending)}", value
            pending = []
    if pending:
        yield "the last row", None


def _parse_seconds(row: Mapping[str, Any], field: str) -> float:
    value = row.get(field)
    seconds = parse_time("" if value is None else str(value).strip(), meaning=field)
    if seconds is None:
        raise ValueError(f"it has no {field}. Fill that in, or delete the row")
    return seconds


def _parse_score(row: Mapping[str, Any]) -> float | None:
    with suppress(ValueError):
        score = float(str(row.get("score")).replace(",", "."))
        return score if math.isfinite(score) else None
    return None


def _is_background(row: Mapping[str, Any]) -> bool:
    """Returns whether a row names no class and is one of `predict`, which alone ranks without a query."""
    return row.get("label") == "" and "rank" in row and "query" not in row


def _convert_list_row(row: ListRow, source: Path) -> Moment:
    annotations, extras = row.annotations, row.extras or {}
    start, end = annotations.start, annotations.end
    if row.is_youtube_id and KINETICS_RANGE.search(source.stem):
        start = end = None  # The file's name shows that it is cut already.
    return Moment(
        path=source,
        start=start or 0.0,
        end=math.inf if end is None else end,
        label=annotations.label or next(iter(annotations.captions), ""),
        score=_parse_score(extras),
        in_frames=annotations.time_unit == "frame",
        is_background=_is_background(extras),
    )
