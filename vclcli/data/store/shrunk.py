"""Finds the videos that a prepared set holds at too small a size for a model. They are never enlarged."""

import shlex

from vclcli.data.store.entry_format import read_header
from vclcli.data.store.manifest import read_table
from vclcli.data.store.prepared import LEFT_OUT_FILE, UNREACHABLE_REASON, PreparedData
from vclcli.support.errors import UsageError


def find_shrunk_rows(data: PreparedData, min_size: int) -> list[int]:
    """Returns the rows whose frames were scaled down to a short side below `min_size`, in pixels."""
    size = data.store_settings.size
    if size >= min_size:
        return _find_rows_left_behind(data, min_size) if min_size else []
    sizes = zip(data.manifest["width"], data.manifest["height"], strict=True)
    return [row for row, source_size in enumerate(sizes) if min(source_size) > size]


def _find_rows_left_behind(data: PreparedData, min_size: int) -> list[int]:
    """Returns the rows that are still small, since `prepare` could not reach their sources."""
    if not (data.folder / LEFT_OUT_FILE).exists():
        return []
    left_out = read_table(data.folder / LEFT_OUT_FILE, ["path", "kind", "reason"])
    unreachable = set(left_out["path"][left_out["reason"] == UNREACHABLE_REASON])
    rows = []
    for row, path in enumerate(data.paths):
        if path in unreachable:
            header = read_header(data.store.get_path(data.entry_keys[row]))
            needed = min(min_size, header.source.width, header.source.height)
            if min(header.width, header.height) < needed - 1:  # Stored sizes are rounded to even numbers.
                rows.append(row)
    return rows


def require_store_size(data: PreparedData, min_size: int) -> None:
    """Refuses a set whose frames were scaled down below `min_size`, with the command that mends it."""
    if find_shrunk_rows(data, min_size):
        raise UsageError(f"{describe_small_store(data, min_size)}. Run {suggest_prepare(data, min_size)}.")


def describe_small_store(data: PreparedData, min_size: int) -> str:
    """Returns the start of a message about a set that is too small, without a full stop."""
    size = data.store_settings.size
    if size >= min_size:
        return (
            f"{data.folder}: the videos that `vcl prepare` could not reach are still stored at under the "
            f"{min_size} pixels that this model needs"
        )
    return f"{data.folder}: its frames were scaled down to {size} pixels, and this model needs {min_size}"


def suggest_prepare(data: PreparedData, size: int) -> str:
    """Returns the command, in backquotes, that stores a set's videos again at another size."""
    size = max(size, data.store_settings.size)
    command = shlex.join(["vcl", "prepare", data.source, "--out", str(data.folder), "--size", str(size)])
    return f"`{command}`" + (", with the paths of its videos on stdin" if data.source == "-" else "")
