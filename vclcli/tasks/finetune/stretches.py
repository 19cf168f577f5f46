"""Reads the labelled stretches of long recordings from a prepared set, and the background between them."""

import numpy as np

from vclcli.data.loading.sampling import IntArray
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.samples import Samples
from vclcli.inference.search.spans import find_recordings, find_takes
from vclcli.inference.search.where import Condition, Where
from vclcli.methods.timeline import PATTERN_SEPARATOR
from vclcli.support.errors import UsageError

ALL_RECORDINGS = "all"


def list_stretch_rows(data: PreparedData, rows: list[int]) -> list[int]:
    """Returns those of the rows that are a part of a long recording, and not the whole of a video."""
    is_shared = np.bincount(data.file_numbers)[data.file_numbers] > 1
    if not is_shared[rows].any():
        return []
    samples = data.samples()
    takes, take_of_sample = find_takes(samples, data.file_numbers[samples.video_indices])
    in_recording = np.zeros(len(data.paths), bool)
    in_recording[samples.video_indices[find_recordings(takes, take_of_sample)[take_of_sample]]] = True
    return [row for row in rows if is_shared[row] and in_recording[row]]


def list_background_rows(data: PreparedData, fully_labelled: str | None, split: str) -> list[int]:
    """Returns the unlabelled rows of a split that lie in the recordings which the key `fully_labelled` names.

    `prepare` gives the split `unused` to the time between the ranges of a test recording. Here that time goes
    with the recording's ranges.
    """
    if not fully_labelled:
        return []
    files = data.file_numbers
    has_labels = np.isin(files, files[data.get_labelled_rows(split)])
    is_named = np.zeros(len(files), bool)
    for pattern in (each.strip() for each in fully_labelled.split(PATTERN_SEPARATOR) if each.strip()):
        is_named |= has_labels if pattern.lower() == ALL_RECORDINGS else _match_paths(data, pattern)
    splits = np.array(data.splits)
    is_in_split = (splits == split) | (has_labels & (splits == "unused") & (split != "train"))
    rows: list[int] = np.flatnonzero(is_named & is_in_split & (np.array(data.labels) == "")).tolist()
    return rows


def join_with_context(data: PreparedData, samples: Samples, seconds: float) -> tuple[Samples, IntArray]:
    """Widens samples by some seconds within their takes, and joins those that then meet.

    Returns:
        One sample for each joined stretch, and the stretch that each of the N samples lies in (N,).
    """
    everything = data.samples().select_videos(
        np.flatnonzero(np.isin(data.file_numbers, data.file_numbers[samples.video_indices])).tolist()
    )
    both = samples + everything
    takes, take_of_sample = find_takes(both, data.file_numbers[both.video_indices])
    own = take_of_sample[: len(samples)]
    starts = np.maximum(samples.starts - seconds, takes.starts[own])
    ends = np.minimum(samples.ends + seconds, takes.ends[own])
    return find_takes(samples.with_times(starts, ends), own)


def _match_paths(data: PreparedData, pattern: str) -> np.ndarray:
    where = Where.parse(f"path={pattern}")
    try:
        return where.select(data.paths, data.labels, data.splits, data.source)
    except UsageError as error:
        cause = str(error).removeprefix(f"--where {Condition('path', False, pattern)}")
        raise UsageError(f"--fully-labelled {pattern}{cause}") from error
