"""Reads all that was given for each sequence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vclcli.support.errors import VclError, require
from vclcli.support.report import first_few, log
from vclcli.tasks.tracking.association.spaces import PICTURE, Reals
from vclcli.tasks.tracking.files import kitti
from vclcli.tasks.tracking.files.layout import Located, companion, needed
from vclcli.tasks.tracking.files.read import read_detections
from vclcli.tasks.tracking.footage import Footage
from vclcli.tasks.tracking.pictures import Pictures
from vclcli.tasks.tracking.scoring.truth import Truth, read_truth
from vclcli.tasks.tracking.table import Boxes, in_order

_MOST_CLASSES = 2000


@dataclass(frozen=True)
class Named:
    """Each is a file, or a folder with one for each sequence."""

    video: Path | None = None
    truth: Path | None = None
    calib: Path | None = None
    oxts: Path | None = None
    lidar: Path | None = None


@dataclass(eq=False)
class Inputs:
    name: str
    footage: Footage
    pictures: Pictures | None = None
    lidar: Path | None = None
    calibration: kitti.Calibration | None = None
    truth: Truth | None = None  # for scoring alone

    def scan(self, frame: int) -> Reals | None:
        return (
            kitti.read_scan(self.lidar, frame, self.calibration) if self.lidar and self.calibration else None
        )


def input_paths(place: Located, named: Named, alone: bool) -> list[Path | None]:
    """What no output may replace. A MOTChallenge folder's truth and frames count, read or not."""
    companions = [companion(path, place.name, alone, kind) for kind, path in vars(named).items()]
    beside = (
        [place.home / name for name in ("gt/gt.txt", "gt.txt", "det/det.txt", "img1")] if place.home else []
    )
    return [*place.detections, place.pictures, *companions, *beside]


def read_inputs(
    place: Located,
    named: Named,
    alone: bool,
    scale: str,
    classes: Sequence[str],
    detect: Callable[[Path], Boxes],
) -> Inputs:
    calib, oxts = (needed(getattr(named, kind), place.name, alone, kind) for kind in ("calib", "oxts"))
    video, lidar, truth = (
        companion(getattr(named, kind), place.name, alone, kind) for kind in ("video", "lidar", "truth")
    )
    for kind, path in {"video": video, "lidar": lidar, "truth": truth}.items():
        if getattr(named, kind) and not path:
            require(
                not alone, f"{getattr(named, kind)}: it holds no {kind} for {place.name}. Check --{kind}."
            )
            log.warning("%s has no %s in %s.", place.name, kind, getattr(named, kind))
    video = video or place.pictures
    origin = place.detections[0] if place.detections else video
    read = [read_detections(path, scale, bool(calib)) for path in place.detections]
    parts = [part for part, _ in read if len(part)]
    _check_parts(place, parts)
    solid = bool(calib) or (parts[0].space is not PICTURE if parts else None if read else False)
    require(
        not (calib and parts and parts[0].space is PICTURE),
        f"{origin}: these are boxes in pictures. Leave out --calib.",
    )
    require(
        not (solid and video), f"{origin}: boxes in space take no --video. For their looks, give --lidar."
    )
    true = read_truth(truth, solid) if truth else None
    found = (
        detect(video)
        if video and not read
        else in_order(parts or [true.boxes[:0] if true else read[0].boxes])
    )
    if any(each.from_zero for each in read) or (true and (true.boxes.frames < 0).any()):
        log.info("%s: its frames count from 0. Results count from 1, as MOTChallenge does.", place.name)
        found = replace(found, frames=found.frames + bool(read))
        true = true and true._replace(boxes=replace(true.boxes, frames=true.boxes.frames + 1))
    found = _of_classes(found, classes, origin)
    if true and classes and true.boxes.space is PICTURE and any(true.boxes.labels):
        wanted = _among(true.boxes, classes)
        true = Truth(true.boxes[wanted], true.extra[wanted])
    calibration = kitti.read_calibration(calib) if calib else None
    footage = Footage(found, projection=calibration.projection if calibration else None)
    if oxts and calibration:
        footage = replace(footage, poses=kitti.read_poses(oxts, calibration, found.length))
    return Inputs(
        place.name, footage, Pictures(video, place.home) if video else None, lidar, calibration, true
    )


def _check_parts(place: Located, parts: list[Boxes]) -> None:
    labels = [label for part in parts for label in set(part.labels)]
    if len({part.space for part in parts}) > 1 or len(labels) > len(set(labels)):
        raise VclError(
            f"{first_few(place.detections)}: these have one name, but are not the classes of one sequence. "
            "Name one file, or a folder with a file for each sequence."
        )
    if len(labels) > _MOST_CLASSES:
        raise VclError(
            f"{place.detections[0]}: it has {len(labels):,} classes, over the limit of {_MOST_CLASSES:,}. "
            "If its label or name column holds no classes, rename that."
        )


def _among(boxes: Boxes, classes: Sequence[str]) -> np.ndarray:
    wanted = {name.casefold() for name in classes}
    return np.array([label.casefold() in wanted for label in boxes.labels], bool)


def _of_classes(found: Boxes, classes: Sequence[str], origin: object) -> Boxes:
    kept = found[_among(found, classes)] if classes else found
    if not len(kept):
        others = sorted(set(found.labels) - {""})
        log.warning(
            "%s: nothing to track.%s", origin, f" Its classes are {first_few(others, 10)}." if others else ""
        )
    return kept
