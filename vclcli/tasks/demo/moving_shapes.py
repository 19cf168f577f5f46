"""The retrieval demo's videos show shapes that move in one of eight ways.

Colours, shapes and backgrounds have the same distribution in every class, so only motion reveals the class.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from vclcli.media.packets import UInt8Array
from vclcli.tasks.demo.drawing import Canvas

FRAME_RATE = 25
_FRAME_SIZE = 96
_FRAME_COUNT = 50
_SHAPE_COUNT = 28
_LIFETIME = 30  # A shape is replaced by a new one after this many frames.
_MAX_CORNERS = 7
_SUPERSAMPLING = 2
_DRAWING_SIZE = _FRAME_SIZE * _SUPERSAMPLING

# A shape's style is its red, green and blue, its number of corners, and its radius in pixels.
_STYLE_LOW = (0, 0, 0, 3, _DRAWING_SIZE // 20)
_STYLE_HIGH = (256, 256, 256, _MAX_CORNERS + 1, _DRAWING_SIZE // 8)

# Positions are complex numbers. The frame reaches from -1-1j (top left) to 1+1j (bottom right).
_Positions = NDArray[np.complex128]

# Each class is a velocity field. Training flips clips, so no class may be the mirror image of another.
MOTIONS: dict[str, Callable[[_Positions], _Positions]] = {
    "rise": lambda points: np.full_like(points, -1j),
    "fall": lambda points: np.full_like(points, 1j),
    "drift": lambda points: np.full_like(points, 1),
    "burst": lambda points: points / (np.abs(points) + 0.1),
    "gather": lambda points: -points / (np.abs(points) + 0.1),
    "stretch": lambda points: points.conj() / (np.abs(points) + 0.1),
    "squeeze": lambda points: -points.conj() / (np.abs(points) + 0.1),
    "whirl": lambda points: 1j * points / (np.abs(points) + 0.1),
}


def draw_moving_shapes(motion: str, rng: np.random.Generator) -> Iterator[UInt8Array]:
    """Draws one video of shapes that appear, move and vanish over a still background.

    Args:
        motion: The video's class, which is a key of `MOTIONS`.
        rng: The source of everything else about the video.

    Yields:
        The RGB frames (96, 96, 3) of two seconds of video at `FRAME_RATE`.
    """
    background = rng.integers(256, size=(4, 4, 3), dtype=np.uint8)
    canvas = Canvas(background, _FRAME_SIZE, _FRAME_SIZE, _SUPERSAMPLING)
    speed = rng.uniform(0.025, 0.04)
    mirrored = rng.random() < 0.5
    initial_ages = rng.integers(_LIFETIME, size=_SHAPE_COUNT)
    positions = np.zeros(_SHAPE_COUNT, np.complex128)
    styles = np.zeros((_SHAPE_COUNT, len(_STYLE_LOW)), int)

    for frame in range(_FRAME_COUNT):
        is_new = ((initial_ages + frame) % _LIFETIME == 0) | (frame == 0)
        new_count = is_new.sum()
        x, y = rng.uniform(-1.3, 1.3, (new_count, 2)).T
        positions[is_new] = x + 1j * y
        styles[is_new] = rng.integers(_STYLE_LOW, _STYLE_HIGH, (new_count, len(_STYLE_LOW)))

        pen = canvas.start_frame()
        outlines = _compute_outlines(positions, styles).tolist()
        for outline, (red, green, blue, corners, _) in zip(outlines, styles.tolist(), strict=True):
            pen.polygon(outline[: 2 * corners], fill=(red, green, blue))
        pixels = canvas.finish_frame()
        yield np.ascontiguousarray(pixels[:, ::-1]) if mirrored else pixels

        positions += speed * MOTIONS[motion](positions)


def _compute_outlines(positions: _Positions, styles: NDArray[np.int_]) -> NDArray[np.float64]:
    """Computes the corners of all N shapes at once, which is many times faster than Pillow's own way.

    Returns:
        The x and y of each corner in turn (N, 2 * _MAX_CORNERS), in pixels. A shape that has fewer corners
        goes round again.
    """
    red, _, _, corners, radius = styles.T[:, :, None]
    centres = (positions[:, None] + 1 + 1j) * _DRAWING_SIZE / 2
    # A shape stands on one side, and is then rotated. Its red value is random, so it serves as the angle.
    degrees = 90 - (np.arange(_MAX_CORNERS) - 0.5) * 360 / corners - red
    points: _Positions = centres + radius * np.exp(1j * np.radians(degrees))
    return points.view(np.float64).round(2)  # The last bit of a sine must not decide which pixel is filled.
