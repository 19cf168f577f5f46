"""Finds the detections of videos that come without any: kept ones, or else new ones from the detector."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING

from vclcli.support.errors import require
from vclcli.tasks.track.kept_detections import KeptDetections
from vclcli.tracking.box_table import BoxTable, concat_and_sort, make_empty_table
from vclcli.tracking.class_names import check_classes
from vclcli.tracking.detector_files import DEFAULT_DETECTOR, DetectorFiles
from vclcli.tracking.io.frames import SHORT_SIDE, Frame, FrameSource
from vclcli.tracking.keyframes import DEFAULT_DETECT_EVERY, KeyframeDetector

if TYPE_CHECKING:
    from vclcli.tracking.detector import Detector


class VideoDetector:
    """Loads the detector, and torch with it, only when the first video needs it.

    Args:
        name: The detector's name on the Hugging Face hub, or its folder.
        detect_every: The most frames from one run of the detector to the next.
        device: The name of the device to run on.
    """

    def __init__(self, name: str | None, detect_every: int | None, device: str) -> None:
        require(
            detect_every is None or detect_every >= 1,
            f"--detect-every {detect_every}: it must be at least 1.",
        )
        self._files = DetectorFiles(name or DEFAULT_DETECTOR)
        self._detect_every = detect_every or DEFAULT_DETECT_EVERY
        self._device = device

    def check_classes(self, classes: Sequence[str]) -> None:
        """Refuses classes that the detector does not have."""
        if known := self._files.read_classes():
            check_classes(classes, known, self._files.name)

    def locate_kept(self, name: str, video: FrameSource) -> KeptDetections:
        """Returns where this detector's boxes are kept for the video of the sequence `name`."""
        return KeptDetections(name, video, f"{self._files.identity}, every {self._detect_every}")

    def detect(self, video: FrameSource, kept: KeptDetections) -> Iterator[tuple[Frame, BoxTable]]:
        """Loads the detector now. The result yields each frame with its boxes, and then keeps them all."""
        frames = video.read(SHORT_SIDE)
        first = list(islice(frames, 1))  # A broken video is refused before a model is downloaded.
        keyframes = KeyframeDetector(self._detector.detect, self._detect_every)
        return _detect_and_keep(chain(first, frames), keyframes, kept)

    @cached_property
    def _detector(self) -> "Detector":
        from vclcli.tracking.detector import Detector

        return Detector(self._files, self._device)


def _detect_and_keep(
    frames: Iterator[Frame], keyframes: KeyframeDetector, kept: KeptDetections
) -> Iterator[tuple[Frame, BoxTable]]:
    tables = [make_empty_table(is_3d=False)]
    for frame in frames:
        tables.append(keyframes.find_boxes(*frame))
        yield frame, tables[-1]
    kept.write(concat_and_sort(tables))
