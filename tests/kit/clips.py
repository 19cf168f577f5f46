"""Plays a clip that vcl wrote, with PyAV alone."""

from typing import NamedTuple

import av
import numpy as np

from tests.kit import videos


class Played(NamedTuple):
    pictures: np.ndarray  # RGB (T, H, W, 3)
    times: list[float]
    seconds: float
    sound: np.ndarray | None  # The left channel at 48 kHz.

    @property
    def numbers(self):
        return videos.read_frame_numbers(self.pictures)

    def find_audible_range(self):
        loud = np.flatnonzero(abs(self.sound) > 0.1)
        return loud[0] / 48_000, loud[-1] / 48_000


def play(path):
    with av.open(path) as container:
        stream = container.streams.video[0]
        frames = list(container.decode(stream))
        seconds = float(stream.duration * stream.time_base)
    with av.open(path) as container:
        blocks = (
            [each.to_ndarray()[0] for each in container.decode(audio=0)] if container.streams.audio else []
        )
    pictures = np.stack([frame.to_ndarray(format="rgb24") for frame in frames])
    return Played(
        pictures, [each.time for each in frames], seconds, np.concatenate(blocks) if blocks else None
    )
