"""Measures what the appearance (ReID) embeddings of `vcl track --learn` are worth.

On MOT15 and MOT17 it counts identity switches, against the same rules without them. On KITTI's lidar it
measures how often an object is re-identified in a later frame, against an untrained network.
"""

import sys
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np
from measure import benchmark_folder, build_parser, check_at_least, check_at_most, use_workspace

import vclcli
from vclcli.tracking.appearance_costs import IMAGE_REID_OVERRIDES
from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import SPACE_3D
from vclcli.tracking.io.companions import CompanionPaths, find_companions
from vclcli.tracking.io.inputs import SequenceInputs, read_sequence_inputs
from vclcli.tracking.io.layout import find_sequences
from vclcli.tracking.matching import match_matrix
from vclcli.tracking.reid.appearance import learn_appearance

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
    """Checks that embeddings cut the identity switches, on the sequences whose frames are available.

    Embeddings come with stricter tracker keys, so they are judged against a control run that has those keys
    alone.
    """
    control_switches = 0
    learned_switches = 0.0
    for sequence in sorted(data.glob("mot1[57]/*")):
        if find_sequences(sequence, ())[0].frames_path is None:
            continue
        motion = vclcli.track(sequence, truth=sequence)
        control = vclcli.track(sequence, truth=sequence, settings=IMAGE_REID_OVERRIDES)
        learned = {}
        for seed in seeds:
            learned[f"learned, seed {seed}"] = vclcli.track(sequence, truth=sequence, learn=True, seed=seed)
        print(sequence.name)
        for name, result in {"motion": motion, "motion, stricter keys": control, **learned}.items():
            print(f"  {name}: {result.switches} switches, HOTA {result.hota:.1f}", flush=True)
        control_switches += control.switches
        learned_switches += mean(result.switches for result in learned.values())
    return check_at_most(
        "times the switches of the stricter keys alone", learned_switches / control_switches, 0.75
    )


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
            learn_appearance([inputs], {}, overrides, resume=False, run=None)
            scores.append(score_reid(detections, true_ids, inputs.sequence.embeddings))
        accuracies[name] = mean(score.accuracy for score in scores)
        print(f"{name}: accuracy {accuracies[name]:.1f}; by seed {scores}", flush=True)
    gain = accuracies["weighted"] - accuracies["untrained"]
    return check_at_least("gain in accuracy over the untrained network", gain, 5)


PARTS = {"mot": check_mot, "lidar": check_lidar}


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
