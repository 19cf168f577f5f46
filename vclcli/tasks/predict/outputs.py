"""Writes predictions as CSV, as WebVTT subtitles, and as a picture of their timelines."""

import html
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from vclcli.data.store.manifest import write_table
from vclcli.inference.evaluation.events import Event
from vclcli.inference.timelines.segments import Segment
from vclcli.methods.timeline import BACKGROUND
from vclcli.support.errors import require
from vclcli.support.files import StrPath, absolute_path, number_repeats, write_text
from vclcli.support.outputs import check_output_files, record_output, resolve_output_file
from vclcli.support.reporting import escape_control_chars, log, pluralize

_SUFFIXES = (".csv", ".vtt", ".png", ".svg", ".pdf")
_TABLE_NAME, _PICTURE_NAME = "timelines.csv", "timelines.png"

Timelines = Mapping[Path, Sequence[Segment]]


class Outputs:
    """The files and folders that `--out` names. What can be checked before the work is checked at once."""

    def __init__(self, named: Sequence[StrPath], sources: list[Path], overwrite: bool) -> None:
        self._sources = sources
        self._overwrite = overwrite
        self._folders = [absolute_path(path) for path in named if _is_folder(path)]
        files = [resolve_output_file(path, *_SUFFIXES) for path in named if not _is_folder(path)]
        self._files = [path for path in files if path]
        self._files += [folder / name for folder in self._folders for name in (_TABLE_NAME, _PICTURE_NAME)]
        for folder in self._folders:
            require(not folder.is_file(), f"{folder}: it is a file. Name a folder, or a .csv, .vtt or .png.")
        check_output_files(self._files, sources, overwrite=overwrite)
        self._check_one_video(len(sources))

    def write(self, timelines: Timelines) -> None:
        """Writes every output."""
        stems = dict(zip(number_repeats(video.stem for video in timelines), timelines, strict=True))
        subtitles = {
            folder / f"{stem}.vtt": video for folder in self._folders for stem, video in stems.items()
        }
        check_output_files(subtitles, self._sources, overwrite=self._overwrite)
        for path in sorted(self._files, key=_is_subtitles):  # Subtitles may yet be refused.
            if _is_subtitles(path):
                self._check_one_video(len(timelines))
                _write_subtitles(path, next(iter(timelines.values())))
            elif path.suffix.lower() == ".csv":
                _write_events(path, timelines)
            else:
                _draw(path, timelines)
            record_output(path)
            log.info("Wrote %s", path)
        for path, video in subtitles.items():
            _write_subtitles(path, timelines[video])
            record_output(path)
        for folder in self._folders:
            log.info("Wrote the subtitles of %s into %s", pluralize(len(timelines), "video"), folder)

    def _check_one_video(self, count: int) -> None:
        for path in filter(_is_subtitles, self._files):
            require(
                count <= 1, f"{path}: subtitles are of one video, and there are {count:,}. Name a folder."
            )


def _is_folder(path: StrPath) -> bool:
    return os.path.isdir(path) or os.fspath(path).endswith(os.sep) or not Path(path).suffix


def _is_subtitles(path: Path) -> bool:
    return path.suffix.lower() == ".vtt"


def _write_events(path: Path, timelines: Timelines) -> None:
    rows = [
        (str(video), round(start, 3), round(end, 3), label, round(100 * probability, 2))
        for video, segments in timelines.items()
        for start, end, ((label, probability), *_) in segments
        if label != BACKGROUND
    ]
    write_table(path, ("path", "start", "end", "label", "score"), rows)


def _write_subtitles(path: Path, segments: Sequence[Segment]) -> None:
    cues = ["WEBVTT\n"]
    for start, end, ((label, probability), *_) in segments:
        if label != BACKGROUND:
            text = html.escape(escape_control_chars(label), quote=False)
            cues.append(
                f"{_format_cue_time(start)} --> {_format_cue_time(end)}\n{text} ({probability:.0%})\n"
            )
    write_text(path, "\n".join(cues))


def _format_cue_time(seconds: float) -> str:
    total_minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    hours, minutes = divmod(total_minutes, 60)
    return f"{hours:02}:{minutes:02}:{milliseconds / 1000:06.3f}"


def _draw(path: Path, timelines: Timelines) -> None:
    from vclcli.tasks.plots.timelines import plot_timelines  # matplotlib is slow to load.

    lanes = {
        str(video): {"": [Event(each.start, each.end, each.label) for each in segments]}
        for video, segments in timelines.items()
    }
    plot_timelines(path, lanes, "Predicted classes")
