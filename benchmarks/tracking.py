"""Measures the tracker's HOTA against the `trackers` package in 2D, and against AB3DMOT in 3D on KITTI.

It also measures the tracker's speed against that package's ByteTrack, and how its time grows with the frames.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import trackers
from measure import benchmark_folder, build_parser, check_at_least, check_at_most
from tracking_peers import (
    PEERS,
    MotSequence,
    Track,
    score_thresholded_ab3dmot,
    score_tracker,
    to_supervision,
    track_with_preset,
    tune,
)

import vclcli

MOT_DATASETS = ("mot15", "mot17")
MIN_GAINS = {"online": 2, "offline": 4}
# These are the keyword arguments of `vclcli.track` for each row of the results.
KITTI_RUNS: dict[str, dict[str, Any]] = {
    "ab3dmot": {"preset": "ab3dmot"},
    "ab3dmot with vcl's boxes": {"preset": "ab3dmot", "settings": {"project": True, "follow": 0.25}},
    "ab3dmot with vcl's narrow boxes": {
        "preset": "ab3dmot",
        "settings": {"project": True, "follow": 0.25, "narrow": 0.3},
    },
    "mahalanobis": {"preset": "mahalanobis"},
    "online": {},
    "offline": {"offline": True},
}
KITTI_VALIDATION = [f"{number:04}" for number in (1, 6, 8, 10, 12, 13, 14, 15, 16, 18, 19)]
PUBLISHED_AB3DMOT_SAMOTA = 93.3
SPEED_ROUNDS = 3
SEQUENCE_REPEATS = (2, 20)
CROWD_FRAMES = 50


def print_scores(name: str, scores: Any) -> None:
    """Prints one row of tracking scores."""
    figures = f"HOTA {scores.hota:.1f}, MOTA {scores.mota:.1f}, IDF1 {scores.idf1:.1f}"
    print(f"  {name:60} {figures}, {scores.switches} switches", flush=True)


def check_mot(data: Path, folder: Path) -> list[bool]:
    """Checks the gain in HOTA over the best peer on MOT15 and MOT17. All get the detections alone.

    Every tracker's settings are chosen on the first halves of the sequences, and the second halves count.
    """
    whole = {
        name: [MotSequence.read(each) for each in sorted((data / name).iterdir())] for name in MOT_DATASETS
    }
    first_halves = [[sequence.split()[0] for sequence in sequences] for sequences in whole.values()]
    peers: dict[str, tuple[Track, dict[str, Any]]] = {}
    for name, peer in PEERS.items():
        settings = tune(peer, first_halves)
        print(f"{name} is tuned to {settings}", flush=True)
        peers |= {name: (peer.track, {}), f"{name}, tuned": (peer.track, settings)}
    own = {mode: (partial(track_with_preset, "vcl", offline=mode == "offline"), {}) for mode in MIN_GAINS}

    met = []
    for dataset, sequences in whole.items():
        second_halves = [sequence.split()[1] for sequence in sequences]
        print(dataset)
        hotas = {}
        for name, (track, settings) in (peers | own).items():
            print_scores(f"{name}, whole sequences", score_tracker(track, settings, sequences))
            scores = score_tracker(track, settings, second_halves)
            print_scores(f"{name}, second halves", scores)
            hotas[name] = scores.hota
        for mode, target in MIN_GAINS.items():
            gain = hotas[mode] - max(hotas[name] for name in peers)
            met.append(check_at_least(f"{dataset} {mode}, HOTA over the best peer", gain, target))
    return met


def check_kitti(data: Path, folder: Path) -> list[bool]:
    """Checks HOTA on KITTI's validation sequences, and that the preset `ab3dmot` matches its paper."""
    root = data / "kitti"
    results = {}
    for name, arguments in KITTI_RUNS.items():
        rows: list[vclcli.TrackRow] = []
        results[name] = vclcli.track(
            root / "det_pointrcnn",
            folder,
            calib=root / "calib",
            oxts=root / "oxts",
            truth=root / "label_02",
            only=KITTI_VALIDATION,
            each=rows.append,
            **arguments,
        ).classes
        if arguments.get("preset") == "ab3dmot":
            results[f"{name}, thresholded"] = score_thresholded_ab3dmot(rows, root / "label_02")
    for name, classes in results.items():
        for label, scores in classes.items():
            print_scores(f"{name}: {label}, sAMOTA {scores.samota:.1f}", scores)

    samota_error = abs(results["ab3dmot"]["car"].samota - PUBLISHED_AB3DMOT_SAMOTA)
    met = [
        check_at_least("car HOTA online", results["online"]["car"].hota, 77),
        check_at_least("car HOTA offline", results["offline"]["car"].hota, 79),
        check_at_most("distance of ab3dmot's sAMOTA from the published one", samota_error, 1.5),
    ]
    best_peer = max(classes["pedestrian"].hota for name, classes in results.items() if name not in MIN_GAINS)
    gain = results["online"]["pedestrian"].hota - best_peer
    return [*met, check_at_least("pedestrian HOTA over the best peer", gain, 3)]


