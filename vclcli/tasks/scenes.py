"""Draws the demo's videos. Colours, shapes and backgrounds are drawn alike for all classes."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from vclcli.media.packets import Pixels

SIDE, FRAMES, RATE = 96, 50, 25
_SHAPES, _LIFE, _FINE = 28, 30, 2

# Points are complex numbers, with the picture from -1-1j (top left) to 1+1j.
_Points = NDArray[np.complex128]
# From points to their velocities. Training mirrors clips, so no class is the mirror image of another.
MOTIONS: dict[str, Callable[[_Points], _Points]] = {
    "rise": lambda points: np.full_like(points, -1j),
    "fall": lambda points: np.full_like(points, 1j),
    "drift": lambda points: np.full_like(points, 1),
    "burst": lambda points: points / (np.abs(points) + 0.1),
    "gather": lambda points: -points / (np.abs(points) + 0.1),
    "stretch": lambda points: points.conj() / (np.abs(points) + 0.1),
    "squeeze": lambda points: -points.conj() / (np.abs(points) + 0.1),
    "whirl": lambda points: 1j * points / (np.abs(points) + 0.1),
}


def scene(motion: str, rng: np.random.Generator) -> Iterator[Pixels]:
    """RGB frames (SIDE, SIDE, 3) of shapes that come, move and go over a still background."""
    side = SIDE * _FINE
    background = Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8))
    background = background.resize((side, side), Image.Resampling.BICUBIC)
    speed, mirrored = rng.uniform(0.025, 0.04), rng.random() < 0.5
    points = np.zeros(_SHAPES, np.complex128)
    looks = np.zeros((_SHAPES, 5), int)  # red, green, blue, corners, radius
    ages = rng.integers(_LIFE, size=_SHAPES)
    for frame in range(FRAMES):
        new = ((ages + frame) % _LIFE == 0) | (frame == 0)
        points[new] = rng.uniform(-1.3, 1.3, (new.sum(), 2)) @ [1, 1j]
        looks[new] = rng.integers([0, 0, 0, 3, side // 20], [256, 256, 256, 8, side // 8], (new.sum(), 5))
        picture = background.copy()
        pen = ImageDraw.Draw(picture)
        for point, (*colour, corners, radius) in zip(
            (points + 1 + 1j) * side / 2, looks.tolist(), strict=True
        ):
            pen.regular_polygon((point.real, point.imag, radius), corners, colour[0], fill=tuple(colour))
        points += speed * MOTIONS[motion](points)
        pixels = np.asarray(picture.reduce(_FINE))
        yield np.ascontiguousarray(pixels[:, ::-1]) if mirrored else pixels
