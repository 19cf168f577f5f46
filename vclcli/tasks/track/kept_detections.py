"""Keeps a detector's boxes in the workspace, and finds them again for the same video and settings."""

import hashlib

from vclcli.data.store.manifest import write_table
from vclcli.support import workspace
from vclcli.support.errors import VclError
from vclcli.support.reporting import log
from vclcli.support.temporary import remove_stale_partials
from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.io.detections import read_detections
from vclcli.tracking.io.digests import compute_video_digest
from vclcli.tracking.io.frames import FrameSource

_FOLDER = "detections"
_VERSION = 2  # Raise it whenever the same detector would give other boxes.
_KEY_DIGITS = 16
_MAX_NAME_BYTES = 150  # With the times and the key, the folder's name must fit into 255 bytes.


class KeptDetections:
    """The file `detections/NAME-KEY/NAME.csv`, whose key is a digest of all that decides its boxes.

    The file has the sequence's own name, so that it stands for the same sequence when it is given by hand.

    Args:
        name: The sequence's name.
        video: The video, with the stretch that is detected.
        method: A text that identifies the detector and its settings.
    """

    def __init__(self, name: str, video: FrameSource, method: str) -> None:
        stretch = video.stretch
        facts = (_VERSION, compute_video_digest(video.path), method, stretch and stretch.frame_numbers)
        self._key = hashlib.sha256(ascii(facts).encode()).hexdigest()[:_KEY_DIGITS]
        self._times = f"{stretch.start:.9g}-{stretch.end:.9g}" if stretch else ""
        name = name.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore")
        folder = f"{name}-at-{self._times}s-{self._key}" if stretch else f"{name}-{self._key}"
        self._path = workspace.home() / _FOLDER / folder / f"{name}.csv"

    def read(self) -> BoxTable | None:
        """Returns the kept detections, even those of a copy under another name, or None if there are none."""
        for path in (self._path, *(workspace.home() / _FOLDER).glob(f"*-{self._key}/*.csv")):
            if path.is_file() and path.stat().st_size:
                try:
                    detections = read_detections(path, "probability", is_3d=False).boxes
                except VclError:
                    log.warning("%s: it cannot be read, so it is not used.", path)
                else:
                    log.info("Using the detections kept in %s", path)
                    return detections
        return None

    def write(self, detections: BoxTable) -> None:
        """Writes the detections of all classes, as a table that `track` also takes by hand."""
        frames = (detections.frames + 1).tolist()
        rows = zip(
            frames, *detections.box2d.T.tolist(), detections.scores.tolist(), detections.labels, strict=True
        )
        remove_stale_partials(self._path.parent)
        write_table(self._path, ["frame", "x1", "y1", "x2", "y2", "score", "label"], rows)
        log.info("The detections are kept for the next time, in %s", self._path)
