"""Has decoder processes cut the moments, so that a source that hangs or crashes one costs no other."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vclcli.data.build.decoder_pool import DecoderPool
from vclcli.data.build.decoder_protocol import ExcerptJob, MeasureJob, Measurements
from vclcli.media.excerpt import Excerpt
from vclcli.media.facts import UnreadableVideoError
from vclcli.media.gaps import NO_GAPS, restrict_gaps
from vclcli.media.reel import Part, join_parts
from vclcli.support.reporting import pluralize, progress_bar
from vclcli.support.temporary import remove_stale_partials, temporary_folder
from vclcli.tasks.cut.moments import Moment
from vclcli.tasks.cut.names import name_sources


@dataclass(frozen=True)
class CutClip:
    """A moment that has been cut.

    Attributes:
        path: The source.
        start: The time of the source at which the clip starts, in seconds. It includes any padding.
        end: The time of the source at which it ends.
        label: The label of its row, or an empty string.
        score: The score of its row, or None.
        out: The clip's file, or the reel.
        offset: The time in the reel at which it starts, in seconds. It is 0 for a file of its own.
        seconds: Its length, which is less than `end - start` if the source's clock has a gap there.
        frames: The number of its frames.
        has_audio: Whether the source has audio.
    """

    path: str
    start: float
    end: float
    label: str
    score: float | None
    out: Path
    offset: float
    seconds: float
    frames: int
    has_audio: bool


class Cutter:
    """Measures and cuts the sources, and adds each failure to `problems`."""

    def __init__(self, pool: DecoderPool, frame_rate: float, problems: list[str]) -> None:
        self._pool = pool
        self._frame_rate = frame_rate
        self._problems = problems
        self._sizes: dict[Path, tuple[int, int]] = {}

    def fit_to_sources(self, moments: Sequence[Moment], pad: float) -> list[Moment]:
        """Returns the moments that their sources have, in seconds, padded, and clipped to the sources."""
        frames: dict[Path, list[int]] = defaultdict(list)
        for moment in moments:
            ends = (moment.start, moment.end) if moment.in_frames else ()
            frames[moment.path] += [int(end) for end in ends if end < math.inf]
        jobs = [MeasureJob(path, self._frame_rate, numbers) for path, numbers in frames.items()]
        seconds, frame_times = {}, {}
        with progress_bar("Reading") as show:
            for done, (job, error, content) in enumerate(self._pool.run(jobs, in_order=True), 1):
                show(done / len(jobs), f"{done:,} of {pluralize(len(jobs), 'video')}")
                if error:
                    self._problems.append(f"{job.source}: {error}.")
                    continue
                found = Measurements(*json.loads(content))
                seconds[job.source], self._sizes[job.source] = found.seconds, (found.width, found.height)
                frame_times[job.source] = dict(zip(job.frames, found.frame_times, strict=True))

        fitted = []
        for moment in (each for each in moments if each.path in seconds):
            start, end = moment.start, moment.end
            if moment.in_frames:
                start, end = (frame_times[moment.path][int(x)] if x < math.inf else x for x in (start, end))
            try:
                restrict_gaps(NO_GAPS, (start, end), seconds[moment.path])
            except UnreadableVideoError as fault:
                self._problems.append(f"{moment.path}: {fault}.")
                continue
            start, end = max(0.0, start - pad), min(end + pad, seconds[moment.path])
            fitted.append(replace(moment, start=round(start, 6), end=round(end, 6), in_frames=False))
        return fitted

    def write_clips(self, moments: Sequence[Moment], paths: Sequence[Path]) -> list[CutClip]:
        """Writes each moment into its own file."""
        jobs = [self._make_job(moment, path) for moment, path in zip(moments, paths, strict=True)]
        excerpts = self._run(jobs)
        remove_stale_partials(paths[0].parent)  # A decoder that was killed has left one.
        return [
            _describe(moment, excerpts[path], path, 0.0)
            for moment, path in zip(moments, paths, strict=True)
            if path in excerpts
        ]

    def write_reel(self, moments: Sequence[Moment], out: Path, captions: bool) -> list[CutClip]:
        """Writes the moments one after another into one file."""
        from vclcli.tasks.cut.captions import choose_canvas, draw_caption  # It loads Matplotlib.

        lengths = ((self._sizes[moment.path], moment.end - moment.start) for moment in moments)
        canvas = choose_canvas(lengths, captions=captions)
        source_names = name_sources(moments)
        clips, parts = [], []
        with temporary_folder() as folder:
            jobs = []
            for number, moment in enumerate(moments):
                caption = folder / f"{number}.png" if captions else None
                if caption:
                    draw_caption(moment, source_names[moment.path], canvas[0]).save(caption)
                jobs.append(
                    self._make_job(moment, folder / f"{number}.mp4")._replace(canvas=canvas, caption=caption)
                )
            excerpts = self._run(jobs)
            offset = 0.0
            for moment, job in zip(moments, jobs, strict=True):
                if excerpt := excerpts.get(job.destination):
                    parts.append(Part(job.destination, excerpt))
                    clips.append(_describe(moment, excerpt, out, offset))
                    offset += excerpt.seconds
            if parts:
                join_parts(out, parts)
        return clips

    def _make_job(self, moment: Moment, destination: Path) -> ExcerptJob:
        return ExcerptJob(moment.path, (moment.start, moment.end), self._frame_rate, destination)

    def _run(self, jobs: Sequence[ExcerptJob]) -> dict[Path, Excerpt]:
        """Returns what each file that was written holds."""
        # A process remembers the clocks of only the last few sources.
        by_source = sorted(jobs, key=lambda job: (job.source, job.span))
        excerpts = {}
        with progress_bar("Cutting") as show:
            for done, (job, error, content) in enumerate(self._pool.run(by_source, in_order=False), 1):
                show(done / len(jobs), f"{done:,} of {pluralize(len(jobs), 'moment')}")
                if error:
                    self._problems.append(f"{job.source}: {error}.")
                else:
                    excerpts[job.destination] = Excerpt(*json.loads(content))
        return excerpts


def _describe(moment: Moment, excerpt: Excerpt, out: Path, offset: float) -> CutClip:
    return CutClip(
        path=str(moment.path),
        start=round(excerpt.start, 3),
        end=round(excerpt.end, 3),
        label=moment.label,
        score=moment.score,
        out=out,
        offset=round(offset, 3),
        seconds=round(excerpt.seconds, 3),
        frames=excerpt.frames,
        has_audio=excerpt.has_audio,
    )
