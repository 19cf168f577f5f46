"""Measures the tracker's HOTA against the `trackers` package in 2D, and against AB3DMOT in 3D on KITTI."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
from measure import benchmark_folder, build_parser, check_at_least, check_at_most
from tracking_peers import BYTETRACK_PRESET, PEERS, VCL, Settings, score_thresholded_ab3dmot
from tracking_sequences import (
    COPIES,
    KITTI_TRAINING,
    KITTI_VALIDATION,
    LabelledSequence,
    read_kitti_sequences,
    read_mot_sequences,
)
from tracking_tuning import measure_hota, tune, tune_leaving_one_out

import vclcli

CONTESTANTS = PEERS | {"the preset bytetrack": BYTETRACK_PRESET} | VCL
MIN_GAINS = {"online": 3, "offline": 5}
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
PUBLISHED_AB3DMOT_SAMOTA = 93.3


def print_scores(name: str, scores: Any) -> None:
    """Prints one row of tracking scores."""
    figures = f"HOTA {scores.hota:.1f}, MOTA {scores.mota:.1f}, IDF1 {scores.idf1:.1f}"
    print(f"  {name:60} {figures}, {scores.switches} switches", flush=True)


def list_candidates(name: str, trials: int) -> list[Settings]:
    """Returns the settings to choose from. vcl's defaults are not among them, as they know the sequences."""
    drawn = CONTESTANTS[name].draw_settings(trials)
    return drawn if name in VCL else [{}, *drawn]


def check_gains(
    title: str, tuned: dict[str, list[Settings]], sequences: list[LabelledSequence]
) -> list[bool]:
    """Prints each tracker's HOTA, and checks that of vcl, tuned, against each peer, tuned or not."""
    print(title)
    hotas = {}
    for name, contestant in CONTESTANTS.items():
        with_tuning = measure_hota(contestant, tuned[name], sequences)
        with_defaults = measure_hota(contestant, [{}] * len(sequences), sequences)
        print(f"  {name:22} tuned {with_tuning:.1f}, with defaults {with_defaults:.1f}", flush=True)
        hotas[name] = with_tuning if name in VCL else max(with_tuning, with_defaults)
    best_peer = max(hotas[name] for name in PEERS)
    return [
        check_at_least(f"{title}, {mode}, HOTA over the best peer", hotas[mode] - best_peer, target)
        for mode, target in MIN_GAINS.items()
    ]


def check_mot(options: argparse.Namespace, folder: Path) -> list[bool]:
    """Checks the gains on MOT15 and MOT17, and on their copies, with each sequence left out of its tuning."""
    published = read_mot_sequences(options.data)
    met = []
    for title, make_copy in COPIES.items():
        sequences = [make_copy(each, np.random.default_rng(seed)) for seed, each in enumerate(published)]
        tuned = {
            name: tune_leaving_one_out(contestant, list_candidates(name, options.trials), sequences)
            for name, contestant in CONTESTANTS.items()
        }
        met += check_gains(title, tuned, sequences)
    return met


def check_driving(options: argparse.Namespace, folder: Path) -> list[bool]:
    """Checks the gains on the 2D boxes of KITTI's validation sequences, after tuning on the training cars."""
    training = read_kitti_sequences(options.data, KITTI_TRAINING, "Car")
    chosen = {
        name: tune(contestant, list_candidates(name, options.trials), training)
        for name, contestant in CONTESTANTS.items()
    }
    met = []
    for label in ("Car", "Pedestrian"):
        sequences = read_kitti_sequences(options.data, KITTI_VALIDATION, label)
        tuned = {name: [settings] * len(sequences) for name, settings in chosen.items()}
        met += check_gains(f"KITTI in 2D, {label}", tuned, sequences)
    return met


def check_kitti(options: argparse.Namespace, folder: Path) -> list[bool]:
    """Checks HOTA on KITTI's validation sequences, and that the preset `ab3dmot` matches its paper."""
    root = options.data / "kitti"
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


PARTS = {"mot": check_mot, "driving": check_driving, "kitti": check_kitti}


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_parser(__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=list(PARTS), help="Run only these parts."
    )
    parser.add_argument(
        "--trials", type=int, default=24, help="The number of settings that each tracker tries."
    )
    options = parser.parse_args()
    met = []
    with benchmark_folder() as folder:
        for name in options.parts:
            met += PARTS[name](options, folder)
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
