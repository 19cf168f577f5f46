"""Reads all the files of one sequence, and checks that they fit together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from vclcli.media.clock import compute_tolerance
from vclcli.media.gaps import Span
from vclcli.support.errors import UsageError, VclError, require
from vclcli.support.reporting import format_truncated_list, log, pluralize
from vclcli.tracking.box_table import BoxTable, concat_and_sort, make_empty_table
from vclcli.tracking.boxes import BoolArray, FloatArray
from vclcli.tracking.class_filter import MAX_LISTED_CLASSES, ClassFilter, is_of_classes
from vclcli.tracking.io import kitti
from vclcli.tracking.io.box_file import is_dont_care
from vclcli.tracking.io.box_formats import ReadContext
from vclcli.tracking.io.box_reader import BoxReader
from vclcli.tracking.io.companions import CompanionPaths
from vclcli.tracking.io.detections import read_detections
from vclcli.tracking.io.footage import Footage, Size
from vclcli.tracking.io.frame_numbers import Numbering
from vclcli.tracking.io.frames import FrameSource
from vclcli.tracking.io.ground_truth import GroundTruth, read_ground_truth
from vclcli.tracking.io.layout import SequenceLocation, read_seqinfo
from vclcli.tracking.sequence import DetectionSequence

_MAX_CLASSES = 2000


@dataclass(eq=False)
class SequenceInputs:
    """Everything that was given for one sequence.

    Attributes:
        name: The sequence's name.
        sequence: What the tracker reads. Camera motion and ReID embeddings are added to it later.
        frame_source: The video or the folder of frames.
        lidar: The folder of lidar scans.
        calibration: KITTI's calibration.
        ground_truth: The true tracks, which are used for scoring alone.
    """

    name: str
    sequence: DetectionSequence
    frame_source: FrameSource | None = None
    lidar: Path | None = None
    calibration: kitti.Calibration | None = None
    ground_truth: GroundTruth | None = None

    @property
    def detections(self) -> BoxTable:
        """The sequence's detections."""
        return self.sequence.detections

    def read_scan(self, frame: int) -> FloatArray | None:
        """Returns a frame's lidar points (P, 3) in camera coordinates, or None if there are none."""
        if self.lidar is None or self.calibration is None:
            return None
        return kitti.read_scan(self.lidar, frame, self.calibration)


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about the inputs of all sequences.

    Attributes:
        detection_reader: The reader of the detections.
        truth_reader: The reader of the ground truth.
        score_scale: One of `SCORE_SCALES`.
        classes: The classes to keep, in any letter case. If it is empty, all are kept.
        frame_size: The size of the picture that the boxes refer to.
        frame_rate: The frames per second, for rows that have a time.
        within: The start and the end of the only stretch to track, in seconds.
        merge_classes: Whether each object in 2D gets one box a frame and one class.
    """

    detection_reader: BoxReader = field(default_factory=BoxReader)
    truth_reader: BoxReader = field(default_factory=BoxReader)
    score_scale: str = "auto"
    classes: Sequence[str] = ()
    frame_size: Size | None = None
    frame_rate: float | None = None
    within: Span | None = None
    merge_classes: bool = True


def read_sequence_inputs(
    location: SequenceLocation,
    companions: CompanionPaths,
    options: ReadOptions | None = None,
) -> SequenceInputs:
    """Reads one sequence. One that has no file of detections gets an empty table, for a detector to fill.

    Args:
        location: The sequence's own files.
        companions: Its other files, from `find_companions`.
        options: How to read them.
    """
    options = options or ReadOptions()
    footage = _find_footage(location, companions, options)
    video, classes = footage.video, options.classes
    origin = location.detection_files[0] if location.detection_files else video
    context = ReadContext(options.detection_reader, location.name, footage)
    files = [
        read_detections(path, options.score_scale, bool(companions.calib), context)
        for path in location.detection_files
    ]
    tables = [file.boxes for file in files if len(file.boxes)]
    _check_class_files(location, tables)

    is_3d = _find_whether_3d(location, companions, tables)
    require(not (is_3d and video), f"{origin}: 3D boxes take no --video. For their appearance, give --lidar.")
    truth = None
    if companions.truth:
        truth = read_ground_truth(companions.truth, is_3d, replace(context, reader=options.truth_reader))

    numberings = [file.numbering for file in files] + ([truth.numbering] if truth else [])
    zero_based = {numbering.scheme for numbering in numberings if numbering.has_zero}
    if zero_based:
        log.info("%s: its frames count from 0. Results count from 1, as MOTChallenge does.", location.name)
        tables = [_shift_frames(file.boxes, file.numbering, zero_based) for file in files if len(file.boxes)]
        if truth:
            truth = truth._replace(boxes=_shift_frames(truth.boxes, truth.numbering, zero_based))

    frame_source = FrameSource(video, footage.stated_size, footage.stated_rate or 0) if video else None
    frames = _limit_to_stretch(options.within, frame_source, footage, origin) if options.within else None
    if not files:
        detections = make_empty_table(is_3d=False)
    elif tables:
        detections = concat_and_sort(tables)
    else:  # Empty detections are of the ground truth's kind.
        detections = truth.boxes[:0] if truth else files[0].boxes

    if frames is not None:
        detections = _select_frames(detections, frames, frame_source)
        truth = _select_true_frames(truth, frames, companions.truth) if truth else None
    if files:
        detections = _filter_classes(detections, options, origin)
    if truth and classes and not truth.boxes.is_3d:
        truth = _select_true_classes(truth, classes, companions.truth)

    calibration = kitti.read_calibration(companions.calib) if companions.calib else None
    poses = None
    if calibration and companions.oxts:
        poses = kitti.read_poses(companions.oxts, calibration, detections.num_frames)
    return SequenceInputs(
        name=location.name,
        sequence=DetectionSequence(
            detections,
            poses,
            calibration.projection if calibration else None,
            first_frame=frames.start if frames else 0,
        ),
        frame_source=frame_source,
        lidar=companions.lidar,
        calibration=calibration,
        ground_truth=truth,
    )


def _limit_to_stretch(
    span: Span, frame_source: FrameSource | None, footage: Footage, origin: Path | None
) -> range:
    """Returns the frames that are on display in a stretch, and makes any video read only those."""
    if frame_source:
        from vclcli.media.frames import open_stretch

        frame_source.stretch = open_stretch(frame_source.path, span, footage.stated_rate)
        return frame_source.stretch.frame_numbers
    if not footage.stated_rate:
        raise UsageError(f"{origin}: --at is in seconds, and it counts frames. Add --video, or --frame-rate.")
    start, end = (seconds * footage.stated_rate for seconds in span)
    tolerance = compute_tolerance(footage.stated_rate) * footage.stated_rate
    first = math.floor(start + tolerance)
    return range(first, max(first + 1, math.ceil(end - tolerance)))


def _select_frames(detections: BoxTable, frames: range, frame_source: FrameSource | None) -> BoxTable:
    if frame_source and frame_source.stretch:  # Afterwards, nothing would show that the video is too short.
        frame_source.check_length(detections, len(frame_source.stretch.index.frame_times.times))
    return detections[_is_in_frames(detections, frames)]


def _select_true_frames(truth: GroundTruth, frames: range, path: Path | None) -> GroundTruth:
    is_selected = _is_in_frames(truth.boxes, frames)
    if not is_selected.any():
        log.warning("%s: it has no box in that stretch, so the scores say nothing.", path)
    return truth.select(is_selected)


def _is_in_frames(boxes: BoxTable, frames: range) -> BoolArray:
    return (boxes.frames >= frames.start) & (boxes.frames < frames.stop)


def _find_footage(location: SequenceLocation, companions: CompanionPaths, options: ReadOptions) -> Footage:
    """Returns the video, with the size and the rate that a flag, a JSON file or `seqinfo.ini` states."""
    seqinfo = read_seqinfo(location.sequence_dir)
    size = options.frame_size
    if location.detection_files:  # A detector's boxes are in the video's own pixels.
        size = size or options.detection_reader.find_frame_size(location.detection_files[0], location.name)
        if not size and "imwidth" in seqinfo and "imheight" in seqinfo:
            size = int(seqinfo["imwidth"]), int(seqinfo["imheight"])
        size = size or options.truth_reader.find_frame_size(companions.truth, location.name)
    video = companions.video or location.frames_path
    return Footage(video, size, options.frame_rate or seqinfo.get("framerate"))


def _check_class_files(location: SequenceLocation, tables: list[BoxTable]) -> None:
    """Checks that a sequence's files have one kind of box, and no class in common."""
    labels = [label for table in tables for label in set(table.labels)]
    mixes_2d_and_3d = len({table.is_3d for table in tables}) > 1
    if mixes_2d_and_3d or len(labels) > len(set(labels)):
        raise VclError(
            f"{format_truncated_list(location.detection_files)}: these have one name, but are not the "
            "classes of one sequence. Name one file, or a folder with a file for each sequence."
        )
    if len(labels) > _MAX_CLASSES:
        raise VclError(
            f"{location.detection_files[0]}: it has {len(labels):,} classes, over the limit of "
            f"{_MAX_CLASSES:,}. If its label or name column holds no classes, add --column ignore=HEADING."
        )


