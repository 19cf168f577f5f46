"""Writes moments of videos as playable clips, or joins them into one captioned reel."""

import io
from collections.abc import Iterable, Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import IO, Any

from vclcli.data.build.decoder_pool import DecoderPool
from vclcli.data.build.layouts.find import check_input
from vclcli.data.build.layouts.lists.names import MAX_LIST_BYTES
from vclcli.media.names import VIDEO_SUFFIXES, get_suffix
from vclcli.support import workspace
from vclcli.support.errors import UsageError, VclError, require, translate_os_errors
from vclcli.support.files import StrPath, absolute_path, decode_text, read_text
from vclcli.support.outputs import check_output_files
from vclcli.support.reporting import log
from vclcli.support.times import TimeRange, parse_time_range
from vclcli.tasks.cut.cutter import CutClip, Cutter
from vclcli.tasks.cut.moments import Moment, MomentReader, select_moments
from vclcli.tasks.cut.names import name_clips

MAX_MOMENTS = 100_000
_MAX_PAD_SECONDS = 3600
_MAX_FRAME_RATE = 10_000
_MAX_WARNINGS = 20
_STDIN = Path("stdin")


@translate_os_errors
def cut(
    source: StrPath | IO[Any] | Iterable[Any],
    out: StrPath | None = None,
    *,
    at: TimeRange | Sequence[TimeRange] = (),
    pad: float = 0.0,
    captions: bool = True,
    column: str | Sequence[str] = (),
    frame_rate: float = 25.0,
    overwrite: bool = False,
) -> list[CutClip]:
    """Writes moments of videos as MP4 clips, or as one reel, exact to the frame and with their sound.

    A row or a video that cannot be used is skipped with a warning. A range that is listed twice is cut once.

    Args:
        source: The rows that `search`, `predict` or `dedupe` returned, or mappings with a `path`, a `start`
            and an `end`. It may also be a path or an open file that holds such rows as JSON, or a list of
            time ranges that `prepare` reads. With `at`, it is a video.
        out: A folder, which gets an MP4 for each moment, or an `.mp4` file, which joins them. By default it
            is a new folder in the workspace.
        at: The stretches of a video to cut, each as text such as `"1:20-1:26"` or as a pair of seconds.
        pad: The seconds to add before and after each moment, as far as the video goes.
        captions: Whether a reel shows the file, the time, the label and the score below each moment.
        column: What the columns of a list mean, as in `prepare`.
        frame_rate: The frames per second of folders of frames and of TIFF stacks.
        overwrite: Whether to replace files that are there already. A source is never replaced.

    Returns:
        A row for each moment that was written, in the order of the input.

    Raises:
        VclError: Not one moment could be cut.
    """
    require(0 <= pad <= _MAX_PAD_SECONDS, f"--pad must be from 0 to {_MAX_PAD_SECONDS:,} seconds.")
    require(
        0 < frame_rate <= _MAX_FRAME_RATE, f"--frame-rate must be above 0, and at most {_MAX_FRAME_RATE:,}."
    )
    named_out = absolute_path(out) if out else None
    is_reel = bool(named_out and _names_reel(named_out))
    reader = MomentReader()
    moments = select_moments(
        _read_moments(reader, source, at, [column] if isinstance(column, str) else column)
    )
    require(
        len(moments) <= MAX_MOMENTS,
        f"There are {len(moments):,} moments, over the limit of {MAX_MOMENTS:,}. Cut them in several goes.",
    )
    if is_reel:
        check_output_files([named_out], reader.named_paths, overwrite=overwrite)

    with DecoderPool() as pool:
        cutter = Cutter(pool, frame_rate, reader.problems)
        moments = cutter.fit_to_sources(moments, pad)
        if not moments:
            clips = []
        elif named_out and is_reel:
            clips = cutter.write_reel(moments, named_out, captions)
        else:
            with workspace.reserve_output_path(named_out, "clips") as folder:
                paths = [folder / name for name in name_clips(moments)]
                check_output_files(paths, reader.named_paths, overwrite=overwrite)
                clips = cutter.write_clips(moments, paths)
    _report(reader.problems, any_cut=bool(clips))
    return clips


def _names_reel(out: Path) -> bool:
    """Returns whether `--out` is a reel. Otherwise it must be able to be a folder."""
    if out.is_dir():
        return False
    suffix = get_suffix(out.name)
    require(
        suffix == ".mp4" or not (suffix in VIDEO_SUFFIXES or out.exists()),
        f"{out}: --out must be a folder for clips, or a reel whose name ends in .mp4.",
    )
    return suffix == ".mp4"


def _read_moments(
    reader: MomentReader,
    source: StrPath | IO[Any] | Iterable[Any],
    at: TimeRange | Sequence[TimeRange],
    columns: Sequence[str],
) -> list[Moment]:
    if not isinstance(source, str | PathLike):
        require(not at, "--at is for a video, and rows have their own times. Leave it out.")
        if not isinstance(source, io.RawIOBase | io.BufferedIOBase | io.TextIOBase):
            return reader.read_objects(source)
        raw = source.read(MAX_LIST_BYTES + 1) or b""
        require(len(raw) <= MAX_LIST_BYTES, f"{_STDIN}: it is over the limit of {MAX_LIST_BYTES:,} bytes.")
        return reader.read_text(_STDIN, raw if isinstance(raw, str) else decode_text(raw), columns)

    path = absolute_path(source)
    check_input(path)
    reader.named_paths.add(path)
    if not at:
        if path.is_dir() or get_suffix(path.name) in VIDEO_SUFFIXES:
            raise UsageError(f"{source}: say which stretch of it to cut, as in --at 1:20-1:26.")
        return reader.read_text(path, read_text(path, MAX_LIST_BYTES), columns)
    require(not columns, "--column is about the columns of a list, and --at is for a video. Give only one.")
    ranges: Any = [at] if isinstance(at, str) or isinstance(at[0], Real) else at
    return [Moment(path, *parse_time_range(each)) for each in ranges]


def _report(problems: Sequence[str], *, any_cut: bool) -> None:
    """Warns of what was skipped. If nothing was cut, the last problem is the error."""
    if not any_cut and not problems:
        raise VclError("The input has no moments to cut. Check that the search or the list gives any.")
    warnings = problems if any_cut else problems[:-1]
    for problem in warnings[:_MAX_WARNINGS]:
        log.warning("Skipped %s", problem)
    if len(warnings) > _MAX_WARNINGS:
        log.warning("Skipped %s more.", f"{len(warnings) - _MAX_WARNINGS:,}")
    if not any_cut:
        raise VclError(problems[-1])
