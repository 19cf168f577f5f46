"""The data and the run that a command works on: those named, or else the workspace's newest."""

from pathlib import Path

from vclcli.data.prepared import MANIFEST, PreparedData
from vclcli.support import workspace
from vclcli.support.errors import UsageError
from vclcli.support.files import StrPath, absolute
from vclcli.support.report import log


def open_data(named: StrPath | None, fallback: str | None = None) -> PreparedData:
    """`fallback` serves when the workspace holds no data."""
    if named is not None:
        return PreparedData.open(absolute(named))
    finished = [path for path in workspace.newest_first(workspace.DATA_MARKER) if (path / MANIFEST).exists()]
    if not finished and not fallback:
        raise UsageError(
            f"{workspace.home()}: no prepared data here. Run `vcl prepare VIDEOS`, or give --data."
        )
    folder = finished[0] if finished else Path(fallback or "")
    log.info("Data: %s", folder)
    return PreparedData.open(folder)


def find_run(named: StrPath | None) -> Path:
    if named is not None:
        return absolute(named)
    runs = workspace.newest_first(workspace.RUN_MARKER)
    if not runs:
        raise UsageError(f"{workspace.home()}: no run here. Run `vcl pretrain quick`, or give --checkpoint.")
    log.info("Run: %s", runs[0])
    return runs[0]
