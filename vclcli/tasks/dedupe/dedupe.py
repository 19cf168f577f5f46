"""Lists the pairs of videos in a prepared set that share footage.

A kNN search over keyframes proposes the pairs that look alike, and a temporal alignment checks each pair.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vclcli.data.store.lookup import open_data
from vclcli.data.store.prepared import PreparedData
from vclcli.inference.search.gallery import knn_search
from vclcli.inference.search.knn import Vectors
from vclcli.media.packets import UInt8Array
from vclcli.support.errors import require, translate_os_errors
from vclcli.support.files import StrPath
from vclcli.support.machine import available_cpu_count
from vclcli.support.reporting import progress_bar
from vclcli.support.temporary import temporary_folder
from vclcli.tasks.dedupe.align import MIN_APPEARANCE_SIMILARITY, Alignment, align_signatures
from vclcli.tasks.dedupe.signature import (
    SIGNATURE_FPS,
    SIGNATURE_SIZE,
    compute_frame_descriptors,
    compute_signature,
)

DEFAULT_THRESHOLD = 0.7
_NEIGHBOURS_PER_KEYFRAME = 24
_MAX_EXACT_KEYFRAMES = 50_000

# A frame becomes a keyframe once its cosine similarity to the previous keyframe falls below this.
_KEYFRAME_SIMILARITY = 0.98
_MIN_KEYFRAME_GAP = SIGNATURE_FPS // 5
_MAX_KEYFRAME_GAP = 10 * SIGNATURE_FPS


@dataclass(frozen=True)
class Duplicate:
    """Two videos that share footage.

    Attributes:
        path: The path of the first video.
        other: The path of the second video.
        score: The correlation of their motion where they overlap, from 0 to 1, where 1 is identical. For
            videos without motion, it is the similarity of their appearance.
        crosses_split: Whether the videos are in different splits, so that one leaks into the other's. The
            split `unused` does not count.
        split: The split of the first video.
        other_split: The split of the second video.
        start: The start of the shared footage in the first video, in seconds.
        other_start: The start of the shared footage in the second video, in seconds.
        seconds: The length of the shared footage, in seconds.
        end: Its end in the first video. It is later than `start + seconds` if the video's clock jumps.
        other_end: Its end in the second video.
    """

    path: str
    other: str
    score: float
    crosses_split: bool
    split: str
    other_split: str
    start: float
    other_start: float
    seconds: float
    end: float
    other_end: float


@translate_os_errors
def dedupe(data: StrPath | None = None, *, threshold: float = DEFAULT_THRESHOLD) -> list[Duplicate]:
    """Finds the videos of a prepared set that share footage, even if it was re-encoded, resized or trimmed.

    It needs no model, and it deletes nothing.

    Args:
        data: The prepared set. The default is the newest in the workspace.
        threshold: The lowest score to list, above 0 and at most 1. Identical motion scores 1.

    Returns:
        One `Duplicate` for each pair. The pairs that cross splits come first, and then the highest scores.
    """
    require(0 < threshold <= 1, "--threshold must be above 0, and at most 1.")
    prepared = open_data(data)
    paths = prepared.paths
    duplicates = []
    # The signatures wait on disk, because those of a large set would not fit in memory.
    with temporary_folder() as scratch:
        files = [scratch / str(row) for row in range(len(paths))]
        candidates = _find_candidate_pairs(_write_signatures(prepared, files))
        pairs = [(first, second) for first, second in candidates if paths[first] != paths[second]]
        with progress_bar("Comparing") as show_progress:
            for done, (first, second) in enumerate(pairs, 1):
                alignment = align_signatures(_read_signature(files[first]), _read_signature(files[second]))
                show_progress(done / len(pairs), f"{done:,} of {len(pairs):,} pairs")
                if round(alignment.score, 3) >= threshold:
                    duplicates.append(_build_duplicate(prepared, first, second, alignment))
    return sorted(duplicates, key=lambda pair: (not pair.crosses_split, -pair.score))


def _write_signatures(data: PreparedData, files: list[Path]) -> list[Vectors]:
    """Writes each video's signature to its file, and returns the descriptors (K, D) of its keyframes."""

    def process_video(file: Path, key: str, start: float, end: float) -> Vectors:
        with data.store.open(key) as video:
            signature = compute_signature(video, start, end)
        file.write_bytes(signature.tobytes())  # NumPy's own writer hides why a write has failed.
        return _select_keyframes(compute_frame_descriptors(signature))

    keyframes = []
    with ThreadPoolExecutor(available_cpu_count()) as pool, progress_bar("Reading") as show_progress:
        results = pool.map(
            process_video, files, data.entry_keys, data.manifest["start"], data.manifest["end"]
        )
        for done, descriptors in enumerate(results, 1):
            keyframes.append(descriptors)
            show_progress(done / len(files), f"{done:,} of {len(files):,} videos")
    return keyframes


