"""Formats tracks as the result files of MOTChallenge and KITTI, and as rows for JSON."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.logits import scores_to_logits

_DECIMALS = 4
_ROWS_PER_PART = 10_000


@dataclass(frozen=True, slots=True)
class TrackRow:
    """One tracked box in one frame.

    Attributes:
        sequence: The name of the sequence.
        frame: The frame's number. It counts from 1 for 2D boxes, and from 0 for KITTI's 3D boxes.
        id: The track's id. It counts from 1 in each sequence, and is unique across classes.
        label: The class, or an empty string if the detections have none.
        score: The score of the track's last detection, as a probability.
        box: Left, top, right and bottom in the image, in pixels.
        box3d: KITTI's height, width, length, x, y and z in metres, and the yaw in radians. It is None
            for 2D boxes.
    """

    sequence: str
    frame: int
    id: int
    label: str
    score: float
    box: list[float]
    box3d: list[float] | None


def iter_track_rows(sequence_name: str, tracks: BoxTable) -> Iterator[TrackRow]:
    """Yields a row for each tracked box."""
    for part in _split(tracks):
        yield from _iter_rows(sequence_name, part)


def _iter_rows(sequence_name: str, tracks: BoxTable) -> Iterator[TrackRow]:
    first_frame = 0 if tracks.is_3d else 1
    rows = zip(
        (tracks.frames + first_frame).tolist(),
        tracks.ids.tolist(),
        tracks.labels.tolist(),
        tracks.scores.round(_DECIMALS).tolist(),
        tracks.box2d.round(_DECIMALS).tolist(),
        tracks.box3d.round(_DECIMALS).tolist(),
        strict=True,
    )
    for frame, track_id, label, score, box2d, box3d in rows:
        yield TrackRow(
            sequence=sequence_name,
            frame=frame,
            id=track_id,
            label=label,
            score=score,
            box=box2d,
            box3d=box3d if tracks.is_3d else None,
        )


def format_result_file(tracks: BoxTable) -> str:
    """Returns the text of a result file: KITTI's for 3D boxes, and MOTChallenge's for 2D boxes."""
    iter_lines = _iter_kitti_lines if tracks.is_3d else _iter_mot_lines
    return "".join("".join(iter_lines(part)) for part in _split(tracks))


def _split(tracks: BoxTable) -> Iterator[BoxTable]:
    """Yields the table in parts, because its numbers take far more memory as Python's objects."""
    for start in range(0, len(tracks), _ROWS_PER_PART):
        yield tracks[start : start + _ROWS_PER_PART]


def _iter_mot_lines(tracks: BoxTable) -> Iterator[str]:
    corners = tracks.box2d[:, :2]
    sizes = tracks.box2d[:, 2:] - corners
    numbers = np.column_stack([corners, sizes, tracks.scores]).tolist()
    for frame, track_id, row in zip(tracks.frames.tolist(), tracks.ids.tolist(), numbers, strict=True):
        cells = ",".join(f"{number:.6g}" for number in row)
        yield f"{frame + 1},{track_id},{cells},-1,-1,-1\n"


def _iter_kitti_lines(tracks: BoxTable) -> Iterator[str]:
    # KITTI's alpha is the yaw relative to the line of sight, from -pi to pi.
    bearings = np.arctan2(tracks.box3d[:, 3], tracks.box3d[:, 5])
    alphas = (tracks.box3d[:, 6] - bearings + np.pi) % (2 * np.pi) - np.pi
    # Scores are written as logits, because sAMOTA ranks by their mean and probabilities would round to 1.
    numbers = np.column_stack([alphas, tracks.box2d, tracks.box3d, scores_to_logits(tracks.scores)]).tolist()
    rows = zip(tracks.frames.tolist(), tracks.ids.tolist(), tracks.labels, numbers, strict=True)
    for frame, track_id, label, row in rows:
        one_word_label = "_".join(label.split())
        cells = " ".join(f"{number:.4f}" for number in row)
        yield f"{frame} {track_id} {one_word_label} 0 0 {cells}\n"
