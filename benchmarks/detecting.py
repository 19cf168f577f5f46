"""Measures how fast `vcl track` detects on a CPU, and what its tracks score, against plain detection.

The plain way runs the same detector in float32 on every frame. Both ways see PETS09-S2L1, and a copy of it
from a camera that pans. Times include decoding, and leave out the loading of the model.
"""

import sys
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measure import benchmark_folder, build_parser, check_at_least, report_figure, use_workspace

import vclcli
from vclcli.data.store.manifest import write_table
from vclcli.media.write import write_mp4
from vclcli.tracking.box_table import BoxTable, concat_and_sort
from vclcli.tracking.boxes import box_area
from vclcli.tracking.detector import Detector
from vclcli.tracking.detector_files import DEFAULT_DETECTOR, DetectorFiles
from vclcli.tracking.io.frames import SHORT_SIDE, FrameSource
from vclcli.tracking.io.ground_truth import read_ground_truth
from vclcli.tracking.keyframes import DEFAULT_DETECT_EVERY, KeyframeDetector

FRAME_RATE = 7
SPEED_FRAMES = 24
PANNED_SIZE = np.array([640, 480])
PAN_AMPLITUDES = np.array([64, 48])  # The window just stays inside the video's 768x576 pixels.
PAN_PERIODS = np.array([30, 47])


class Footage(NamedTuple):
    """A video and the file of its ground truth."""

    name: str
    video: Path
    truth: Path


class Detectors(NamedTuple):
    """The detector in float32, and as `vcl track` runs it."""

    plain: Detector
    fast: Detector


def write_boxes(path: Path, boxes: BoxTable) -> Path:
    """Writes detections or ground truth as a table."""
    columns = [boxes.frames + 1, boxes.ids, *boxes.box2d.T, boxes.scores, boxes.labels]
    rows = zip(*(column.tolist() for column in columns), strict=True)
    write_table(path, ["frame", "id", "x1", "y1", "x2", "y2", "score", "label"], rows)
    return path


def make_panned_copy(still: Footage, folder: Path) -> Footage:
    """Films the frames through a window that swings by up to 15 pixels a frame."""
    truth = read_ground_truth(still.truth, is_3d=False).boxes
    phases = 2 * np.pi * np.arange(truth.num_frames)[:, None] / PAN_PERIODS
    corners = (PAN_AMPLITUDES * (1 + np.sin(phases))).round().astype(int)
    width, height = PANNED_SIZE
    windows = (
        np.ascontiguousarray(frame.image[top : top + height, left : left + width])
        for (left, top), frame in zip(corners, FrameSource(still.video).read(SHORT_SIDE), strict=False)
    )
    write_mp4(folder / "panned.mp4", windows, FRAME_RATE)

    boxes = (truth.box2d - np.tile(corners[truth.frames], 2)).clip(0, np.tile(PANNED_SIZE, 2))
    moved = replace(truth, box2d=boxes, labels=np.full(len(truth), "person", object))
    is_visible = box_area(boxes) > box_area(truth.box2d) / 2
    return Footage("panned", folder / "panned.mp4", write_boxes(folder / "truth.csv", moved[is_visible]))


def detect_both_ways(
    video: Path, detectors: Detectors, num_frames: int | None
) -> tuple[list[BoxTable], list[BoxTable], float]:
    """Returns each frame's plain boxes, its fast ones, and the ratio of their times.

    The two ways take turns frame by frame, so that a change in the machine's load meets both.
    """
    keyframes = KeyframeDetector(detectors.fast.detect, DEFAULT_DETECT_EVERY)
    first = next(FrameSource(video).read(SHORT_SIDE))
    for detector in detectors:  # The first call at each size prepares the kernels.
        detector.detect(first.image)
    plain, fast, times = [], [], [time.perf_counter()]
    for frame in islice(FrameSource(video).read(SHORT_SIDE), num_frames):
        times.append(time.perf_counter())
        boxes = detectors.plain.propose(frame.image)
        plain.append(replace(boxes, frames=boxes.frames + frame.number, box2d=boxes.box2d / frame.scale))
        times.append(time.perf_counter())
        fast.append(keyframes.find_boxes(*frame))
        times.append(time.perf_counter())
    decoding, plain_seconds, fast_seconds = np.diff(times).reshape(-1, 3).mean(axis=0)
    print(
        f"  ms a frame: plain {1000 * (decoding + plain_seconds):.0f}, fast "
        f"{1000 * (decoding + fast_seconds):.0f}; {keyframes.num_keyframes} keyframes in {len(fast)}"
    )
    return plain, fast, (decoding + plain_seconds) / (decoding + fast_seconds)


def check_speed(footage: Footage, detectors: Detectors, folder: Path) -> bool:
    """Times the first few frames."""
    *_, ratio = detect_both_ways(footage.video, detectors, SPEED_FRAMES)
    return check_at_least(f"{footage.name}, first frames: times as fast", ratio, 3)


def check_quality(footage: Footage, detectors: Detectors, folder: Path) -> bool:
    """Times all frames, and scores the tracks.

    vcl also corrects the detector's scores. The plain boxes are scored with that too, so that its gain cannot
    hide a loss from the shortcuts.
    """
    plain, fast, ratio = detect_both_ways(footage.video, detectors, None)
    ways = {"plain": plain, "plain, corrected": list(map(detectors.plain.refine, plain)), "fast": fast}
    hotas = {}
    for way, tables in ways.items():
        path = write_boxes(folder / "detections.csv", concat_and_sort(tables))
        options = {"video": footage.video, "truth": footage.truth, "merge_classes": way != "plain"}
        hotas[way] = vclcli.track(path, classes="person", **options).hota
        report_figure(f"{footage.name}, HOTA, {way}", hotas[way])
    met = [
        check_at_least(f"{footage.name}, times as fast", ratio, 3),
        check_at_least(f"{footage.name}, HOTA over plain", hotas["fast"] - hotas["plain"], 0),
        check_at_least(f"{footage.name}, HOTA over corrected", hotas["fast"] - hotas["plain, corrected"], -1),
    ]
    return all(met)


PARTS = {"speed": check_speed, "quality": check_quality}


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_parser(__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=list(PARTS), help="Run only these parts."
    )
    options = parser.parse_args()
    sequence = options.data.absolute() / "mot15/PETS09-S2L1"
    still = Footage("still", sequence / "video.mp4", sequence / "gt/gt.txt")
    with benchmark_folder() as folder:
        use_workspace(folder)
        files = DetectorFiles(DEFAULT_DETECTOR)
        detectors = Detectors(Detector(files, "cpu", allow_int8=False), Detector(files, "cpu"))
        copies = [make_panned_copy(still, folder), still]
        met = [PARTS[part](footage, detectors, folder) for part in options.parts for footage in copies]
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
