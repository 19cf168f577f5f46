"""Measures the whole job from files to a searchable index, against the loop in `plain_index.py`.

`speed` times both on short clips and on long footage from fixed cameras, each in a process of its own.
`accuracy` scores both on ucf10 and room, which takes the plain loop about an hour on two cores.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from labelled_clips import embed_clips, read_clips, score_vectors
from measure import (
    benchmark_folder,
    build_parser,
    check_at_least,
    check_at_most,
    report_figure,
    run_vcl,
    use_workspace,
)
from PIL import Image

import vclcli
from vclcli.inference.abilities import RECOMMENDED_WEIGHTS
from vclcli.training.pretrained.hf_folder import remove_hf_prefix

EQUAL_FRAMES = ("--set", "test_clips=8", "--set", "min_change=0")
TARGETS = {"short clips": 5, "fixed camera": 15}


class Timing(NamedTuple):
    """The seconds of a job, with and without the start of its process and the loading of the model."""

    whole: float
    work: float


def run_plain(weights: str, clips: list[list[object]], out: Path) -> tuple[Timing, int]:
    """Runs the plain loop, which writes its vectors to `out`. Returns its times and the number of vectors."""
    out.with_suffix(".json").write_text(json.dumps(clips))
    script = Path(__file__).with_name("plain_index.py")
    command = [sys.executable, script, remove_hf_prefix(weights), out.with_suffix(".json"), out]
    began = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr)
    result = json.loads(process.stdout)
    return Timing(time.perf_counter() - began, result["seconds"]), result["vectors"]


def time_vcl(weights: str, videos: Path, workspace: Path, *flags: str) -> Timing:
    """Times a first search in an empty workspace. A second search has only the start and the query left."""
    use_workspace(workspace)
    photo = videos.with_name("query.png")
    Image.new("RGB", (224, 224)).save(photo)
    command = ("retrieve", "--data", videos, "--weights", weights, "--query", photo, *flags)
    first, second = run_vcl(*command).seconds, run_vcl(*command).seconds
    return Timing(first, first - second)


def measure_speed(name: str, paths: list[Path], weights: str, rounds: int, folder: Path) -> bool:
    """Prints the ratios on some footage, and returns whether they meet its target, if it has one."""
    videos = folder / "videos"
    videos.mkdir(parents=True)
    for number, path in enumerate(paths):
        (videos / f"{number:04}{path.suffix}").symlink_to(path.absolute())
    ratios = []
    for number in range(rounds):
        ours = time_vcl(weights, videos, folder / f"default-{number}")
        plain, count = run_plain(weights, [[str(path), 0, None] for path in paths], folder / "plain.npy")
        equal = time_vcl(weights, videos, folder / f"equal-{number}", *EQUAL_FRAMES)
        for who, timing in {"plain loop": plain, "vcl": ours, "vcl at equal frames": equal}.items():
            print(f"{name}, {who}: {count / timing.work:.2f} clips a second; {timing.whole:.0f} s in all")
        ratios.append((plain.work / ours.work, plain.whole / ours.whole, plain.work / equal.work))
    rate, with_start, at_equal_frames = map(median, zip(*ratios, strict=True))
    report_figure(f"{name}, with both starts, for {count} clips", with_start)
    report_figure(f"{name}, at equal frames", at_equal_frames)
    if name not in TARGETS:
        report_figure(f"{name}, times the plain loop's rate", rate)
        return True
    return check_at_least(f"{name}, times the plain loop's rate", rate, TARGETS[name])


def measure_accuracy(name: str, data: Path, weights: str, folder: Path) -> bool:
    """Prints both sides' scores on a set, and returns whether vcl loses at most one point."""
    clips = read_clips(data, name)
    use_workspace(folder / "workspace")
    plain_file = folder / f"plain-{name}.npy"
    if not plain_file.exists():
        run_plain(weights, clips[["path", "start", "end"]].to_numpy().tolist(), plain_file)
    model = vclcli.load(weights=weights)
    plain_vectors, our_vectors = np.load(plain_file), embed_clips(model, clips, folder / name)
    plain, ours = score_vectors(model, clips, plain_vectors), score_vectors(model, clips, our_vectors)
    print(f"{name}: plain loop {plain}; vcl {ours}")
    print(f"{name}: mean cosine between their vectors {(plain_vectors * our_vectors).sum(axis=1).mean():.4f}")
    met = [
        check_at_most(f"{name}, points of {score} lost", theirs - own, 1)
        for score, theirs, own in zip(("zero-shot top-1", "R@1"), plain, ours, strict=True)
    ]
    return all(met)


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=["speed", "accuracy"], default=["speed", "accuracy"])
    parser.add_argument("--weights", default=RECOMMENDED_WEIGHTS, help="A SigLIP or a CLIP.")
    parser.add_argument("--clips", type=int, default=100, help="The number of short clips to time.")
    parser.add_argument("--rounds", type=int, default=1, help="The median of this many rounds is reported.")
    parser.add_argument("--footage", type=Path, help="Time the videos in this folder, and no others.")
    parser.add_argument("--work", type=Path, help="Keep the vectors of `accuracy` in this folder.")
    options = parser.parse_args()
    short = sorted((options.data / "ucf10/videos").glob("*/*.mp4"))
    footage = {
        "short clips": short[:: max(1, len(short) // options.clips)][: options.clips],
        "fixed camera": sorted((options.data / "room/videos").iterdir()),
    }
    if options.footage:
        footage = {"your footage": sorted(options.footage.iterdir())}
    met = []
    with benchmark_folder() as temporary:
        if "speed" in options.parts:
            for name, paths in footage.items():
                met.append(measure_speed(name, paths, options.weights, options.rounds, temporary / name))
        if "accuracy" in options.parts:
            folder = options.work or temporary
            folder.mkdir(parents=True, exist_ok=True)
            met += [
                measure_accuracy(name, options.data, options.weights, folder) for name in ("ucf10", "room")
            ]
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
