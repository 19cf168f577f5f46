"""Recordings from a fixed camera, in which a figure walks about, lies after a fall, or is absent."""

import numpy as np

from tests.kit import videos

RATE = 5


def write_recording(path, events, seconds=40, seed=0):
    """`events` holds (start, end, kind), where the kind is "fall" or "walk". The room is otherwise empty."""
    rng = np.random.default_rng([seed, *map(ord, path.name)])
    room = np.kron(rng.integers(60, 120, (6, 8, 3), np.uint8), np.ones((8, 8, 1), np.uint8))
    frames = np.repeat(room[None], RATE * seconds, axis=0)
    for start, end, kind in events:
        left, top = rng.integers(8, 20, 2)
        for step, frame in enumerate(frames[RATE * start : RATE * end]):
            if kind == "fall":
                frame[top : top + 9, left : left + 34] = 230
            else:
                x = abs((left + 5 * step) % 100 - 50)
                frame[top : top + 12, x : x + 12] = 230
    return videos.write_video(path, frames, rate=RATE)
