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
    """Returns those of the rows that are a part of a video, and not the whole of one."""
    is_shared = np.bincount(data.file_numbers)[data.file_numbers] > 1
    return [row for row in rows if is_shared[row]]


def list_recording_rows(data: PreparedData, rows: list[int]) -> list[int]:
    """Returns those of the rows that are a part of a long recording."""
    rows = list_stretch_rows(data, rows)
    if not rows:
        return []
    samples = data.samples()
    takes, take_of_sample = find_takes(samples, data.file_numbers[samples.video_indices])
    in_recordings = set(
        samples.video_indices[find_recordings(takes, take_of_sample)[take_of_sample]].tolist()
    )
    return [row for row in rows if row in in_recordings]


def list_background_rows(data: PreparedData, fully_labelled: str | None, split: str) -> list[int]:
    """Returns the unlabelled rows of a split that lie in the recordings which the key `fully_labelled` names.

    `prepare` gives the split `unused` to the time between the ranges of a test recording, which here goes
    with those ranges. It gives it to a video that no list names too, which here is for training.
    """
    if not fully_labelled:
        return []
    files, splits = data.file_numbers, np.array(data.splits)
    has_labels = np.isin(files, files[data.get_labelled_rows(split)])
    is_named = np.zeros(len(files), bool)
    for pattern in (each.strip() for each in fully_labelled.split(PATTERN_SEPARATOR) if each.strip()):
        is_named |= has_labels if pattern.lower() == ALL_RECORDINGS else _match_paths(data, pattern)
    is_unlabelled = np.array(data.labels) == ""
    is_unlisted = np.isin(files, files[~is_unlabelled | (splits != "unused")], invert=True)
    is_in_split = (splits == split) | (is_unlisted if split == "train" else has_labels & (splits == "unused"))
    return _drop_overlapping(data, np.flatnonzero(is_named & is_in_split & is_unlabelled).tolist())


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


def _drop_overlapping(data: PreparedData, rows: list[int]) -> list[int]:
    """Leaves out the rows that share time with a labelled one, as a range with only a caption may."""
    ranges = data.manifest[data.manifest["label"] != ""].groupby("path")[["start", "end"]]
    by_path = {path: own.to_numpy() for path, own in ranges}
    starts, ends = data.manifest["start"].to_numpy(), data.manifest["end"].to_numpy()

    def overlaps(row: int) -> bool:
        own = by_path.get(data.paths[row], np.empty((0, 2)))
        return bool(((own[:, 0] < ends[row]) & (starts[row] < own[:, 1])).any())

    return [row for row in rows if not overlaps(row)]


def _match_paths(data: PreparedData, pattern: str) -> np.ndarray:
    where = Where.parse(f"path={pattern}")
    try:
        return where.select(data.paths, data.labels, data.splits, data.source)
    except UsageError as error:
        cause = str(error).removeprefix(f"--where {Condition('path', False, pattern)}")
        raise UsageError(f"--fully-labelled {pattern}{cause}") from error
