"""`vcl dedupe` on ucf10, and on some of its training videos beside altered copies. Needs ffmpeg."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from measure import arguments, judge, scratch

import vclcli

CROSSING = [
    {"v_Basketball_g03_c01", "v_Basketball_g23_c01"},
    {"v_WalkingWithDog_g04_c05", "v_WalkingWithDog_g16_c03"},
]
ALTERATIONS = {
    "re-encoded": "-c:v mpeg4 -q:v 12",
    "resized": "-vf scale=96:64",
    "trimmed": "-ss 0.52 -t 2",
    "brighter-at-15-fps": "-vf eq=brightness=0.08,fps=15",
    "all-at-once": "-ss 0.3 -t 3 -vf scale=320:180,fps=30 -crf 32",
}
COPIES = 20


def plant(sources: list[Path], folder: Path) -> dict[str, list[set[str]]]:
    """Returns the pairs of names, by alteration."""
    folder.mkdir()
    planted: dict[str, list[set[str]]] = {name: [] for name in ALTERATIONS}
    for source, name in zip(sources, [*ALTERATIONS] * COPIES, strict=True):
        copy = folder / f"{source.stem}~{name}.mp4"
        subprocess.run(["ffmpeg", "-v", "error", "-i", source, *ALTERATIONS[name].split(), copy], check=True)
        planted[name].append({source.stem, copy.stem})
    return planted


def planted_copies(ucf: Path, folder: Path) -> None:
    training = sorted(path for path in (ucf / "videos").rglob("*.mp4") if path.stem[-7:-4] > "g07")
    order = np.random.default_rng(0).permutation(len(training))
    sources = [training[number] for number in order[: COPIES * len(ALTERATIONS)]]
    planted = plant(sources, folder / "copies")
    mixed = vclcli.prepare([*sources, folder / "copies"], folder / "mixed", labels=False).data
    found = [{Path(pair.path).stem, Path(pair.other).stem} for pair in vclcli.dedupe(mixed)]
    for name, wanted in planted.items():
        print(f"{name}: {sum(pair in found for pair in wanted)} of {len(wanted)} planted copies found")


def main() -> bool:
    ucf = arguments(__doc__).parse_args().data / "ucf10"
    with scratch() as folder:
        data = vclcli.prepare(ucf / "videos", folder / "data", splits=ucf / "splits").data
        began = time.perf_counter()
        pairs = vclcli.dedupe(data)
        print(f"{len(pairs)} pairs in {time.perf_counter() - began:.0f} s")
        crossing = [{Path(pair.path).stem, Path(pair.other).stem} for pair in pairs if pair.crosses_split]
        for pair in pairs:
            names = f"{Path(pair.path).stem} {Path(pair.other).stem}"
            print(f"  {pair.score:.2f} {names} {pair.seconds:.1f} s{' crosses' * pair.crosses_split}")

        planted_copies(ucf, folder)
    # A UCF101 group is one scene, cut into clips: its pairs are mostly repeats of a movement.
    in_group = sum(Path(pair.path).stem[:-4] == Path(pair.other).stem[:-4] for pair in pairs)
    print(f"pairs within a group, counted as false alarms: {in_group}")
    print(f"other pairs across the split: {sum(pair not in CROSSING for pair in crossing)}")
    return judge("known pairs across the split", sum(pair in crossing for pair in CROSSING), least=2)


if __name__ == "__main__":
    sys.exit(not main())
