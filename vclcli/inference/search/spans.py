"""Lays out the spans of time that have a vector in a search: a set's samples, or short windows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from vclcli.data.loading.sampling import FloatArray
from vclcli.data.store.samples import Samples
from vclcli.data.store.segments import LONG_VIDEO_SECONDS, MIN_SEGMENT_SECONDS
from vclcli.inference.search.knn import Ids
from vclcli.inference.search.where import Mask


class Spans(NamedTuple):
    """A table of N spans, whose rows are their ids in a gallery.

    Attributes:
        rows: The manifest row that each was cut from. A window has the first row of its take.
        starts: Their starts in their videos, in seconds.
        ends: Their ends, in seconds.
        takes: The rising number of each one's take, which is footage of one file without a break. The spans
            of a take follow one another, so a moment may cover several.
    """

    rows: Ids
    starts: FloatArray
    ends: FloatArray
    takes: Ids

    def find_take_bounds(self, ids: Ids) -> tuple[Ids, Ids]:
        """Returns the first id of each span's take, and the id after its last."""
        takes = self.takes[ids]
        return self.takes.searchsorted(takes), self.takes.searchsorted(takes, side="right")

    def extend(self, others: Sequence["Spans"]) -> "Spans":
        """Returns the table with the spans of others after its own, in takes of their own."""
        tables = [self]
        for other in others:
            tables.append(other._replace(takes=other.takes + tables[-1].takes[-1] + 1))
        return Spans(*map(np.concatenate, zip(*tables, strict=True)))


def find_takes(samples: Samples, files: Ids) -> tuple[Samples, Ids]:
    """Joins the samples that overlap or follow one another in a file, across the rows of the manifest.

    Args:
        samples: N samples.
        files: A number for each sample's file (N,).

    Returns:
        One sample for each take, in order of file and time, and the take of each of the N samples.
    """
    order = np.lexsort((samples.starts, files))
    files, starts = files[order], samples.starts[order]
    reached = pd.Series(samples.ends[order]).groupby(files).cummax().to_numpy()
    # `prepare` gives no row to a shorter pause between two listed ranges.
    is_first = np.r_[True, (files[1:] != files[:-1]) | (starts[1:] >= reached[:-1] + MIN_SEGMENT_SECONDS)]
    take_of_sample = np.empty(len(order), np.int64)
    take_of_sample[order] = is_first.cumsum() - 1
    takes = samples[order[is_first]].with_times(starts[is_first], reached[np.roll(is_first, -1)])
    return takes, take_of_sample


def find_recordings(takes: Samples, take_of_sample: Ids) -> Mask:
    """Returns a mask of the takes that are long, and that were cut into several samples."""
    is_cut = np.bincount(take_of_sample) > 1
    is_recording: Mask = is_cut & (takes.ends - takes.starts > LONG_VIDEO_SECONDS)
    return is_recording


def list_sample_spans(samples: Samples) -> Spans:
    """Returns the samples as spans. Only the segments of one long row share a take."""
    rows = samples.video_indices
    is_long = np.bincount(rows, samples.ends - samples.starts)[rows] > LONG_VIDEO_SECONDS
    continues = is_long[1:] & (rows[1:] == rows[:-1]) & (samples.starts[1:] == samples.ends[:-1])
    return Spans(rows, samples.starts, samples.ends, np.r_[0, (~continues).cumsum()])


def count_windows(takes: Samples, step: float) -> Ids:
    """Returns the number of windows of `step` seconds in each take. The last takes in a short remainder."""
    counts: Ids = np.round((takes.ends - takes.starts) / step).astype(np.int64).clip(1)
    return counts


def divide_into_windows(
    takes: Samples, step: float, clip_seconds: float, min_count: int = 1
) -> tuple[Spans, Samples]:
    """Divides takes into windows of `step` seconds, or into `min_count` shorter ones.

    Returns:
        The windows, and the sample to read for each. That is widened to `clip_seconds` within its take.
    """
    counts = count_windows(takes, step).clip(min_count)
    numbers = np.repeat(np.arange(len(takes)), counts)
    places = np.arange(len(numbers)) - (counts.cumsum() - counts)[numbers]
    whole = takes[numbers]
    steps = np.where(counts == min_count, (takes.ends - takes.starts) / min_count, step)[numbers]
    starts = (whole.starts + steps * places).round(3)
    ends = np.where(places == counts[numbers] - 1, whole.ends, (whole.starts + steps * (places + 1)).round(3))
    spans = Spans(whole.video_indices, starts, ends, numbers)
    if clip_seconds <= step:
        return spans, whole.with_times(starts, ends)
    clip_starts = np.minimum((starts + ends - clip_seconds) / 2, whole.ends - clip_seconds)
    clip_starts = np.maximum(clip_starts, whole.starts)
    return spans, whole.with_times(clip_starts, np.minimum(clip_starts + clip_seconds, whole.ends))
