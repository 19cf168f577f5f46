"""The three steps, on videos that are made on the spot."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vclcli.media.write import write_mp4
from vclcli.support import workspace
from vclcli.support.errors import explained, require
from vclcli.support.files import StrPath, absolute, has_visible_files
from vclcli.support.report import log, progress
from vclcli.tasks.preparation.prepare import prepare
from vclcli.tasks.pretrain import pretrain
from vclcli.tasks.retrieval.recall import retrieve
from vclcli.tasks.scenes import MOTIONS, RATE, scene

_VIDEOS_PER_CLASS = 24
# The minutes bind only on a slow machine. The rate leaves room for different clips in these short videos.
_TRAINING = {"steps": 300, "minutes": 1.6, "fps": 12.5}


@dataclass(frozen=True)
class DemoResult:
    recall: dict[int, float]
    untrained: dict[int, float]
    chance: float  # of recall at 1
    queries: int
    gallery: int
    classes: list[str]
    videos: Path
    data: Path
    run: Path
    html: Path


def demo_folder(out: StrPath | None, name: str, seed: int) -> Path:
    require(seed >= 0, "--seed must be 0 or more.")
    folder = absolute(out) if out else workspace.new_folder(workspace.home() / "demo" / name)
    require(not has_visible_files(folder), f"{folder}: it is not empty. Choose a new --out.")
    return folder


@explained
def demo(out: StrPath | None = None, *, seed: int = 0, device: str = "auto") -> DemoResult:
    """Generate videos whose classes differ only in motion, then prepare, pretrain and retrieve."""
    folder = demo_folder(out, "motion", seed)
    videos, data, run, page = (folder / name for name in ("videos", "data", "run", "neighbours.html"))
    count = len(MOTIONS) * _VIDEOS_PER_CLASS
    log.info("Drawing %d videos that differ only in how their shapes move: %s.", count, ", ".join(MOTIONS))
    with progress("Drawing") as show:
        for number, motion in enumerate([*MOTIONS] * _VIDEOS_PER_CLASS):
            frames = scene(motion, np.random.default_rng([seed, number]))
            write_mp4(videos / motion / f"{number:03}.mp4", frames, RATE)
            show((number + 1) / count, f"{number + 1} of {count} videos")
    log.info("Step 1 of 3: prepare")
    prepare(videos, data, seed=seed)
    log.info("Step 2 of 3: pretrain, without the labels")
    pretrain("quick", data, run, settings=_TRAINING, seed=seed, device=device)
    log.info("Step 3 of 3: retrieve")
    scored = retrieve(data, run, k=(1, 5), html=page, device=device)
    assert scored.recall
    assert scored.untrained
    return DemoResult(
        recall=scored.recall,
        untrained=scored.untrained,
        chance=round(100 / len(MOTIONS), 2),
        queries=scored.queries,
        gallery=scored.gallery,
        classes=list(MOTIONS),
        videos=videos,
        data=data,
        run=run,
        html=page,
    )
