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
    files: list[Path]  # which no output may replace
    pictures: Pictures | None = None
    lidar: Path | None = None
    calibration: kitti.Calibration | None = None
    truth: Truth | None = None  # for scoring alone

    def scan(self, frame: int) -> Reals | None:
        return (
            kitti.read_scan(self.lidar, frame, self.calibration) if self.lidar and self.calibration else None
        )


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
    parts = [read_detections(path, scale, bool(calib)) for path in place.detections]
    parts = [part for part in parts if len(part)] or parts[:1]
    if len({part.space for part in parts}) > 1:
        raise VclError(
            f"{first_few(place.detections)}: some are KITTI's, and some are not. Keep one kind together."
        )
    solid = bool(parts) and parts[0].space is not PICTURE
    origin = (place.detections or [video])[0]
    require(
        solid or not calib, f"{origin}: --calib is for KITTI's detections, and these are boxes in pictures."
    )
    require(
        not (solid and video), f"{origin}: boxes in space take no --video. For their looks, give --lidar."
    )
    true = read_truth(truth, solid) if truth else None
    found = _of_classes(in_order(parts) if parts or not video else detect(video), classes, origin)
    calibration = kitti.read_calibration(calib) if calib else None
    footage = Footage(found, projection=calibration.projection if calibration else None)
    if oxts and calibration:
        footage = replace(footage, poses=kitti.read_poses(oxts, calibration, found.length))
    files = [*place.detections, *filter(None, (video, truth, calib, oxts))]
    return Inputs(
        place.name, footage, files, Pictures(video, place.home) if video else None, lidar, calibration, true
    )


def _of_classes(found: Boxes, classes: Sequence[str], origin: object) -> Boxes:
    wanted = {name.casefold() for name in classes}
    kept = found[np.array([label.casefold() in wanted for label in found.labels], bool)] if wanted else found
    if not len(kept):
        others = sorted(set(found.labels) - {""})
        log.warning(
            "%s: nothing to track.%s", origin, f" Its classes are {first_few(others, 10)}." if others else ""
        )
    return kept
