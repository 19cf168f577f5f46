"""What each ingredient of `quick` is worth: one change at a time, on the validation cut of ucf10."""

import sys
from pathlib import Path

import numpy as np
from measure import arguments, scratch, side_by_side, vcl
from quality import group_of, prepared

import vclcli

STEPS = 800
_PLAIN = {"backbone": "small", "frames": 8, "projection": "mlp", "temperature": 0.2}
LADDER = {
    "a 3D net on RGB": _PLAIN,
    "on differences of frames": _PLAIN | {"view": "difference"},
    "the shallow net on local motion": _PLAIN | {"backbone": "motion", "frames": 9},
    "a linear head, and temperature 0.4": {"backbone": "motion"},
    "with the appearance stream": {},
    "a second look": {"second_look": True},
    "3,000 steps": {"second_look": True, "steps": 3000},
}


def scores(run: Path, data: Path) -> str:
    """R@1 of the held-out groups, and of every video among those of other groups, which is steadier."""
    found = vclcli.embed(data, run)
    labels, sides = np.array(found.labels), np.array(found.splits)
    takes = np.array(
        [f"{label}{group_of(Path(path).name)}" for label, path in zip(labels, found.paths, strict=True)]
    )
    cosines, used = found.vectors @ found.vectors.T, sides != "unused"

    def recall(queries: np.ndarray, allowed: np.ndarray) -> float:
        return 100 * float((labels[np.where(allowed, cosines, -1).argmax(axis=1)] == labels)[queries].mean())

    held_out, every = (
        recall(sides == "test", sides == "train"),
        recall(used, used & (takes[:, None] != takes)),
    )
    return f"held out {held_out:.1f}, all {every:.1f}"


def main() -> bool:
    parser = arguments(__doc__)
    parser.add_argument("--work", type=Path, help="keep the data and the runs here")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, each on its own cores (Linux)")
    options = parser.parse_args()
    with scratch() as temporary, side_by_side(options.jobs) as pool:
        folder = options.work or temporary
        data = prepared(options.data / "ucf10", folder, validation=True)

        def trained(name: str) -> Path:
            changes = (
                f"--set={key}={value}"
                for key, value in ({"steps": STEPS, "second_look": False} | LADDER[name]).items()
            )
            vcl("pretrain", "quick", *changes, "--data", data, "--out", folder / name, "--resume")
            return folder / name

        for run in pool.map(trained, LADDER):
            print(f"{run.name}: {scores(run, data)}; {vclcli.info(run).seconds:.0f} s", flush=True)
    return True


if __name__ == "__main__":
    sys.exit(not main())
