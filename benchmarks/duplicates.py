"""Measures `vcl dedupe`: the edited copies that it finds, its false pairs, and how its cost grows.

The copies are encoded files, which go through `prepare` among all the videos of their set. vcl's settings
were chosen on training videos, so the copies are made from test videos wherever a set has them.
"""

import csv
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from edited_copies import KINDS, Edit, write_copy
from measure import (
    benchmark_folder,
    build_parser,
    check_at_least,
    check_at_most,
    report_figure,
    run_vcl,
    use_workspace,
)
from ucf10 import LAST_TEST_GROUP, parse_group

import vclcli
from vclcli.media.write import write_mp4

# UCF101 itself has these duplicates, each with one video in the training split and one in the test split.
KNOWN_LEAKS = [
    {"v_Basketball_g03_c01", "v_Basketball_g23_c01"},
    {"v_WalkingWithDog_g04_c05", "v_WalkingWithDog_g16_c03"},
]
# These clips of one group also share footage: each frame's best match lies at one offset, and differs only by
# noise. They are model-labelled, so they are counted apart from the false pairs.
SHARED_WITHIN_GROUPS = [
    {"v_PullUps_g11_c03", "v_PullUps_g11_c04"},
    {"v_PushUps_g02_c03", "v_PushUps_g02_c04"},
    {"v_PushUps_g03_c01", "v_PushUps_g03_c02"},
    {"v_WalkingWithDog_g05_c01", "v_WalkingWithDog_g05_c02"},
]
COPIES_PER_KIND = {"ucf10": 35, "grid": 15, "av-clips": 7, "room": 3}
RANGE_TOLERANCE_SECONDS = 0.25
MIN_RECALL = 95
VIDEOS_PER_FALSE_PAIR = 200
GRID_RATE = 25
CLIPS_PER_RECORDING = (20, 200)
VIDEO_COUNTS = (100, 1000)
MAX_GROWTH = 12


class Copy(NamedTuple):
    """An edited copy, with the video that it was made from."""

    path: Path
    original: Path
    kind: str
    edit: Edit


def list_videos(folder: Path) -> tuple[list[Path], list[Path]]:
    """Returns all the videos of a set, and those of them from which copies are made."""
    videos = sorted((folder / "videos").rglob("*.mp4"))
    if folder.name == "ucf10":
        return videos, [video for video in videos if parse_group(video.name) <= LAST_TEST_GROUP]
    if folder.name == "av-clips":
        return videos, videos[24:]  # The first ones served to choose the settings.
    with (folder / {"grid": "digits.csv", "room": "actions.csv"}[folder.name]).open() as file:
        return videos, sorted(
            {folder / row["path"] for row in csv.DictReader(file) if row["split"] == "test"}
        )


