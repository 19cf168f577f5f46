"""Tracks generated walkers by motion alone, and then by what it has learned of their looks."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vclcli.support.errors import explained
from vclcli.support.files import StrPath
from vclcli.support.report import hushed, log
from vclcli.tasks.demo import demo_folder
from vclcli.tasks.tracking.scoring.scores import TrackScores
from vclcli.tasks.tracking.track import track
from vclcli.tasks.tracking.walkers import write_walkers

_STEPS = 200


@dataclass(frozen=True)
class TrackDemoResult:
    scores: dict[str, TrackScores]  # by tracker
    sequence: Path
    run: Path
    film: Path


@explained
def demo_track(out: StrPath | None = None, *, seed: int = 0, device: str = "auto") -> TrackDemoResult:
    """Generate a video with faulty detections, and track it three ways."""
    folder = demo_folder(out, "track", seed)
    sequence, film = folder / "walkers", folder / "tracks.mp4"
    log.info("Drawing walkers who hide each other, and turn while hidden.")
    write_walkers(sequence, np.random.default_rng(seed))
    with hushed():
        results = {
            "sort": track(sequence, folder / "sort.txt", truth=sequence, preset="sort"),
            "motion": track(sequence, folder / "motion.txt", truth=sequence),
        }
    log.info("Learning their looks from those tracks, without the truth.")
    results["appearance"] = learned = track(
        sequence,
        folder / "appearance.txt",
        truth=sequence,
        learn=True,
        steps=_STEPS,
        seed=seed,
        film=film,
        device=device,
    )
    assert learned.run
    run = Path(shutil.move(learned.run, folder / "run"))
    return TrackDemoResult(
        {name: each.classes["all"] for name, each in results.items() if each.classes}, sequence, run, film
    )
