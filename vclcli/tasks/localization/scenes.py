"""Draws scenes of several objects, of which one sounds. Nothing in the picture tells which."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from vclcli.media.facts import SOUND_RATE
from vclcli.media.packets import Pixels
from vclcli.media.sound import Sound
from vclcli.media.write import Track, write_mp4

SIDE, RATE, OBJECTS = 96, 8, 3
RADIUS = 0.15  # of an object, in fractions of the frame
_FINE, _WOBBLE = 2, 0.04


class Kind(NamedTuple):
    colour: tuple[int, int, int]
    corners: int
    hertz: float
    overtones: int
    beats: float  # a second


KINDS = {
    "red triangle": Kind((225, 50, 45), 3, 220, 8, 0),
    "green square": Kind((60, 190, 70), 4, 330, 1, 6),
    "blue ball": Kind((50, 90, 235), 30, 520, 4, 3),
    "yellow pentagon": Kind((240, 215, 50), 5, 880, 2, 0),
    "purple hexagon": Kind((170, 70, 210), 6, 1400, 1, 10),
    "white square": Kind((245, 245, 245), 4, 2300, 2, 4),
}


class Scene:
    def __init__(self, rng: np.random.Generator) -> None:
        self.kinds: list[str] = rng.permutation(list(KINDS))[:OBJECTS].tolist()
        while True:
            self._homes = rng.uniform(RADIUS + _WOBBLE, 1 - RADIUS - _WOBBLE, (OBJECTS, 2))
            gaps = np.linalg.norm(self._homes[:, None] - self._homes, axis=2) + np.eye(OBJECTS)
            if gaps.min() > 2 * (RADIUS + _WOBBLE):
                break
        self._phases, self._turns = rng.uniform(0, 7, (OBJECTS, 2)), rng.uniform(0, 360, OBJECTS)
        self._tints = rng.integers(-20, 20, (OBJECTS, 3))
        coarse = rng.integers(30, 130, (4, 4, 1)) + rng.integers(-25, 25, (4, 4, 3))
        self._background = Image.fromarray(coarse.astype(np.uint8))

    def centres(self, time: float) -> np.ndarray:
        """x and y of each object (OBJECTS, 2), in fractions."""
        return np.asarray(self._homes + _WOBBLE * np.sin(2 * time + self._phases))

    def frames(self, seconds: float, side: int = SIDE) -> Iterator[Pixels]:
        fine = side * _FINE
        background = self._background.resize((fine, fine), Image.Resampling.BICUBIC)
        for time in np.arange(round(seconds * RATE)) / RATE:
            picture = background.copy()
            for name, centre, turn, tint in zip(
                self.kinds, self.centres(time), self._turns, self._tints, strict=True
            ):
                kind, circle = KINDS[name], (*(centre * fine).tolist(), RADIUS * fine)
                colour = tuple((kind.colour + tint).clip(0, 255).tolist())
                ImageDraw.Draw(picture).regular_polygon(circle, kind.corners, turn + 20 * time, fill=colour)
            yield np.asarray(picture.reduce(_FINE))

    def write(self, path: Path, sounds: Sequence[Sound], side: int = SIDE) -> None:
        seconds = sum(map(len, sounds)) / SOUND_RATE
        write_mp4(path, self.frames(seconds, side), RATE, Track(sounds, SOUND_RATE, 1))


def voice(name: str | None, seconds: float, rng: np.random.Generator) -> Sound:
    """The sound of this kind of object, a little different each time; or silence."""
    times = np.arange(round(seconds * SOUND_RATE)) / SOUND_RATE
    if name is None:
        return np.zeros((len(times), 1), np.int16)
    kind = KINDS[name]
    phase = 2 * np.pi * kind.hertz * rng.uniform(0.9, 1.1) * times
    wave = np.sum([np.sin(each * phase) / each for each in range(1, kind.overtones + 1)], axis=0)
    pulse = 0.55 + 0.45 * np.cos(2 * np.pi * kind.beats * (times + rng.random()))
    wave = rng.uniform(0.05, 0.3) * wave * pulse + rng.normal(0, rng.uniform(0.001, 0.01), len(times))
    samples: Sound = (wave[:, None] * 2**15).astype(np.int16)
    return samples
