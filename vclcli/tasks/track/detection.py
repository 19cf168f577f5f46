"""Runs the detector on videos that come without detections, and keeps its boxes in the workspace."""

from typing import TYPE_CHECKING

from vclcli.support import workspace
from vclcli.support.reporting import log
from vclcli.tasks.track.outputs import write_detections
from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.io.frames import FrameSource

if TYPE_CHECKING:
    from vclcli.tracking.detector import Detector

DEFAULT_DETECTOR = "facebook/detr-resnet-50"


class LazyDetector:
    """Loads the detector, and torch with it, only when the first video needs it."""

    def __init__(self, name: str | None, device: str) -> None:
        self._name = name or DEFAULT_DETECTOR
        self._device = device
        self._detector: Detector | None = None

    def detect(self, video: FrameSource) -> BoxTable:
        """Returns the detections in a video or its stretch, and saves them because they are slow to find."""
        from vclcli.tracking.detector import Detector

        if self._detector is None:
            self._detector = Detector(self._name, self._device)
        detections = self._detector.detect(video.path, video.stretch)
        # The name of a stretch's file has its times, so that it is not taken for that of the whole video.
        times = f"{video.stretch.start:.9g}-{video.stretch.end:.9g}" if video.stretch else ""
        with workspace.reserve_path(f"detections-at-{times}s" if times else "detections", ".csv") as path:
            write_detections(path, detections)
        flags = f"--video and --at {times}" if times else "--video"
        log.info("The detections are kept in %s. Give that, with %s, to track again.", path, flags)
        return detections
