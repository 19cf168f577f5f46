"""`track --at` works on one stretch, whose frames keep their numbers."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import vclcli
from tests.kit import detectors, videos
from tests.kit.clips import play
from tests.kit.tracks import make_crossing_boxes, make_kitti_drive, read_result_rows, write_rows
from vclcli.tracking.box_table import make_2d_table
from vclcli.tracking.presets import resolve_tracker_config
from vclcli.tracking.reid.cost_weights import _simulate_occlusions
from vclcli.tracking.sequence import DetectionSequence


def list_frames(path):
    return np.unique(read_result_rows(path)[:, 0]).astype(int).tolist()


def test_only_the_stretch_is_tracked_and_scored(vcl):
    write_rows("a.txt", make_crossing_boxes(hidden=range(3, 9)))
    command = (
        "track",
        "a.txt",
        "--truth",
        write_rows("gt.txt", make_crossing_boxes()),
        "--offline",
        "--json",
    )
    found = vcl(*command, "--at", "1.05-2.5", "--frame-rate", 10, "--film", "a.mp4").json
    assert (found["frames"], found["tracks"], found["mota"]) == (15, 2, 100)
    assert list_frames(found["out"]) == list(range(11, 26))
    assert len(play("a.mp4").pictures) == 15
    vcl(*command, "--at", "1-2").assert_fails(2, "a.txt", "Add --video, or --frame-rate")
    vcl(*command, "--at", "2-1").assert_fails(2, "must end after it starts")


def test_the_clock_of_the_video_decides_the_frames_and_only_those_are_drawn(vcl):
    times = [*np.arange(10) / 5, *2 + np.arange(30) / 25]
    videos.write_timed_video(Path("a.mkv"), times)
    write_rows("a.txt", [(frame, -1, 2, 30, 10, 15, 0.95) for frame in range(1, 41)])
    found = vclcli.track("a.txt", video="a.mkv", at=(1.6, 2.4), offline=True, film="film.mp4")
    assert list_frames(found.out) == list(range(9, 21))
    numbers = play("film.mp4").pictures[:, 24:, 32:].mean(axis=(1, 2, 3)) / 4
    assert numbers == pytest.approx(np.arange(8, 20), abs=0.6)
    vcl("track", "a.txt", "--video", "a.mkv", "--at", "9-10").assert_fails(1, "a.mkv: it lasts 3.2 s")
    videos.write_video(Path("short.mp4"))
    vcl("track", "a.txt", "--video", "short.mp4", "--at", "0-0.2").assert_fails(1, "it has 12 frames")


def test_a_panning_camera_is_followed_from_the_start_of_the_stretch():
    videos.write_video(Path("a.mp4"), videos.make_drifting_frames(0, 40, 128, 96))
    rows = [(frame, -1, 20 + frame, 30, 10, 15, 0.95) for frame in range(1, 41) if not 26 < frame < 32]
    found = vclcli.track(write_rows("a.txt", rows), video="a.mp4", at="0.8-2", offline=True)
    assert read_result_rows(found.out)[:, 2] == pytest.approx(20 + np.arange(21, 41), abs=1)


def test_3d_boxes_of_a_stretch():
    write_rows("a.txt", make_kitti_drive()[1], " ")
    rows = []
    vclcli.track("a.txt", at="0.5-1.5", frame_rate=10, offline=True, each=rows.append, film="above.mp4")
    assert sorted({row.frame for row in rows}) == list(range(5, 15))
    assert len(play("above.mp4").pictures) == 10


def test_the_detector_sees_only_the_stretch_and_its_file_says_so(vcl, monkeypatch):
    seen = detectors.use_patch_detector(monkeypatch)
    Path("frames").mkdir()
    for number, frame in enumerate(detectors.make_patch_frames(range(30))):
        Image.fromarray(frame).save(f"frames/{number}.png")
    stretch = ("--at", "1.5-2.5", "--frame-rate", 10)
    found = vcl("track", "frames", "--detector", "patches", *stretch, "--offline", "--json").json
    assert [(image[40, :, 1] < 150).argmax() for image in seen] == list(range(15, 25, 2))
    assert list_frames(found["out"]) == list(range(16, 26))
    assert len(list(Path("vcl-work/detections").glob("frames-at-1.5-2.5s-*/frames.csv"))) == 1


def test_occlusions_are_spread_over_the_stretch_or_else_over_the_whole_video():
    """There are 500 to a sequence, so each of 60 frames has one, but few of the last 60 in 10,000."""
    boxes = make_2d_table(
        frames=np.arange(9940, 10_000),
        ids=np.full(60, -1),
        labels=np.full(60, "cat"),
        scores=np.full(60, 0.9),
        box2d=np.tile([2.0, 2, 20, 20], (60, 1)),
    )
    config = resolve_tracker_config("vcl", None, {"max_age": 1})
    sequences = (
        DetectionSequence(boxes, embeddings=np.ones((60, 1)), first_frame=each) for each in (9940, 0)
    )
    in_stretch, in_video = (len(list(_simulate_occlusions(sequence, config))) for sequence in sequences)
    assert in_stretch == 59
    assert in_video < 10