def measure_seconds(work: Callable[[], object]) -> float:
    """Returns the wall-clock time of one call."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def check_against_bytetrack(data: Path) -> bool:
    """Checks the frames a second of `vclcli.Tracker` against ByteTrack's, on detections held in memory."""
    sequences = [MotSequence.read(folder).list_frames() for folder in sorted(data.glob("mot1[57]/*"))]
    converted_sequences = []
    for frames in sequences:
        converted_sequences.append([to_supervision(detections) for detections in frames])

    def track_with_vcl() -> None:
        for frames in sequences:
            tracker = vclcli.Tracker()
            for detections in frames:
                tracker.update(detections.box2d, detections.scores)

    def track_with_bytetrack() -> None:
        for frames in converted_sequences:
            tracker = trackers.ByteTrackTracker()
            for detections in frames:
                tracker.update(detections)

    vcl_times = []
    bytetrack_times = []
    for _ in range(SPEED_ROUNDS):
        vcl_times.append(measure_seconds(track_with_vcl))
        bytetrack_times.append(measure_seconds(track_with_bytetrack))
    num_frames = sum(len(frames) for frames in sequences)
    vcl_rate = num_frames / median(vcl_times)
    bytetrack_rate = num_frames / median(bytetrack_times)
    print(f"frames a second: vcl {vcl_rate:,.0f}, ByteTrack {bytetrack_rate:,.0f}")
    return check_at_least("times ByteTrack's speed", vcl_rate / bytetrack_rate, 1)


def write_repeated_detections(source: Path, repeats: int, path: Path) -> None:
    """Writes a MOTChallenge detection file in which a sequence plays `repeats` times in a row."""
    rows = np.loadtxt(source, delimiter=",")
    num_frames = rows[:, 0].max()
    copies = []
    for number in range(repeats):
        copy = rows.copy()
        copy[:, 0] += number * num_frames
        copies.append(copy)
    np.savetxt(path, np.concatenate(copies), fmt="%g", delimiter=",")


def check_scaling(data: Path, folder: Path) -> list[bool]:
    """Checks that ten times the frames take about ten times as long, online and offline."""
    paths = []
    for repeats in SEQUENCE_REPEATS:
        paths.append(folder / f"{repeats}.txt")
        write_repeated_detections(data / "mot17/MOT17-09/det/det.txt", repeats, paths[-1])
    met = []
    for mode in ("online", "offline"):
        best_times = []
        for path in paths:
            track = partial(vclcli.track, path, folder / "out.txt", offline=mode == "offline")
            best_times.append(min(measure_seconds(track), measure_seconds(track)))
        short, long = best_times
        met.append(check_at_most(f"times the time for 10 times the frames, {mode}", long / short, 11))
    return met


def report_crowd_speed() -> None:
    """Prints the speed on a grid of 500 boxes that move by one pixel a frame."""
    corners = 60.0 * np.mgrid[:25, :20].reshape(2, -1).T
    boxes = np.hstack([corners, corners + 40])
    tracker = vclcli.Tracker()
    start = time.perf_counter()
    for frame in range(CROWD_FRAMES):
        tracker.update(boxes + frame)
    print(f"{len(boxes)} objects: {CROWD_FRAMES / (time.perf_counter() - start):.0f} frames a second")


def check_speed(data: Path, folder: Path) -> list[bool]:
    """Runs all measurements of speed."""
    met = [check_against_bytetrack(data)]
    met += check_scaling(data, folder)
    report_crowd_speed()
    return met


PARTS = {"mot": check_mot, "kitti": check_kitti, "speed": check_speed}


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_parser(__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=list(PARTS), help="Run only these parts."
    )
    options = parser.parse_args()
    met = []
    with benchmark_folder() as folder:
        for name in options.parts:
            met += PARTS[name](options.data, folder)
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