def _read_signature(file: Path) -> UInt8Array:
    return np.fromfile(file, np.uint8).reshape(-1, SIGNATURE_SIZE * SIGNATURE_SIZE)


def _select_keyframes(descriptors: Vectors) -> Vectors:
    """Returns the descriptors of the first frame, and of each frame at which the appearance has changed."""
    keyframes = [0]
    for frame in range(len(descriptors)):
        gap = frame - keyframes[-1]
        if gap < _MIN_KEYFRAME_GAP:
            continue
        if gap >= _MAX_KEYFRAME_GAP or descriptors[frame] @ descriptors[keyframes[-1]] < _KEYFRAME_SIMILARITY:
            keyframes.append(frame)
    return descriptors[keyframes]


def _find_candidate_pairs(keyframes: list[Vectors]) -> list[tuple[int, int]]:
    """Returns the pairs of manifest rows that have a similar keyframe, with the lower row first."""
    video_of_keyframe = np.repeat(np.arange(len(keyframes)), [len(each) for each in keyframes])
    descriptors = np.concatenate(keyframes)
    exact = len(descriptors) <= _MAX_EXACT_KEYFRAMES
    scores, neighbours, _ = knn_search(descriptors, descriptors, _NEIGHBOURS_PER_KEYFRAME, exact=exact)
    queries, ranks = np.nonzero((scores >= MIN_APPEARANCE_SIMILARITY) & (neighbours >= 0))
    pairs = np.stack([video_of_keyframe[queries], video_of_keyframe[neighbours[queries, ranks]]], axis=1)
    unique_pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    return [(first, second) for first, second in unique_pairs.tolist() if first != second]


def _find_source_range(
    data: PreparedData, row: int, signature_start: float, seconds: float
) -> tuple[float, float]:
    """Returns the start and the end in a row's video that a stretch of its signature stands for."""
    with data.store.open(data.entry_keys[row]) as video:
        gaps = video.header.gaps
    row_start = gaps.to_picture_time(float(data.manifest["start"][row]))
    last = seconds - 0.001  # Footage that ends where a gap begins does not reach across it.
    start, end = row_start + signature_start, row_start + (signature_start + last)
    return round(gaps.to_source_time(start), 2), round(gaps.to_source_time(end), 2)


def _build_duplicate(data: PreparedData, first: int, second: int, alignment: Alignment) -> Duplicate:
    split, other_split = data.splits[first], data.splits[second]
    start, end = _find_source_range(data, first, alignment.first_start, alignment.seconds)
    other_start, other_end = _find_source_range(data, second, alignment.second_start, alignment.seconds)
    return Duplicate(
        path=data.paths[first],
        other=data.paths[second],
        score=round(alignment.score, 3),
        crosses_split=split != other_split and "unused" not in (split, other_split),
        split=split,
        other_split=other_split,
        start=start,
        other_start=other_start,
        seconds=alignment.seconds,
        end=end,
        other_end=other_end,
    )
