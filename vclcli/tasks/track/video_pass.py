"""The one pass over a sequence's video, which serves detection, camera motion and appearance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from vclcli.support.reporting import progress_bar
from vclcli.tasks.track.detection import VideoDetector
from vclcli.tracking.box_table import BoxTable, concat_and_sort, make_empty_table
from vclcli.tracking.camera_motion import CameraMotionEstimator
from vclcli.tracking.class_filter import ClassFilter
from vclcli.tracking.io.frames import SHORT_SIDE, Frame, FrameObserver
from vclcli.tracking.io.inputs import ReadOptions, SequenceInputs


@dataclass(frozen=True)
class VideoPass:
    """Gives sequences what comes from their frames. It decodes a video once, or not at all.

    Attributes:
        options: The classes to track.
        detector: Finds the detections, if the sequences came without.
        camera: Whether to estimate the camera's motion.
    """

    options: ReadOptions
    detector: VideoDetector | None
    camera: bool

    def run(self, inputs: SequenceInputs, appearance: FrameObserver | None) -> None:
        """Changes a sequence in place. `appearance` is shown each frame with the boxes to be tracked."""
        if not inputs.frame_source:
            return
        estimator = CameraMotionEstimator(inputs.frame_source.first_frame) if self.camera else None
        observers = [observer for observer in (estimator, appearance) if observer]
        if self.detector:
            detections = _detect(inputs, self.options, self.detector, observers)
            inputs.sequence = replace(inputs.sequence, detections=detections)
        else:
            _show_known_boxes(inputs, inputs.detections, observers)
        if estimator and len(inputs.detections):
            inputs.sequence = estimator.attach(inputs.sequence)


def _detect(
    inputs: SequenceInputs, options: ReadOptions, detector: VideoDetector, observers: Sequence[FrameObserver]
) -> BoxTable:
    """Returns the detections to track, which are kept ones if possible, and shows them to the observers."""
    video = inputs.frame_source
    assert video
    class_filter = ClassFilter(options.classes, options.merge_classes)
    kept = detector.locate_kept(inputs.name, video)
    if (earlier := kept.read()) is not None:
        detections = class_filter.filter(earlier)
        _show_known_boxes(inputs, detections, observers)
    else:
        found = detector.detect(video, kept)
        frames = ((frame, class_filter.filter(boxes)) for frame, boxes in found)
        detections = _show_frames(
            f"Detecting in {inputs.name}", frames, video.estimate_num_frames(), observers
        )
    class_filter.warn_of_missing(detections, video.path, may_be_misspelt=False)
    return detections


def _show_known_boxes(
    inputs: SequenceInputs, detections: BoxTable, observers: Sequence[FrameObserver]
) -> None:
    video = inputs.frame_source
    assert video
    if observers and len(detections):
        frames = (
            (frame, detections[detections.frame_slice(frame.number)])
            for frame in video.read(SHORT_SIDE, detections)
        )
        _show_frames(f"Reading {inputs.name}", frames, detections.num_frames - video.first_frame, observers)


def _show_frames(
    title: str, frames: Iterable[tuple[Frame, BoxTable]], num_frames: int, observers: Sequence[FrameObserver]
) -> BoxTable:
    """Shows the observers each frame and its boxes, and returns all boxes. `num_frames` may be a guess."""
    tables = [make_empty_table(is_3d=False)]
    with progress_bar(title) as show:
        show(0, "starting")
        for count, (frame, boxes) in enumerate(frames, 1):
            for observer in observers:
                observer.add_frame(frame.image, boxes.box2d, frame.scale)
            tables.append(boxes)
            if count <= num_frames:
                show(count / num_frames, f"frame {count:,} of {num_frames:,}")
            else:
                show(0, f"frame {count:,}")
    return concat_and_sort(tables)