def _find_whether_3d(
    location: SequenceLocation, companions: CompanionPaths, tables: list[BoxTable]
) -> bool | None:
    """Returns whether the sequence has 3D boxes, or None if its files are empty and nothing else tells."""
    if tables:
        require(
            tables[0].is_3d or not companions.calib,
            f"{location.detection_files[0]}: these are 2D boxes. Leave out --calib.",
        )
        return tables[0].is_3d
    if companions.calib:
        return True
    return None if location.detection_files else False  # A detector gives 2D boxes.


def _shift_frames(boxes: BoxTable, numbering: Numbering, zero_based: set[str]) -> BoxTable:
    return replace(boxes, frames=boxes.frames + 1) if numbering.scheme in zero_based else boxes


def _filter_classes(detections: BoxTable, options: ReadOptions, origin: Path | None) -> BoxTable:
    has_several_classes = len(set(detections.labels)) > 1
    class_filter = ClassFilter(options.classes, options.merge_classes and has_several_classes)
    kept = class_filter.filter(detections)
    if class_filter.num_copies:
        copies = pluralize(class_filter.num_copies, "box is a copy", "boxes are copies")
        log.info("%s: %s in another class, and left out. --no-merge-classes keeps all.", origin, copies)
    class_filter.warn_of_missing(kept, origin, may_be_misspelt=True)
    return kept


def _select_true_classes(truth: GroundTruth, classes: Sequence[str], path: Path | None) -> GroundTruth:
    if not any(truth.boxes.labels):
        # The numbers in MOT rows need not be the detector's, so they select nothing unless the user says so.
        if len(np.unique(truth.attributes[truth.boxes.scores != 0, 0])) > 1:
            log.warning(
                "%s: all its classes are scored, in spite of --classes. To choose by the numbers in its "
                "column 8, add --truth-column frame,id,x,y,w,h,score,label,ignore,ignore.",
                path,
            )
        return truth
    is_selected = is_of_classes(truth.boxes, classes)
    if not is_selected.any():
        present = format_truncated_list(sorted(set(truth.boxes.labels)), MAX_LISTED_CLASSES)
        log.warning("%s: it has none of --classes. Its classes are %s.", path, present)
    return truth.select(is_selected | is_dont_care(truth.boxes))
