import numpy as np
import pytest

import vclcli
from tests.kit.tracks import write_rows


def track_walker(frames, settings=None):
    """The left edge of a walker in each frame of its first track. Two posts stand in all frames."""
    rows = [(frame + 1, -1, 100 + 2 * frame, 100, 30, 80, 0.99) for frame in frames]
    rows += [
        (frame + 1, -1, *corner, 30, 80, 0.99) for frame in range(120) for corner in ((0, 0), (600, 300))
    ]
    found = []
    vclcli.track(write_rows("det.txt", rows), offline=True, settings=settings, each=found.append)
    walker = [row for row in found if 50 < row.box[1] < 150]
    return {row.frame - found[0].frame: row.box[0] for row in walker if row.id == walker[0].id}


def test_a_long_gap_is_filled_and_the_track_goes_on_past_its_ends():
    lefts = track_walker([*range(10, 30), *range(95, 115)])
    assert list(lefts) == list(range(8, 117))
    assert list(lefts.values()) == pytest.approx(100 + 2 * np.arange(8, 117), abs=2)


def test_the_keys_limit_the_gap_and_the_ends():
    lefts = track_walker([*range(10, 30), *range(95, 115)], {"join_gap": 60, "extend": 0})
    assert list(lefts) == list(range(10, 30))
