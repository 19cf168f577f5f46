"""What the network is shown of each detection: its crop of the picture, or the lidar points in its box."""

import tempfile
from itertools import repeat

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vclcli.support.report import counted, log, progress
from vclcli.support.temporary import writing_to_temporary_folder
from vclcli.tasks.tracking.association.spaces import Reals
from vclcli.tasks.tracking.inputs import Inputs

POINTS = 150
_SHORT_SIDE, _MARGIN, _LEAST_POINTS = 720, 0.2, 5


class Shapes:
    """One for each detection of a sequence, in a temporary file."""

    def __init__(self, given: Inputs, side: int) -> None:
        found = given.footage.detections
        self.known = np.zeros(len(found), bool)
        form, kind = ((POINTS, 3), "f4") if given.lidar else ((side, side, 3), "u1")
        with writing_to_temporary_folder(), tempfile.TemporaryFile() as file:
            # A map that runs out of disk ends the process, so the room is claimed first.
            file.writelines(repeat(np.zeros(form, kind).tobytes(), len(found)))
            file.flush()
            self.values: np.ndarray = np.memmap(file, kind, "r+", shape=(len(found), *form))
        (self._cut_points if given.lidar else self._cut_crops)(given)

    def _cut_crops(self, given: Inputs) -> None:
        assert given.pictures
        found = given.footage.detections
        with progress("Cropping") as show:
            for frame, pixels, scale in given.pictures.read(_SHORT_SIDE, found):
                picture, rows = Image.fromarray(pixels), found.rows_of(frame)
                for row, box in enumerate((found.flat[rows] * scale).clip(0, picture.size * 2), rows.start):
                    if (box[2:] - box[:2]).min() >= 1:
                        self.values[row] = picture.resize(
                            self.values.shape[1:3], Image.Resampling.BILINEAR, tuple(box)
                        )
                        self.known[row] = True
                show(frame / found.length, f"frame {frame + 1:,}")

    def _cut_points(self, given: Inputs) -> None:
        found, rng, missing = given.footage.detections, np.random.default_rng(0), []
        for frame, rows in found.by_frame():
            if (scan := given.scan(frame)) is None:
                missing.append(frame)
                continue
            for row, box in enumerate(found.solid[rows], rows.start):
                if len(points := points_in(scan, box)) >= _LEAST_POINTS:
                    self.values[row], self.known[row] = np.resize(rng.permutation(points), (POINTS, 3)), True
        if missing:
            log.warning(
                "%s: %s missing or cut short, first %06d.bin. Motion alone is used there.",
                given.lidar,
                counted(len(missing), "scan is", "scans are"),
                missing[0],
            )


def points_in(scan: Reals, box: Reals) -> NDArray[np.float64]:
    """Those in or just beside a box, from its middle: along it, down and across (N, 3)."""
    height, width, length, *place, yaw = box
    near = scan[(np.abs(scan[:, ::2] - place[::2]) < length + width).all(axis=1)] - place + [0, height / 2, 0]
    cos, sin = np.cos(yaw), np.sin(yaw)
    own = near @ np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
    return np.asarray(
        own[(np.abs(own) <= np.array([length + 2 * _MARGIN, height, width + 2 * _MARGIN]) / 2).all(axis=1)]
    )
