"""Gives each object in 2D detections one box a frame and one class, so that it gets one track.

The tracker follows each class separately, and detectors waver between classes such as car and truck: within a
frame, and from one frame to the next. This step comes before the tracker, and never looks at a later frame.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import SPACE_2D, BoolArray, FloatArray
from vclcli.tracking.class_names import PEOPLE, find_family
from vclcli.tracking.matching import match_hungarian
from vclcli.tracking.pairs import Pairs, find_touching_pairs

# Boxes show one object from these IoUs on: within a frame, in successive frames, and after a gap.
_SAME_FRAME_IOU = 0.6
_NEXT_FRAME_IOU = 0.3
_AFTER_GAP_IOU = 0.5
_UNRELATED_IOU = 0.85  # This holds instead for classes of no common family, which may be a dog and its bed.
_APART_IOU = 0.2

_MAX_GAP_FRAMES = 30
_SAME_CLASS_BONUS = 0.2
_JUST_SEEN_BONUS = 0.25
_VELOCITY_UPDATE = 0.5
_SETTLING_SCORE = 0.5  # Boxes whose scores add up to less than this have started no track.
_OVERRULING_RATIO = 5


@dataclass(eq=False)
class _Object:
    """An object as of the last frame that it was seen in.

    Attributes:
        label: The class that its boxes are given.
        votes: The sum of its detections' scores, for each class that they had.
        shown_score: The sum of the scores of its boxes that have gone to the tracker.
        was_apart: Whether it has been seen clear of the other classes, and so is no copy of another object.
    """

    label: str
    box: FloatArray
    frame: int
    velocity: FloatArray = field(default_factory=lambda: np.zeros(2))
    votes: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    shown_score: float = 0.0
    was_apart: bool = False

    def move_to(self, box: FloatArray, frame: int) -> None:
        if frame > self.frame:
            shift = (box - self.box).reshape(2, 2).mean(axis=0) / (frame - self.frame)
            self.velocity += _VELOCITY_UPDATE * (shift - self.velocity)
        self.box, self.frame = box, frame


class ClassMerger:
    """Follows objects across classes, through frames that are given in order.

    Args:
        wanted: The case-folded classes that will be tracked, or none if all will be.
    """

    def __init__(self, wanted: Collection[str] = ()) -> None:
        self._wanted = wanted
        self._objects: list[_Object] = []
        self._last_frame = -1

    def merge(self, detections: BoxTable) -> BoxTable:
        """Returns a frame's detections, which fall in score, without copies and with settled classes."""
        if not len(detections):
            return detections
        frame = int(detections.frames[0])
        self._objects = [each for each in self._objects if frame - each.frame <= _MAX_GAP_FRAMES]
        owners = self._find_owners(detections, frame)
        for owner, label, score in zip(owners, detections.labels, detections.scores.tolist(), strict=True):
            owner.votes[label] += score
        is_kept = self._absorb_copies(detections, owners)
        kept = detections[is_kept]
        owners = [owners[row] for row in np.flatnonzero(is_kept)]
        for owner, box, score in zip(owners, kept.box2d, kept.scores.tolist(), strict=True):
            owner.move_to(box, frame)
            self._choose_class(owner, score)
        self._last_frame = frame
        return replace(kept, labels=np.array([owner.label for owner in owners], object))

    def _find_owners(self, detections: BoxTable, frame: int) -> list[_Object]:
        """Returns each detection's object, which is a new one if none is near enough."""
        known = self._objects
        labels = np.array([each.label for each in known], object)
        last_frames = np.array([each.frame for each in known])
        shifts = np.array([each.velocity for each in known]).reshape(-1, 2) * (frame - last_frames)[:, None]
        expected = np.array([each.box for each in known]).reshape(-1, 4) + np.tile(shifts, 2)
        pairs, ious = _find_overlaps(detections.box2d, expected)
        seen_labels, known_labels = detections.labels[pairs.rows], labels[pairs.columns]
        is_just_seen = last_frames[pairs.columns] == self._last_frame
        least_ious = np.where(is_just_seen, _NEXT_FRAME_IOU, _AFTER_GAP_IOU)
        is_possible = ious >= _find_least_ious(seen_labels, known_labels, least_ious)
        bonuses = _SAME_CLASS_BONUS * (seen_labels == known_labels) + _JUST_SEEN_BONUS * is_just_seen
        rows, columns, _ = pairs.select(match_hungarian(pairs, np.where(is_possible, ious + bonuses, 0)))
        owners = {row: known[column] for row, column in zip(rows.tolist(), columns.tolist(), strict=True)}
        for row in range(len(detections)):
            if row not in owners:
                owners[row] = _Object(detections.labels[row], detections.box2d[row], frame)
                self._objects.append(owners[row])
        return [owners[row] for row in range(len(detections))]

    def _absorb_copies(self, detections: BoxTable, owners: list[_Object]) -> BoolArray:
        """Returns which rows (N,) to keep. A row that has absorbed another may get its owner, in place."""
        labels = detections.labels
        owner_labels = np.array([owner.label for owner in owners], object)
        (rows, columns, _), ious = _find_overlaps(detections.box2d, detections.box2d)
        least_ious = _find_least_ious(labels[rows], labels[columns], _SAME_FRAME_IOU)
        # Copies within one class are left to the tracker.
        differ = (labels[rows] != labels[columns]) | (owner_labels[rows] != owner_labels[columns])
        are_rivals = differ & (least_ious <= 1)
        may_be_copy = are_rivals & (ious >= least_ious) & (rows < columns)
        is_kept = np.ones(len(labels), bool)
        for stronger, weaker in zip(rows[may_be_copy], columns[may_be_copy], strict=True):
            pair = [owners[weaker], owners[stronger]]
            if is_kept[[stronger, weaker]].all() and not all(owner.was_apart for owner in pair):
                copy, original = sorted(pair, key=lambda owner: owner.shown_score)
                for label, score in copy.votes.items():
                    original.votes[label] += score
                self._objects.remove(copy)
                owners[stronger] = original
                is_kept[weaker] = False
        for row in np.setdiff1d(np.arange(len(labels)), rows[are_rivals & (ious > _APART_IOU)]):
            owners[row].was_apart = True
        return is_kept

    def _choose_class(self, owner: _Object, score: float) -> None:
        """Gives an object the class with the most votes, unless that would give it a second track."""
        leader = max(owner.votes, key=owner.votes.__getitem__)
        is_overruled = owner.votes[leader] > _OVERRULING_RATIO * owner.votes[owner.label]
        if owner.shown_score < _SETTLING_SCORE or (is_overruled and not self._is_wanted(leader)):
            owner.label = leader
        if self._is_wanted(owner.label):
            owner.shown_score += score

    def _is_wanted(self, label: str) -> bool:
        return not self._wanted or label.casefold() in self._wanted


def _find_overlaps(first: FloatArray, second: FloatArray) -> tuple[Pairs, FloatArray]:
    """Returns the K pairs of boxes (N, 4) and (M, 4) that touch, and their IoUs (K,)."""
    pairs = find_touching_pairs(first, second)
    states, other_states = SPACE_2D.to_states(first, None), SPACE_2D.to_states(second, None)
    return pairs, SPACE_2D.paired_overlap(states[pairs.rows], other_states[pairs.columns], "iou")


def _find_least_ious(first: np.ndarray, second: np.ndarray, related_iou: FloatArray | float) -> FloatArray:
    """Returns the IoUs (K,) from which pairs of boxes with these labels (K,) can show one object."""
    families, other_families = (np.array(list(map(find_family, each)), object) for each in (first, second))
    # A rider and a bicycle are two objects, however closely their boxes agree.
    is_one_a_person = (families == PEOPLE) != (other_families == PEOPLE)
    least_ious = np.where(families == other_families, related_iou, _UNRELATED_IOU)
    return np.where(is_one_a_person, np.inf, least_ious)
