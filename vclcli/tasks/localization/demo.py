"""Learns from generated scenes which object makes which sound, and shows it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vclcli.support.errors import explained
from vclcli.support.files import StrPath
from vclcli.support.report import hushed, log, progress
from vclcli.tasks.demo import demo_folder
from vclcli.tasks.localization.localize import localize
from vclcli.tasks.localization.scenes import OBJECTS, RADIUS, SIDE, Scene, voice
from vclcli.tasks.preparation.prepare import prepare
from vclcli.tasks.pretrain import pretrain

_TRAINING_SCENES, _TEST_SCENES, _SECONDS = 240, 50, 1.0
_TRAINING = {"steps": 250, "minutes": 2, "sound_seconds": _SECONDS}  # the minutes bind only on a slow machine


@dataclass(frozen=True)
class LocalizeDemoResult:
    """Figures are the per cent of held-out scenes."""

    on_source: float  # the peak is on the object that sounds
    follows_swap: float  # and moves to another when that one sounds in its place
    deaf: float  # `on_source`, had each scene been heard with the other object's sound
    chance: float  # of picking one of the objects
    scenes: int
    videos: Path
    data: Path
    run: Path
    overlay: Path


@explained
def demo_localize(out: StrPath | None = None, *, seed: int = 0, device: str = "auto") -> LocalizeDemoResult:
    """Generate scenes in which one object of three sounds, then prepare, pretrain and localize."""
    folder = demo_folder(out, "localize", seed)
    videos, data, run = (folder / name for name in ("videos", "data", "run"))
    log.info("Drawing scenes of %d objects, of which one sounds.", OBJECTS)
    rng, tests = np.random.default_rng(seed), {}
    with progress("Drawing") as show:
        for number in range(_TRAINING_SCENES):
            scene = Scene(rng)
            scene.write(videos / f"{number:03}.mp4", [voice(rng.choice(scene.kinds), _SECONDS, rng)])
            show(number / (_TRAINING_SCENES + 2 * _TEST_SCENES), f"{number} scenes")
        for number in range(_TEST_SCENES):
            scene = Scene(rng)
            for sounding, kind in enumerate(scene.kinds[:2]):
                scene.write(
                    path := folder / "held-out" / f"{number:02}-{sounding}.mp4", [voice(kind, _SECONDS, rng)]
                )
                tests[path] = scene
    log.info("Step 1 of 3: prepare")
    prepare(videos, data)
    log.info("Step 2 of 3: pretrain, on the pictures and the sound alone")
    pretrain("lvs", data, run, settings=_TRAINING, seed=seed, device=device)
    log.info("Step 3 of 3: localize")
    peaks = {Path(row.path): (row.x, row.y) for row in localize(list(tests), run, rate=1, device=device)}
    distances = [
        np.linalg.norm(scene.centres(0) - np.array(peaks[path], float), axis=1)
        for path, scene in tests.items()
    ]
    on = (np.array(distances) <= RADIUS).reshape(_TEST_SCENES, 2, OBJECTS)  # by scene, sound and object

    scene = Scene(rng)
    scene.write(folder / "turns.mp4", [voice(kind, 2, rng) for kind in (*scene.kinds, None)], 4 * SIDE)
    with hushed():
        localize(folder / "turns.mp4", run, folder, rate=4, device=device)
    return LocalizeDemoResult(
        on_source=round(100 * float(on[:, [0, 1], [0, 1]].mean()), 2),
        follows_swap=round(100 * float(on[:, [0, 1], [0, 1]].all(axis=1).mean()), 2),
        deaf=round(100 * float(on[:, [1, 0], [0, 1]].mean()), 2),
        chance=round(100 / OBJECTS, 2),
        scenes=_TEST_SCENES,
        videos=videos,
        data=data,
        run=run,
        overlay=folder / "turns-localized.mp4",
    )
