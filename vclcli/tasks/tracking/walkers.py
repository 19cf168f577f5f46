"""Draws the demo's sequence: walkers who pass behind pillars, with detections that jitter and fail."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from vclcli.media.packets import Pixels
from vclcli.media.write import write_mp4
from vclcli.support.files import write_text
from vclcli.tasks.tracking.association.spaces import Reals, shared_area

_WIDTH, _HEIGHT, _FRAMES, _RATE, _WALKERS = 640, 360, 400, 25, 8
_PILLARS = np.array([[190.0, 0, 235, _HEIGHT], [405, 0, 450, _HEIGHT]])
_CLOTHES = ("crimson", "gold", "royalblue", "seagreen", "white", "darkorange", "purple", "black")


def write_walkers(folder: Path, rng: np.random.Generator) -> None:
    """As a MOTChallenge folder."""
    places, pace = rng.uniform(30, _WIDTH - 30, _WALKERS), rng.uniform(1.5, 3.5, _WALKERS)
    ways, feet = rng.choice([-1, 1], _WALKERS), np.sort(rng.uniform(200, 260, _WALKERS))
    speeds, paths, truth, found = ways * pace, [], [], []
    for frame in range(1, _FRAMES + 1):
        ways = np.where(
            places < 50,
            1,
            np.where(places > _WIDTH - 50, -1, ways * rng.choice([1, -1], _WALKERS, p=[0.99, 0.01])),
        )
        speeds = 0.85 * speeds + 0.15 * ways * pace
        places = places + speeds
        paths.append(boxes := np.column_stack([places - 17, feet - 90, places + 17, feet]))
        for number, box in enumerate(boxes):
            truth.append(f"{frame},{number + 1},{box[0]:.1f},{box[1]:.1f},34,90,1,-1,-1,-1\n")
            hidden = shared_area(box[None], np.vstack([boxes[number + 1 :], _PILLARS])).max() / (34 * 90)
            if hidden < 0.4 and rng.random() > 0.05:
                cells = ",".join(f"{each:.1f}" for each in rng.normal([*box[:2], 34, 90], 1.2))
                found.append(f"{frame},-1,{cells},{0.99 - hidden * rng.random():.2f},-1,-1,-1\n")
    write_text(folder / "gt/gt.txt", "".join(truth))
    write_text(folder / "det/det.txt", "".join(found))
    write_mp4(folder / "video.mp4", _frames(paths, rng), _RATE)


def _frames(paths: list[Reals], rng: np.random.Generator) -> Iterator[Pixels]:
    paving = rng.integers(120, 160, (_HEIGHT // 20, _WIDTH // 20), np.uint8).repeat(20, 0).repeat(20, 1)
    trousers = rng.permutation(_CLOTHES)
    for boxes in paths:
        picture = Image.fromarray(paving).convert("RGB")
        pen = ImageDraw.Draw(picture)
        for (left, top, right, bottom), shirt, legs in zip(boxes.tolist(), _CLOTHES, trousers, strict=True):
            pen.rectangle((left + 6, top + 50, right - 6, bottom), str(legs))
            pen.rounded_rectangle((left, top + 18, right, top + 55), 6, shirt)
            pen.ellipse((left + 8, top, right - 8, top + 18), "tan")
        for pillar in _PILLARS.tolist():
            pen.rectangle(pillar, (70, 74, 82))
        yield np.asarray(picture)
