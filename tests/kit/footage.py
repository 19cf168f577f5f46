"""Small sets of real encoded videos, each of one kind of footage."""

import numpy as np

import vclcli
from tests.kit import videos
from tests.kit.sounds import SAMPLE_RATE, AudioStream, tone


def prepare_footage(root, clips, sounds=None, rate=25, **options):
    """Encodes and prepares clips, all for training."""
    for number, frames in enumerate(clips):
        sound = AudioStream(sounds[number]) if sounds else None
        videos.write_video(root / f"videos/{number:02}.mp4", frames, sound=sound, rate=rate)
    return vclcli.prepare(root / "videos", root / "data", **options).data


def make_mouth(seed, count=50):
    """Returns frames of a mouth that opens and shuts at random, and a tone that sounds while it is open."""
    is_open = np.random.default_rng(seed).integers(2, size=count // 5).repeat(5)
    frames = np.repeat(next(videos.make_blob_frames(0))[None], count, axis=0)
    frames[is_open == 1, 20:32, 20:44] = 0
    loudness = 0.02 + is_open.repeat(SAMPLE_RATE // 25)
    return frames, loudness * tone(400, count / 25) + np.random.default_rng(seed).normal(
        0, 1e-3, len(loudness)
    )


def make_speck_frames(seed, count=50, pixels_per_frame=0.1):
    """A speck creeps over a still background."""
    background = next(videos.make_blob_frames(seed, width=128, height=96))
    for number in range(count):
        picture = background // 2
        left = 34 + round(pixels_per_frame * number)
        picture[38:46, left : left + 8] = 255
        yield picture
