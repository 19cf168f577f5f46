"""Finds the videos that a prepared set holds at too small a size for a model. They are never enlarged."""

import shlex

from vclcli.data.store.prepared import PreparedData
from vclcli.support.errors import UsageError


def find_shrunk_rows(data: PreparedData, min_size: int) -> list[int]:
    """Returns the rows whose frames were scaled down to a short side below `min_size`, in pixels."""
    size = data.store_settings.size
    if size >= min_size:
        return []
    sizes = zip(data.manifest["width"], data.manifest["height"], strict=True)
    return [row for row, source_size in enumerate(sizes) if min(source_size) > size]


def require_store_size(data: PreparedData, min_size: int) -> None:
    """Refuses a set whose frames were scaled down below `min_size`, with the command that mends it."""
    if find_shrunk_rows(data, min_size):
        raise UsageError(f"{describe_small_store(data, min_size)}. Run {suggest_prepare(data, min_size)}.")


def describe_small_store(data: PreparedData, min_size: int) -> str:
    """Returns the start of a message about a set that is too small, without a full stop."""
    size = data.store_settings.size
    return f"{data.folder}: its frames were scaled down to {size} pixels, and this model needs {min_size}"


def suggest_prepare(data: PreparedData, size: int) -> str:
    """Returns the command, in backquotes, that stores a set's videos again at another size."""
    command = shlex.join(["vcl", "prepare", data.source, "--out", str(data.folder), "--size", str(size)])
    return f"`{command}`" + (", with the paths of its videos on stdin" if data.source == "-" else "")
