"""Chooses the detections that go to the tracker: one box for each object, of the wanted classes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vclcli.support.reporting import format_truncated_list, log
from vclcli.tracking.box_table import BoxTable, concat_and_sort
from vclcli.tracking.boxes import BoolArray
from vclcli.tracking.class_merging import ClassMerger
from vclcli.tracking.class_names import suggest_class

MAX_LISTED_CLASSES = 10


class ClassFilter:
    """Filters the detections of one sequence, all at once or frame by frame, with the same result.

    Args:
        classes: The classes to keep, in any letter case. If it is empty, all are kept.
        merge_classes: Whether each object in 2D gets one box and one class first.

    Attributes:
        num_copies: The number of boxes that were dropped as copies in another class.
    """

    def __init__(self, classes: Sequence[str], merge_classes: bool) -> None:
        self.num_copies = 0
        self._classes = classes
        self._merger = ClassMerger({name.casefold() for name in classes}) if merge_classes else None
        self._present: set[str] = set()

    def filter(self, detections: BoxTable) -> BoxTable:
        """Returns what is kept of one or more whole frames, which follow those of any earlier call."""
        self._present.update(detections.labels)
        if self._merger and len(detections) and not detections.is_3d:
            frames = [self._merger.merge(detections[rows]) for _, rows in detections.iter_frames()]
            self.num_copies += len(detections) - sum(map(len, frames))
            detections = concat_and_sort(frames)
        return detections[is_of_classes(detections, self._classes)] if self._classes else detections

    def warn_of_missing(self, kept: BoxTable, origin: Path | None, *, may_be_misspelt: bool) -> None:
        """Warns if nothing was kept, or if a wanted class is absent and looks like one that is present."""
        present = sorted(self._present - {""})
        folded = {label.casefold() for label in present}
        absent = [name for name in self._classes if may_be_misspelt and name.casefold() not in folded]
        others = [label for label in present if label.casefold() not in map(str.casefold, self._classes)]
        suggestions = {name: text for name in absent if (text := suggest_class(name, others))}
        for name, suggestion in suggestions.items():
            log.warning("%s: it has no class '%s'.%s", origin, name, suggestion)
        if not len(kept):
            hint = (
                f" Its classes are {format_truncated_list(present, MAX_LISTED_CLASSES)}." if present else ""
            )
            log.warning("%s: nothing to track.%s", origin, hint)


def is_of_classes(boxes: BoxTable, classes: Sequence[str]) -> BoolArray:
    """Returns which boxes (N,) have one of the classes, in any letter case."""
    wanted = {name.casefold() for name in classes}
    return np.array([label.casefold() in wanted for label in boxes.labels], bool)
