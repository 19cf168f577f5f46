"""Measures the tracker's speed against the `trackers` package, and how its cost grows with the input."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from measure import benchmark_folder, build_parser, check_at_least, check_at_most, report_figure, run_vcl
from tracking_peers import PACKAGE_TRACKERS, to_supervision, track_with_preset
from tracking_sequences import read_mot_sequences

import vclcli

ROUNDS = 5
MODES = {"online": False, "offline": True}
SEQUENCE_REPEATS = (2, 20)
CROWD_SIZES = (20, 200, 2000)
CROWD_FRAMES = 100
CROWD_PICTURE = np.array([3840, 2160])
LONG_FRAMES, LONG_OBJECTS, LONG_LIFETIME = 10_000, 200, 500  # That makes 4,000 identities.
MAX_MEGABYTES = 2000


def measure_best_seconds(works: dict[Any, Callable[[], object]], rounds: int) -> dict[Any, float]:
    """Returns the least wall-clock time of each piece of work. They take turns, to meet the same load."""
    best = dict.fromkeys(works, np.inf)
    for _ in range(rounds):
        for name, work in works.items():
            start = time.perf_counter()
            work()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def check_against_peers(data: Path, folder: Path) -> list[bool]:
    """Checks the frames a second of `vclcli.Tracker` against the fastest peer's, on detections in memory."""
    sequences = read_mot_sequences(data)
    own_inputs = [[(each.box2d, each.scores) for each in sequence.list_frames()] for sequence in sequences]
    peer_inputs = [[(to_supervision(each),) for each in sequence.list_frames()] for sequence in sequences]

    def track(tracker_class: Any, inputs: list[list[Any]]) -> None:
        for frames in inputs:
            tracker = tracker_class()
            for arguments in frames:
                tracker.update(*arguments)

    works = {name: partial(track, peer, peer_inputs) for name, peer in PACKAGE_TRACKERS.items()}
    works["online"] = partial(track, vclcli.Tracker, own_inputs)
    works["offline"] = lambda: [track_with_preset("vcl", {}, each, offline=True) for each in sequences]
    seconds = measure_best_seconds(works, ROUNDS)
    for name, total in seconds.items():
        print(f"{name}: {sum(map(len, own_inputs)) / total:,.0f} frames a second")
    fastest = min(seconds[name] for name in PACKAGE_TRACKERS)
    report_figure("times the fastest peer's speed, offline", fastest / seconds["offline"])
    return [check_at_least("times the fastest peer's speed, online", fastest / seconds["online"], 0.5)]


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


def check_tenfold_growth(what: str, paths: list[Path], limit: float) -> list[bool]:
    """Checks the times for some detection files, each of which has ten times as much as the one before."""
    met = []
    for mode, offline in MODES.items():
        works = {
            path: partial(vclcli.track, path, path.with_name("out.txt"), offline=offline) for path in paths
        }
        seconds = np.array(list(measure_best_seconds(works, 2).values()))
        print(f"{mode}: {', '.join(f'{each:.2f}' for each in seconds)} seconds")
        growth = (seconds[1:] / seconds[:-1]).max()
        met.append(check_at_most(f"times the time for 10 times the {what}, {mode}", growth, limit))
    return met


def check_length(data: Path, folder: Path) -> list[bool]:
    """Checks that ten times the frames take about ten times as long."""
    paths = [folder / f"repeated-{repeats}.txt" for repeats in SEQUENCE_REPEATS]
    for repeats, path in zip(SEQUENCE_REPEATS, paths, strict=True):
        write_repeated_detections(data / "mot17/MOT17-09/det/det.txt", repeats, path)
    return check_tenfold_growth("frames", paths, 11)


def walk_crowd(num_objects: int, num_frames: int, lifetime: int) -> Iterator[np.ndarray]:
    """Yields the MOTChallenge rows of each frame of a crowd, which is replaced every `lifetime` frames."""
    rng = np.random.default_rng(0)
    for frame in range(num_frames):
        generation, age = divmod(frame, lifetime)
        if age == 0:
            starts = rng.uniform(0, CROWD_PICTURE, (num_objects, 2))
            velocities = rng.normal(0, 1, (num_objects, 2))
        rows = np.tile([frame + 1.0, 0, 0, 0, 20, 50, 1], (num_objects, 1))
        rows[:, 1] = generation * num_objects + np.arange(num_objects) + 1
        rows[:, 2:4] = starts + age * velocities
        yield rows


def write_crowd(truth: np.ndarray, path: Path) -> None:
    """Writes the detections of true rows (N, 7), from a detector that is noisy and misses one in ten."""
    rng = np.random.default_rng(1)
    rows = truth[rng.random(len(truth)) < 0.9]
    rows[:, 1] = -1
    rows[:, 2:6] += rng.normal(0, 0.7, (len(rows), 4))
    rows[:, 6] = rng.uniform(0.6, 1, len(rows))
    np.savetxt(path, rows, fmt="%g", delimiter=",")


def check_crowd(data: Path, folder: Path) -> list[bool]:
    """Checks the growth of time with the boxes in a frame. The picture stays the same, so it gets crowded."""
    paths = [folder / f"crowd-{size}.txt" for size in CROWD_SIZES]
    for size, path in zip(CROWD_SIZES, paths, strict=True):
        write_crowd(np.concatenate(list(walk_crowd(size, CROWD_FRAMES, CROWD_FRAMES))), path)
    return check_tenfold_growth("boxes in a frame", paths, 15)


def check_memory(data: Path, folder: Path) -> list[bool]:
    """Checks the peak memory of `vcl track --truth` on a long and crowded sequence."""
    truth = np.concatenate(list(walk_crowd(LONG_OBJECTS, LONG_FRAMES, LONG_LIFETIME)))
    np.savetxt(folder / "truth.txt", truth, fmt="%g", delimiter=",")
    write_crowd(truth, folder / "long.txt")
    met = []
    for mode, offline in MODES.items():
        flags = ["--truth", folder / "truth.txt", "--out", folder / "out.txt", *["--offline"] * offline]
        run = run_vcl("track", folder / "long.txt", *flags)
        print(f"{mode}: {len(truth):,} true boxes in {run.seconds:.0f} s, HOTA {run.result['hota']:.1f}")
        met.append(check_at_most(f"megabytes with --truth, {mode}", run.megabytes, MAX_MEGABYTES))
    return met


PARTS = {"peers": check_against_peers, "length": check_length, "crowd": check_crowd, "memory": check_memory}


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
