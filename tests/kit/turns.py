"""A video with a red half and a blue half, which take turns to be heard."""

import numpy as np

from tests.kit import videos
from tests.kit.sounds import PITCHES, AudioStream, silence, tone


def red_beside_blue(count):
    halves = (videos.make_tinted_frames("red", 50, count), videos.make_tinted_frames("blue", 51, count))
    return map(np.hstack, zip(*halves, strict=True))


def write_turns(path):
    """Red is heard for 2 s, then nothing, then blue."""
    wave = np.concatenate([tone(PITCHES["red"], 2), silence(2), tone(PITCHES["blue"], 2)])
    return videos.write_video(path, red_beside_blue(150), sound=AudioStream(wave))
