"""The scores of tracks against the truth, by class and by sequence."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add

from vclcli.tasks.tracking.association.spaces import PICTURE
from vclcli.tasks.tracking.scoring.counts import Counts, count
from vclcli.tasks.tracking.scoring.rules import KITTI_NEIGHBOURS, kitti_frames, mot_frames
from vclcli.tasks.tracking.scoring.samota import samota
from vclcli.tasks.tracking.scoring.truth import Truth
from vclcli.tasks.tracking.table import Boxes


@dataclass(frozen=True)
class TrackScores:
    """In per cent, but for the count of switches."""

    hota: float
    mota: float
    idf1: float
    switches: int
    samota: float | None = None


@dataclass(frozen=True)
class Scored:
    by_class: dict[str, TrackScores]
    by_sequence: dict[str, dict[str, TrackScores]]


def score(pairs: Mapping[str, tuple[Boxes, Truth]], labels: set[str]) -> Scored:
    """The tracks and the truth of each sequence. In KITTI, each of `labels` is scored apart."""
    in_pictures = next(iter(pairs.values()))[1].boxes.space is PICTURE
    classes = (
        ["all"] if in_pictures else [label for label in KITTI_NEIGHBOURS if label in labels or not labels]
    )
    scored = Scored({}, {name: {} for name in pairs})
    for label in classes:
        counts = {
            name: count(list(mot_frames(name, *pair) if in_pictures else kitti_frames(label, *pair)))
            for name, pair in pairs.items()
        }
        for name, each in counts.items():
            scored.by_sequence[name][label.lower()] = _in_per_cent(each)
        in_space = None if in_pictures else samota(pairs.values(), label)
        scored.by_class[label.lower()] = _in_per_cent(reduce(add, counts.values()), in_space)
    return scored


def _in_per_cent(counts: Counts, samota: float | None = None) -> TrackScores:
    hota, mota, idf1 = (round(100 * share, 2) for share in (counts.hota, counts.mota, counts.idf1))
    return TrackScores(hota, mota, idf1, counts.switches, samota)
