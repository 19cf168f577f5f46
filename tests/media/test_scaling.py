"""Large frames, which are averaged down before they are scaled."""

from fractions import Fraction

import numpy as np
import pytest

from tests.kit import videos
from vclcli.media.normalize import FrameNormalizer


def normalize(frame, short_side):
    return FrameNormalizer(frame, Fraction(1), short_side, list)(frame).to_ndarray().astype(int)


@pytest.mark.parametrize(
    ("pix_fmt", "tags"),
    [
        ("yuv444p", {"colorspace": 1}),
        ("yuv444p", {"colorspace": 1, "color_range": 2}),
        ("yuvj444p", {"colorspace": 5, "color_range": 2}),
        ("yuv444p", {"colorspace": 7}),
        ("yuv444p", {"colorspace": 8}),
        ("yuv444p10le", {"colorspace": 9, "color_trc": 18, "color_primaries": 9}),
        ("yuv444p10le", {"colorspace": 9, "color_trc": 16, "color_primaries": 9, "color_range": 2}),
    ],
)
def test_a_large_frame_gets_the_colours_of_a_small_one(pix_fmt, tags):
    def make(side):
        scale = 4 if "10" in pix_fmt else 1
        planes = [np.full((side, side), scale * code) for code in (70, 110, 150)]
        return videos.make_frame(planes, pix_fmt, **tags)

    np.testing.assert_allclose(normalize(make(256), 32), normalize(make(64), 32), atol=2)


@pytest.mark.parametrize("period", [2, 3, 4, 5, 8])
@pytest.mark.parametrize("axis", [0, 1])
def test_stripes_that_are_too_fine_to_store_lose_most_of_their_contrast(period, axis):
    luma = 128 + 100 * np.cos(2 * np.pi * np.indices((270, 270))[axis] / period)
    chroma = np.full((135, 135), 128)
    stored = normalize(videos.make_frame([luma.round(), chroma, chroma], "yuv420p"), 32)
    assert np.abs(stored[2:30, 2:30] - 128).max() <= 20
