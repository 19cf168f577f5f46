"""The retrieval demo runs prepare, pretrain and retrieve on videos that it generates."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vclcli.media.write import write_mp4
from vclcli.support.errors import translate_os_errors
from vclcli.support.files import StrPath
from vclcli.support.reporting import log, progress_bar
from vclcli.tasks.demo.folder import demo_folder
from vclcli.tasks.demo.moving_shapes import FRAME_RATE, MOTIONS, draw_moving_shapes
from vclcli.tasks.prepare.prepare import prepare
from vclcli.tasks.pretrain.pretrain import pretrain
from vclcli.tasks.retrieve.recall import retrieve

_VIDEOS_PER_CLASS = 24
# Half as many steps would leave the score to rounding, which differs from one machine to the next.
# At this frame rate, a short video still holds different clips.
_TRAINING = {"steps": 600, "fps": 12.5}


@dataclass(frozen=True)
class DemoResult:
    """The scores of the retrieval demo, and the files that it wrote.

    Attributes:
        recall: The trained model's recall at each k, in per cent.
        untrained: The recall at each k of the same network without training, in per cent.
        chance: The recall at 1 of a random guess, in per cent.
        queries: The number of held-out videos that served as queries.
        gallery: The number of videos that were searched.
        classes: The names of the classes of motion.
        videos: The folder of generated videos.
        data: The folder of the prepared set.
        run: The folder of the training run.
        html: The page that shows queries beside their nearest neighbours.
    """

    recall: dict[int, float]
    untrained: dict[int, float]
    chance: float
    queries: int
    gallery: int
    classes: list[str]
    videos: Path
    data: Path
    run: Path
    html: Path


@translate_os_errors
def demo(out: StrPath | None = None, *, seed: int = 0, device: str = "auto") -> DemoResult:
    """Generates videos whose classes differ only in motion, then prepares, pretrains and retrieves.

    Args:
        out: A new or empty folder for all that the demo writes. By default it is made in the workspace.
        seed: The seed of the generated video and of the training.
        device: The device to run on, such as `cpu` or `cuda`. With `auto`, a GPU is used if there is one.

    Returns:
        The recall with and without training, and the paths of the files that were written.
    """
    folder = demo_folder(out, "motion", seed)
    videos = folder / "videos"
    data = folder / "data"
    run = folder / "run"
    html = folder / "neighbours.html"

    _write_videos(videos, seed)
    log.info("Step 1 of 3: prepare")
    prepare(videos, data, seed=seed)
    log.info("Step 2 of 3: pretrain, without the labels")
    pretrain("quick", data, run, settings=_TRAINING, seed=seed, device=device)
    log.info("Step 3 of 3: retrieve")
    scores = retrieve(data, run, k=(1, 5), html=html, device=device)
    assert scores.recall
    assert scores.untrained
    return DemoResult(
        recall=scores.recall,
        untrained=scores.untrained,
        chance=round(100 / len(MOTIONS), 2),
        queries=scores.queries,
        gallery=scores.gallery,
        classes=list(MOTIONS),
        videos=videos,
        data=data,
        run=run,
        html=html,
    )


def _write_videos(folder: Path, seed: int) -> None:
    """Writes the videos of each class into a subfolder, whose name becomes their label."""
    motions = list(MOTIONS) * _VIDEOS_PER_CLASS
    count = len(motions)
    log.info("Drawing %d videos that differ only in how their shapes move: %s.", count, ", ".join(MOTIONS))
    with progress_bar("Drawing") as show:
        for index, motion in enumerate(motions):
            frames = draw_moving_shapes(motion, np.random.default_rng([seed, index]))
            write_mp4(folder / motion / f"{index:03}.mp4", frames, FRAME_RATE)
            show((index + 1) / count, f"{index + 1} of {count} videos")
