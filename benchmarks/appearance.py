"""Measures what the appearance (ReID) embeddings of `vcl track --weights` and `--learn` are worth.

It compares HOTA with that of motion alone, on every sequence that has frames or lidar. On lidar it also
measures how often an object is re-identified in a later frame, against an untrained network.
"""

import sys
from functools import partial
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np
from measure import benchmark_folder, build_parser, check_at_least, use_workspace

import vclcli
from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import SPACE_3D
from vclcli.tracking.io.companions import CompanionPaths, find_companions
from vclcli.tracking.io.inputs import SequenceInputs, read_sequence_inputs
from vclcli.tracking.io.layout import find_sequences
from vclcli.tracking.matching import match_matrix
from vclcli.tracking.reid.appearance import learn_appearance

WEIGHTS = "resnet18.a1_in1k"
MIN_GAIN = -1
FRAME_GAPS = (5, 10, 20)
MIN_IOU = 0.25
LIDAR_RUNS: dict[str, dict[str, object]] = {
    # The untrained network's batch norms see the data too, so that their gain is not credited to training.
    "untrained": {"learning_rate": 0, "steps": 60},
    "unweighted": {"confidence_weights": False},
    "weighted": {},
}


class ReidScore(NamedTuple):
    """The accuracy of re-identification and that of a random choice, in per cent, over a number of trials."""

    accuracy: float
    chance: float
    trials: int


def check_mot(data: Path, seeds: list[int]) -> bool:
    """Checks that no kind of embedding lowers HOTA, on the sequences whose frames are available."""
    ways: dict[str, dict[str, object]] = {"--weights": {"weights": WEIGHTS}}
    for seed in seeds:
        ways[f"--learn, seed {seed}"] = {"learn": True, "seed": seed}
        ways[f"--weights --learn, seed {seed}"] = {"weights": WEIGHTS, "learn": True, "seed": seed}
    met = []
    for sequence in sorted(data.glob("mot1[57]/*")):
        if find_sequences(sequence, ())[0].frames_path is None:
            continue
        for mode in ("online", "offline"):
            title = f"{sequence.name}, {mode}"
            track = partial(vclcli.track, sequence, truth=sequence, offline=mode == "offline")
            motion = track()
            print(f"{title}, motion: HOTA {motion.hota:.1f}, {motion.switches} switches")
            for way, options in ways.items():
                result = track(**options)
                print(f"{title}, {way}: HOTA {result.hota:.1f}, {result.switches} switches")
                met.append(check_at_least(f"{title}, {way}: gain", result.hota - motion.hota, MIN_GAIN))
    return all(met)


def check_lidar_tracks(data: Path, seeds: list[int]) -> bool:
    """Checks that `--lidar --learn` lowers the HOTA of no class, on KITTI's sequence 0."""
    root = data / "kitti"
    folders = {"truth": root / "label_02", "calib": root / "calib", "oxts": root / "oxts"}
    track = partial(vclcli.track, root / "det_pointrcnn", only="0000", **folders)
    motion = track().classes
    met = []
    for seed in seeds:
        for label, scores in track(lidar=root / "velodyne", learn=True, seed=seed).classes.items():
            print(f"{label}: HOTA {motion[label].hota:.1f} by motion, {scores.hota:.1f} with seed {seed}")
            met.append(
                check_at_least(f"{label}, seed {seed}: gain", scores.hota - motion[label].hota, MIN_GAIN)
            )
    return all(met)


def read_lidar_sequence(root: Path) -> SequenceInputs:
    """Reads KITTI's sequence 0, which is the one whose lidar scans are in the test data."""
    folders = CompanionPaths(
        truth=root / "label_02", calib=root / "calib", oxts=root / "oxts", lidar=root / "velodyne"
    )
    (location,) = find_sequences(root / "det_pointrcnn", ["0000"])
    return read_sequence_inputs(location, find_companions(folders, location.name, is_only_sequence=True))


def match_to_ground_truth(detections: BoxTable, ground_truth: BoxTable) -> np.ndarray:
    """Returns the true track id (N,) of each detection, or -1 for one that overlaps no true object enough."""
    objects = ground_truth[ground_truth.ids > 0]
    true_ids = np.full(len(detections), -1)
    for frame, rows in detections.iter_frames():
        frame_objects = objects[objects.frame_slice(frame)]
        ious = SPACE_3D.overlap(detections.box3d[rows], frame_objects.box3d, "iou")
        detection_rows, object_rows = match_matrix(np.where(ious >= MIN_IOU, ious, 0))
        true_ids[rows.start + detection_rows] = frame_objects.ids[object_rows]
    return true_ids


def score_reid(detections: BoxTable, true_ids: np.ndarray, embeddings: np.ndarray) -> ReidScore:
    """Scores how often a detection's nearest embedding in a later frame is of the same object.

    The candidates are that frame's true detections of the same class. A trial needs at least two of them,
    and one must be the object.
    """
    is_usable = (true_ids > 0) & embeddings.any(axis=1)
    is_correct = []
    chances = []
    for row in np.flatnonzero(is_usable):
        is_same_class = detections.labels == detections.labels[row]
        for gap in FRAME_GAPS:
            is_in_frame = detections.frames == detections.frames[row] + gap
            candidates = np.flatnonzero(is_usable & is_in_frame & is_same_class)
            if len(candidates) > 1 and true_ids[row] in true_ids[candidates]:
                nearest = candidates[(embeddings[candidates] @ embeddings[row]).argmax()]
                is_correct.append(true_ids[nearest] == true_ids[row])
                chances.append(1 / len(candidates))
    accuracy = round(100 * float(np.mean(is_correct)), 1)
    chance = round(100 * float(np.mean(chances)), 1)
    return ReidScore(accuracy, chance, len(is_correct))


def check_lidar(data: Path, seeds: list[int]) -> bool:
    """Checks that training improves the re-identification of objects by their lidar points."""
    inputs = read_lidar_sequence(data / "kitti")
    detections = inputs.sequence.detections
    true_ids = match_to_ground_truth(detections, inputs.ground_truth.boxes)
    accuracies = {}
    for name, settings in LIDAR_RUNS.items():
        scores = []
        for seed in seeds:
            overrides = settings | {"seed": seed, "device": "cpu"}
            learn_appearance([inputs], lambda *_: None, {}, overrides, resume=False, run=None)
            scores.append(score_reid(detections, true_ids, inputs.sequence.embeddings))
        accuracies[name] = mean(score.accuracy for score in scores)
        print(f"{name}: accuracy {accuracies[name]:.1f}; by seed {scores}", flush=True)
    gain = accuracies["weighted"] - accuracies["untrained"]
    return check_at_least("gain in accuracy over the untrained network", gain, 5)


PARTS = {"mot": check_mot, "lidar-tracks": check_lidar_tracks, "lidar": check_lidar}


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_parser(__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=list(PARTS), help="Run only these parts."
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="Train once with each seed.")
    options = parser.parse_args()
    with benchmark_folder() as folder:
        use_workspace(folder)  # The runs must not go into the user's workspace.
        met = [PARTS[name](options.data.absolute(), options.seeds) for name in options.parts]
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
