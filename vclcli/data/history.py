"""What a prepared set remembers of each video that it has held: its side, and what was edited by hand.

The history records what the source said and what `prepare` wrote. Where the manifest now differs from that,
a person has edited it. An edit stays until the source itself says something new in that column.
"""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vclcli.data.layouts.listing import Video
from vclcli.data.manifest import read_manifest
from vclcli.data.prepared import MANIFEST
from vclcli.support.errors import VclError
from vclcli.support.files import write_text

HISTORY = ".history.jsonl"
_EDITABLE = ("label", "split", "group")

Cells = dict[str, str]  # by editable column


@dataclass(eq=False)
class Record:
    """One row of a manifest, of now or of an earlier time."""

    path: str
    entry: str
    start: float
    end: float
    content: str
    written: Cells
    said: Cells | None  # by the source. None for a row of vcl 0.1, which kept no history
    edits: Cells = field(default_factory=dict)
    present: bool = True


def cells_of(video: Video) -> Cells:
    return {column: getattr(video.tags, column) for column in _EDITABLE}


def read_history(folder: Path) -> list[Record]:
    """With the manifest's edits taken in."""
    records = _stored(folder / HISTORY)
    if not (folder / MANIFEST).exists():
        return records
    by_row = _queues((record for record in records if record.present), lambda r: (r.entry, r.start, r.end))
    unknown = []
    columns = ["path", "entry", "start", "end", "content", *_EDITABLE]
    for path, entry, start, end, content, *values in read_manifest(folder / MANIFEST)[columns].to_numpy():
        cells = dict(zip(_EDITABLE, values, strict=True))
        if waiting := by_row.get((entry, start, end)):
            record = waiting.popleft()
            record.edits |= {column: cell for column, cell in cells.items() if cell != record.written[column]}
            record.written = cells
        else:
            unknown.append(Record(path, entry, start, end, content, cells, None))
    return unknown + records


def write_history(folder: Path, now: Sequence[Record], gone: Iterable[Record]) -> None:
    rows = [*map(vars, now), *(vars(record) | {"present": False} for record in gone)]
    write_text(folder / HISTORY, "".join(f"{json.dumps(row)}\n" for row in rows))


def pair_with_earlier(now: Sequence[Record], earlier: Sequence[Record]) -> dict[Record, Record]:
    """The earlier record of each new one that has one. A video is known by its content before its name."""

    def source(record: Record) -> str:
        return record.content.partition("-")[0]

    keys: list[Callable[[Record], Hashable]] = [
        lambda record: (record.path, source(record), record.start),
        lambda record: (record.entry, record.start),
        lambda record: (source(record), record.start),
        lambda record: (record.path, record.start),
    ]
    pairs: dict[Record, Record] = {}
    for key in keys:
        taken = set(pairs.values())
        waiting = _queues((record for record in earlier if record not in taken), key)
        for record in now:
            if record not in pairs and waiting.get(key(record)):
                pairs[record] = waiting[key(record)].popleft()
    return pairs


def edits_that_hold(earlier: Record, now: Record, *, trust_manifest: bool) -> Cells:
    """Without a history, the manifest's word against the source's is an edit only if `trust_manifest`."""
    assert now.said is not None
    if earlier.said is not None:
        return {
            column: cell for column, cell in earlier.edits.items() if earlier.said[column] == now.said[column]
        }
    differing = {column: cell for column, cell in earlier.written.items() if cell != now.written[column]}
    if not now.said["split"] and differing.get("split") != "unused":
        differing.pop("split", None)  # it was drawn, and is kept as such
    return differing if trust_manifest else {}


def _queues(records: Iterable[Record], key: Callable[[Record], Hashable]) -> dict[Hashable, deque[Record]]:
    found: dict[Hashable, deque[Record]] = defaultdict(deque)
    for record in records:
        found[key(record)].append(record)
    return found


def _stored(path: Path) -> list[Record]:
    try:
        with path.open("rb") as file:
            return [Record(**json.loads(line)) for line in file]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError) as error:
        raise VclError(f"{path}: it is damaged. Delete it; the manifest's labels and sides stay.") from error