def write_copies(originals: Sequence[Path], folder: Path, per_kind: int, seed: int) -> list[Copy]:
    """Writes copies of each kind. No video is copied twice until all have been copied once."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    shuffled = cycle(originals[index] for index in rng.permutation(len(originals)))
    copies = []
    for number, (kind, original) in enumerate(zip(KINDS * per_kind, shuffled, strict=False)):
        path = folder / f"{number}-{kind}.mp4"
        copies.append(Copy(path, original, kind, write_copy(original, path, kind, rng)))
    return copies


def score_copies(copies: Sequence[Copy], pairs: Sequence[vclcli.Duplicate]) -> Counter[str]:
    """Counts the copies of each kind that were paired with their originals, and what was right about them."""
    by_paths = {frozenset((Path(pair.path), Path(pair.other))): pair for pair in pairs}
    counts: Counter[str] = Counter()
    for copy in copies:
        if (pair := by_paths.get(frozenset((copy.path, copy.original)))) is None:
            print(f"  not found: {copy.original.name}, {' '.join(copy.edit.filters) or copy.kind}")
            continue
        with av.open(copy.path) as container:
            seconds = container.duration / av.time_base
        ranges = {pair.path: (pair.start, pair.end), pair.other: (pair.other_start, pair.other_end)}
        found = [*ranges[str(copy.path)], *ranges[str(copy.original)]]
        expected = [0, seconds, copy.edit.start, copy.edit.start + copy.edit.speed * seconds]
        counts[copy.kind] += 1
        counts["ranges"] += np.allclose(found, expected, rtol=0, atol=RANGE_TOLERANCE_SECONDS)
        counts["order"] += Path(pair.path) == copy.original
    return counts


def count_false_pairs(name: str, copies: Sequence[Copy], pairs: Sequence[vclcli.Duplicate]) -> int:
    """Prints the pairs that do not come from one video, and returns how many of them are false.

    A group of UCF101 is one scene cut into clips, so a pair within it counts as false, also between copies.
    A pair across groups is only listed, to be checked by eye: UCF101 has dozens of true ones.
    """
    originals = {copy.path: copy.original for copy in copies}
    verdicts: Counter[str] = Counter()
    for pair in pairs:
        paths = [Path(pair.path), Path(pair.other)]
        stems = {originals.get(path, path).stem for path in paths}
        if len(stems) == 1:
            continue
        verdict = "shared within a group" if stems in SHARED_WITHIN_GROUPS else "false"
        if name == "ucf10" and len({stem.rpartition("_c")[0] for stem in stems}) == 2:
            verdict = "across groups"
        if not originals.keys().isdisjoint(paths):
            verdict += ", by a copy"
        verdicts[verdict] += 1
        print(f"  {verdict}: {pair.score:.2f} {' '.join(sorted(stems))}")
    print(f"{name}, other pairs: {dict(verdicts)}")
    return verdicts["false"] + verdicts["false, by a copy"]


def check_accuracy(data: Path, folder: Path, seed: int) -> bool:
    """Hides copies in each set, and checks how many are found, and how many other pairs are listed."""
    met = []
    totals: Counter[str] = Counter()
    for name, per_kind in COPIES_PER_KIND.items():
        videos, originals = list_videos(data / name)
        copies = write_copies(originals, folder / name / "copies", per_kind, seed)
        sources = [*videos, *(copy.path for copy in copies)]
        pairs = vclcli.dedupe(vclcli.prepare(sources, folder / name / "data", labels=False).data)
        counts = score_copies(copies, pairs)
        totals += counts
        print(f"{name}, of {per_kind} each:", ", ".join(f"{counts[kind]} {kind}" for kind in KINDS))
        rate = VIDEOS_PER_FALSE_PAIR * count_false_pairs(name, copies, pairs) / len(sources)
        met.append(check_at_most(f"{name}, false pairs for every 200 of {len(sources)} videos", rate, 1))
        if name == "ucf10":
            stems = [{Path(pair.path).stem, Path(pair.other).stem} for pair in pairs]
            met.append(check_at_least("known pairs across the split", sum(map(stems.count, KNOWN_LEAKS)), 2))
    for kind in KINDS:
        recall = 100 * totals[kind] / sum(COPIES_PER_KIND.values())
        met.append(check_at_least(f"{kind} copies found, %", recall, MIN_RECALL))
    num_found = sum(totals[kind] for kind in KINDS)
    report_figure("found copies with both ranges right, %", 100 * totals["ranges"] / num_found)
    report_figure("found copies listed after their original, %", 100 * totals["order"] / num_found)
    return all(met)


def write_recording(clips: Sequence[Path], path: Path) -> Path:
    """Joins grid's clips into one recording."""

    def read_frames() -> Iterator[np.ndarray]:
        for clip in clips:
            with av.open(clip) as container:
                yield from (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))

    write_mp4(path, read_frames(), GRID_RATE)
    return path


def measure_seconds(data: Path) -> float:
    """Returns the CPU time of `dedupe` in this process, which leaves out the start-up."""
    start = time.process_time()
    vclcli.dedupe(data)
    return time.process_time() - start


def check_growth(grid: Path, folder: Path) -> bool:
    """Checks the cost of ten times the footage from one fixed camera, in longer videos and in more videos."""
    clips = sorted((grid / "videos").glob("*.mp4"))
    rng = np.random.default_rng(0)
    write_copy(clips[0], copy := folder / "copy.mp4", "mirrored", rng)
    sets: dict[str, list[list[Path]]] = {
        "length": [],
        "videos": [[*clips[:count], copy] for count in VIDEO_COUNTS],
    }
    for count in CLIPS_PER_RECORDING:
        recordings = [
            write_recording(clips[part::2][:count], folder / f"{count}-{part}.mp4") for part in (0, 1)
        ]
        write_copy(recordings[0], folder / f"{count}-copy.mp4", "speed", rng)
        sets["length"].append([*recordings, folder / f"{count}-copy.mp4"])

    met = []
    for name, both in sets.items():
        small, large = (
            vclcli.prepare(videos, folder / f"{name}-{size}", labels=False).data
            for size, videos in enumerate(both)
        )
        vclcli.dedupe(small)  # This loads the libraries.
        seconds = [measure_seconds(data) for data in (small, large)]
        print(f"{name}: {seconds[0]:.1f} to {seconds[1]:.1f} s of CPU")
        met.append(check_at_most(f"cost of ten times the {name}", seconds[1] / seconds[0], MAX_GROWTH))
        if name == "length":
            megabytes = [run_vcl("dedupe", data).megabytes for data in (small, large)]
            print(f"{name}: {megabytes[0]:.0f} to {megabytes[1]:.0f} MB, with the mapped files")
    return all(met)


def main() -> bool:
    """Runs the benchmark, and returns whether it met its targets."""
    parser = build_parser(__doc__)
    parser.add_argument("--only", choices=["accuracy", "growth"], help="Run only this part.")
    parser.add_argument("--seed", type=int, default=0, help="The seed of the copies and their edits.")
    options = parser.parse_args()
    data = options.data.absolute()
    with benchmark_folder() as folder:
        use_workspace(folder)
        is_accurate = options.only == "growth" or check_accuracy(data, folder, options.seed)
        is_linear = options.only == "accuracy" or check_growth(data / "grid", folder)
    return is_accurate and is_linear


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
