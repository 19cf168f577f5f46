"""One sequence, as the tracker takes it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vclcli.tasks.tracking.association.herd import Herd, Seen
from vclcli.tasks.tracking.association.settings import TrackSettings
from vclcli.tasks.tracking.association.spaces import Integers, Reals
from vclcli.tasks.tracking.association.tracker import bonus, logits_of
from vclcli.tasks.tracking.table import Boxes


@dataclass(frozen=True, eq=False)
class Footage:
    detections: Boxes
    poses: Reals | None = None  # for each frame
    projection: Reals | None = None  # (3, 4): from space to the picture
    looks: Reals | None = None  # for each detection

    def pose(self, frame: int) -> Reals | None:
        return None if self.poses is None else self.poses[min(frame, len(self.poses) - 1)]

    def of_class(self, label: str) -> tuple[Integers, "Footage"]:
        rows = np.flatnonzero(self.detections.labels == label)
        looks = None if self.looks is None else self.looks[rows]
        return rows, Footage(self.detections[rows], self.poses, self.projection, looks)

    def seen(self, settings: TrackSettings) -> Seen:
        """All detections, in fixed coordinates."""
        found = self.detections
        states = np.zeros_like(found.tracked)
        for frame, rows in found.by_frame():
            states[rows] = found.space.states(found.tracked[rows], self.pose(frame))
        logits = logits_of(found.scores) + bonus(settings, found.tracked)
        return Seen(states, logits, np.zeros((len(found), 0)) if self.looks is None else self.looks)


def replay(herd: Herd, detections: Boxes, seen: Seen) -> Iterator[slice]:
    """Steps through the frames of one class. After each that has detections, yields their rows."""
    last = -1
    for frame, rows in detections.by_frame():
        for _ in range(min(frame - last - 1, herd.settings.max_age + 1)):
            herd.step(seen.only(slice(0, 0)))
        herd.step(seen.only(rows))
        last = frame
        yield rows


def serials_in(herd: Herd, count: int) -> Integers:
    """The track of each of the last step's detections, or -1."""
    serials, hit = np.full(count, -1), herd.records.detections >= 0
    serials[herd.records.detections[hit]] = herd.records.serials[hit]
    return serials
