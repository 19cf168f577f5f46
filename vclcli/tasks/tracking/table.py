"""Boxes of a whole sequence, row by row: detections, truth or tracks."""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np

from vclcli.tasks.tracking.association.spaces import PICTURE, STREET, Integers, Reals, Space


@dataclass(frozen=True, eq=False)
class Boxes:
    frames: Integers  # (N,): rising, and from 0
    ids: Integers  # (N,): -1 for detections
    labels: np.ndarray  # (N,) of text
    scores: Reals  # (N,): probabilities
    flat: Reals  # (N, 4): left, top, right and bottom in the picture
    solid: Reals  # (N, 7) as KITTI has them; or (N, 0)

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: np.ndarray | slice) -> "Boxes":
        return Boxes(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def space(self) -> Space:
        return STREET if self.solid.shape[1] else PICTURE

    @property
    def tracked(self) -> Reals:
        """The boxes in `space`."""
        return self.solid if self.solid.shape[1] else self.flat

    @property
    def length(self) -> int:
        """In frames."""
        return int(self.frames[-1]) + 1 if len(self) else 0

    def rows_of(self, frame: int) -> slice:
        return slice(*self.frames.searchsorted([frame, frame + 1]).tolist())

    def by_frame(self) -> Iterator[tuple[int, slice]]:
        """The frames that have any box."""
        frames, starts = np.unique(self.frames, return_index=True)
        ends = [*starts[1:].tolist(), len(self)]
        return zip(frames.tolist(), map(slice, starts.tolist(), ends), strict=False)


def no_boxes(solid: bool) -> Boxes:
    none = np.zeros(0, np.int64)
    return Boxes(none, none, np.zeros(0, object), np.zeros(0), np.zeros((0, 4)), np.zeros((0, 7 * solid)))


def in_order(parts: list[Boxes]) -> Boxes:
    """Joined and sorted, so that the order of a file's rows changes nothing."""
    boxes = Boxes(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Boxes)))
    return boxes[np.lexsort([*boxes.tracked.T, -boxes.scores, boxes.ids, boxes.frames])]


def groups(keys: np.ndarray) -> list[Integers]:
    """The rows of each key, in their order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(keys[order][1:] != keys[order][:-1]) + 1) if len(keys) else []
