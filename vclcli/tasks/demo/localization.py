"""The localization demo learns from generated scenes which object makes which sound."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vclcli.support.errors import translate_os_errors
from vclcli.support.files import StrPath
from vclcli.support.reporting import log, progress_bar, quiet
from vclcli.tasks.demo.folder import demo_folder
from vclcli.tasks.demo.sounding_objects import (
    FRAME_SIZE,
    OBJECT_COUNT,
    OBJECT_RADIUS,
    Scene,
    silence,
    synthesize_sound,
)
from vclcli.tasks.localize.localize import localize
from vclcli.tasks.prepare.prepare import prepare
from vclcli.tasks.pretrain.pretrain import pretrain

_TRAINING_SCENES = 240
_TEST_SCENES = 50
_SOUNDS_PER_TEST_SCENE = 2  # A test scene is written with the sound of its first object, and of its second.
_SCENE_SECONDS = 1.0
_TURN_SECONDS = 2  # Each object sounds for this long in the overlay video.
_TRAINING = {"steps": 250, "sound_seconds": _SCENE_SECONDS}


@dataclass(frozen=True)
class LocalizeDemoResult:
    """The scores of the localization demo, in per cent of the held-out scenes, and the files that it wrote.

    Attributes:
        on_source: How often the heatmap's peak is on the object that sounds.
        follows_swap: How often the peak is on that object, and also moves to another object when that one
            sounds in its place.
        deaf: How often the peak stays on an object while the other one sounds. This is the control for
            `on_source`, and is near zero if the model listens.
        chance: How often a random choice among the objects would be right.
        scenes: The number of held-out scenes.
        videos: The folder of generated training videos.
        data: The folder of the prepared set.
        run: The folder of the training run.
        overlay: A video in which the objects sound in turn, with the heatmap drawn over it.
    """

    on_source: float
    follows_swap: float
    deaf: float
    chance: float
    scenes: int
    videos: Path
    data: Path
    run: Path
    overlay: Path


@translate_os_errors
def demo_localize(out: StrPath | None = None, *, seed: int = 0, device: str = "auto") -> LocalizeDemoResult:
    """Generates scenes in which one object of three sounds, then prepares, pretrains and localizes.

    Args:
        out: A new or empty folder for all that the demo writes. By default it is made in the workspace.
        seed: The seed of the generated video and of the training.
        device: The device to run on, such as `cpu` or `cuda`. With `auto`, a GPU is used if there is one.

    Returns:
        How often the model finds the source of the sound, and the paths of the files that were written.
    """
    folder = demo_folder(out, "localize", seed)
    videos = folder / "videos"
    data = folder / "data"
    run = folder / "run"
    rng = np.random.default_rng(seed)

    test_videos = _write_scenes(videos, folder / "held-out", rng)
    log.info("Step 1 of 3: prepare")
    prepare(videos, data)
    log.info("Step 2 of 3: pretrain, on the pictures and the sound alone")
    pretrain("lvs", data, run, settings=_TRAINING, seed=seed, device=device)
    log.info("Step 3 of 3: localize")
    hits = _find_peak_hits(test_videos, run, device)
    overlay = _write_overlay(folder, run, device, rng)

    on_sounding_object = np.stack([hits[:, 0, 0], hits[:, 1, 1]], axis=1)
    on_silent_object = np.stack([hits[:, 0, 1], hits[:, 1, 0]], axis=1)
    return LocalizeDemoResult(
        on_source=_percentage(on_sounding_object),
        follows_swap=_percentage(np.asarray(on_sounding_object.all(axis=1))),
        deaf=_percentage(on_silent_object),
        chance=round(100 / OBJECT_COUNT, 2),
        scenes=_TEST_SCENES,
        videos=videos,
        data=data,
        run=run,
        overlay=overlay,
    )


def _write_scenes(training_folder: Path, test_folder: Path, rng: np.random.Generator) -> dict[Path, Scene]:
    """Writes the training and test videos, and returns the scene that each test video shows."""
    log.info("Drawing scenes of %d objects, of which one sounds.", OBJECT_COUNT)
    video_count = _TRAINING_SCENES + _SOUNDS_PER_TEST_SCENE * _TEST_SCENES
    test_videos = {}
    with progress_bar("Drawing") as show:
        for index in range(_TRAINING_SCENES):
            scene = Scene(rng)
            sound = synthesize_sound(rng.choice(scene.kinds), _SCENE_SECONDS, rng)
            scene.write(training_folder / f"{index:03}.mp4", [sound])
            show(index / video_count, f"{index} scenes")
        for index in range(_TEST_SCENES):
            scene = Scene(rng)
            for source in range(_SOUNDS_PER_TEST_SCENE):
                path = test_folder / f"{index:02}-{source}.mp4"
                scene.write(path, [synthesize_sound(scene.kinds[source], _SCENE_SECONDS, rng)])
                test_videos[path] = scene
    return test_videos


def _find_peak_hits(test_videos: dict[Path, Scene], run: Path, device: str) -> NDArray[np.bool_]:
    """Returns whether the heatmap's peak lies on an object, indexed by scene, sounding object and object."""
    rows = localize(list(test_videos), run, rate=1, device=device)
    peaks = {Path(row.path): np.array([row.x, row.y], float) for row in rows}
    distances = [
        np.linalg.norm(scene.centres(0) - peaks[path], axis=1) for path, scene in test_videos.items()
    ]
    hits = np.array(distances) <= OBJECT_RADIUS
    return hits.reshape(_TEST_SCENES, _SOUNDS_PER_TEST_SCENE, OBJECT_COUNT)


def _write_overlay(folder: Path, run: Path, device: str, rng: np.random.Generator) -> Path:
    """Localize a new scene whose objects sound in turn, and return the path of the overlay video."""
    scene = Scene(rng)
    sounds = [synthesize_sound(kind, _TURN_SECONDS, rng) for kind in scene.kinds]
    video = folder / "turns.mp4"
    scene.write(video, [*sounds, silence(_TURN_SECONDS)], frame_size=4 * FRAME_SIZE)
    with quiet():
        localize(video, run, folder, rate=4, device=device)
    return folder / "turns-localized.mp4"


def _percentage(outcomes: NDArray[np.bool_]) -> float:
    return round(100 * float(outcomes.mean()), 2)
