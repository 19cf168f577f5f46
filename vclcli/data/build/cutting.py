"""What a decoder process does for `vcl cut`: it measures a source, or writes a stretch of it."""

import json
import math
from collections.abc import Callable

from vclcli.data.build.decoder_protocol import ExcerptJob, MeasureJob, Measurements
from vclcli.media.excerpt import FULL_SIZE, Excerpt, write_pictures
from vclcli.media.reel import write_part
from vclcli.media.stretch import Stretch


def run_cut_job(job: MeasureJob | ExcerptJob, on_progress: Callable[[], None]) -> bytes:
    """Runs a job, and returns its answer as JSON."""
    answer = _measure(job, on_progress) if isinstance(job, MeasureJob) else _write(job, on_progress)
    return json.dumps(answer).encode()


def _measure(job: MeasureJob, on_progress: Callable[[], None]) -> Measurements:
    whole = Stretch(job.source, (0.0, math.inf), job.frame_rate, on_progress)
    width, height = whole.index.make_normalizer(FULL_SIZE, on_progress).display_size
    times = whole.index.frame_times.times
    frame_times = [times[number] if number < len(times) else whole.source_seconds for number in job.frames]
    return Measurements(whole.source_seconds, width, height, frame_times)


def _write(job: ExcerptJob, on_progress: Callable[[], None]) -> Excerpt:
    stretch = Stretch(job.source, job.span, job.frame_rate, on_progress)
    if job.canvas:
        return write_part(job.destination, stretch, job.canvas, job.caption, on_progress)
    normalizer = stretch.index.make_normalizer(FULL_SIZE, on_progress)
    return write_pictures(job.destination, stretch, stretch.read_pictures(normalizer))
