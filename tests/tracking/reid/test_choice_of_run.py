"""Which run `track --learn` carries on, and which it refuses to start."""

from pathlib import Path

import pytest

import vclcli
from tests.kit import videos
from tests.kit.tracks import write_rows


@pytest.fixture
def learn():
    video = videos.write_video(Path("a.mp4"), videos.make_numbered_frames(6, 128, 64))
    rows = [(frame, -1, left, 10, 16, 30, 0.95) for frame in range(1, 7) for left in (10, 80)]
    detections = write_rows("a.txt", rows)

    def run(steps, backbone="small_2d", **options):
        settings = {"batch_size": 2, "backbone": backbone}
        options |= {"learn": True, "camera": False, "device": "cpu"}
        return vclcli.track(detections, video=video, steps=steps, settings=settings, **options).run

    return run


def test_a_run_that_is_not_the_newest_resumes_by_name(learn):
    older, newer = learn(1), learn(1)
    assert learn(2, resume=True, checkpoint=older / "checkpoint.pt") == older
    assert (vclcli.info(older).steps, vclcli.info(newer).steps) == (2, 1)
    with pytest.raises(vclcli.UsageError, match="no run to resume"):
        learn(2, resume=True, checkpoint="mistyped")
    assert not Path("mistyped").exists()


def test_a_backbone_that_would_stay_frozen_at_random_weights_is_refused(learn):
    with pytest.raises(vclcli.UsageError, match="--weights"):
        learn(1, backbone="image_motion")
    assert not Path("vcl-work/runs").exists()
