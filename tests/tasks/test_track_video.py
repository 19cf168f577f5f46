"""`track` on a video that has no detections."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vclcli
from tests.kit import detectors, videos
from tests.kit.tracks import read_result_rows, write_rows
from vclcli.media.frames import FrameReader

LEFTS = list(range(10, 58, 4))


@pytest.fixture
def seen(monkeypatch):
    """Writes `street.mp4`, in which a car drives right, and gives the images that the detector sees."""
    videos.write_video(Path("street.mp4"), detectors.make_patch_frames(LEFTS))
    return detectors.use_patch_detector(monkeypatch)


def track(video="street.mp4", **options):
    return vclcli.track(video, detector="patches", device="cpu", **options)


def read_kept_lefts():
    (path,) = Path("vcl-work/detections").glob("street-*/street.csv")
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)


@pytest.mark.parametrize(("wrong", "nearest"), [("Trucks", "truck"), ("people", "person")])
def test_a_wrong_class_is_refused_before_any_work(vcl, seen, wrong, nearest):
    ended = vcl("track", "street.mp4", "--detector", "patches", "--classes", "car", wrong)
    ended.assert_fails(2, f"--classes {wrong}", f"Did you mean '{nearest}'?")
    assert not seen
    assert not Path("vcl-work").exists()


def test_wrong_calls(vcl, seen):
    vcl("track", "street.mp4", "--detector", "patches", "--detect-every", 0).assert_fails(2, "at least 1")
    Path("empty").mkdir()
    vcl("track", "street.mp4", "--detector", "empty").assert_fails(1, "empty", "config.json")
    Path("broken.mp4").write_text("no video")
    vcl("track", "broken.mp4", "--detector", "patches").assert_fails(1, "broken.mp4")
    Path("a.txt").touch()
    vcl("track", "a.txt", "--detect-every", 3).assert_fails(2, "for a video")


@pytest.mark.parametrize(("every", "count"), [(None, 6), (1, 12), (4, 3)])
def test_boxes_follow_their_object_between_keyframes(seen, every, count):
    assert track(detect_every=every).tracks == 1
    assert len(seen) == count
    assert read_kept_lefts() == pytest.approx(LEFTS, abs=1)


def test_the_detector_runs_at_a_cut(seen):
    lefts = [10, 14, 18, 200, 204]
    videos.write_video(Path("street.mp4"), detectors.make_patch_frames(lefts))
    track(detect_every=100)
    assert len(seen) == 2
    assert read_kept_lefts() == pytest.approx(lefts, abs=1)


def test_progress_counts_the_frames(vcl, seen, monkeypatch):
    monkeypatch.setattr("vclcli.support.reporting._SECONDS_BETWEEN_LINES", 0)
    assert (
        "Detecting in street 50%: frame 6 of 12" in vcl("track", "street.mp4", "--detector", "patches").stderr
    )


def test_detections_are_used_again_until_the_video_or_the_detector_changes(seen):
    def runs_the_detector(*video, **options):
        seen.clear()
        track(*video, **options)
        return bool(seen)

    first = track().out.read_text()
    assert track().out.read_text() == first
    assert not runs_the_detector(classes="truck", offline=True)
    assert not runs_the_detector(shutil.copy("street.mp4", "renamed.mp4"))
    assert runs_the_detector(detect_every=3)
    assert runs_the_detector(at="0-0.2")
    assert runs_the_detector(videos.write_video(Path("b/street.mp4"), detectors.make_patch_frames([99] * 12)))
    assert not runs_the_detector()
    Path("patches/model.safetensors").write_bytes(b"other weights")
    assert runs_the_detector()
    times = Path("street.mp4").stat()
    videos.write_video(Path("street.mp4"), detectors.make_patch_frames(LEFTS[::-1]))
    os.utime("street.mp4", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert read_result_rows(track().out)[-1, 2] == pytest.approx(LEFTS[0], abs=2)


def test_a_video_without_objects_is_not_searched_twice(seen):
    video = videos.write_video(Path("wall.mp4"))
    assert track(video).tracks == track(video, film="film.mp4").tracks == 0
    assert len(seen) == 6


def test_one_pass_serves_detection_camera_motion_and_appearance(seen, needs, monkeypatch):
    decoded = []
    iterate = FrameReader.__iter__
    monkeypatch.setattr(
        FrameReader, "__iter__", lambda reader: (decoded.append(1) or each for each in iterate(reader))
    )
    settings = {"image_model": "test_resnet", "size": 32}
    assert track(weights=needs("adapt")["weights"], settings=settings).tracks == 1
    assert len(decoded) == 1 + len(LEFTS)  # One frame is decoded beforehand, for its size.


def test_a_real_detector_runs_once_and_its_boxes_then_need_no_torch(vcl):
    videos.write_video(Path("street.mp4"))
    words = ["track", "street.mp4", "--detector", str(detectors.save_tiny_detr("detr")), "--classes", "Car"]
    found = vcl(*words, "--device", "cpu", "--json").json
    assert found["sequences"][0]["detections"] == 12  # Its two queries give the same box.
    code = "import sys, vclcli.cli.main as m\ntry: m.main()\nfinally: assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, *words, "--out", "again.txt"], check=True)
    (kept,) = Path("vcl-work/detections").glob("*/street.csv")
    by_hand = vclcli.track(kept, video="street.mp4").out
    assert Path(found["out"]).read_text() == Path("again.txt").read_text() == by_hand.read_text() != ""


def test_detrs_odds_are_divided_by_ten_and_copies_in_a_class_are_dropped():
    from vclcli.tracking.box_table import make_2d_table
    from vclcli.tracking.detector import Detector
    from vclcli.tracking.detector_files import DetectorFiles

    proposals = make_2d_table(
        frames=np.zeros(4, int),
        ids=np.full(4, -1),
        labels=np.array(["car", "car", "dog", "dog"], object),
        scores=np.array([90 / 91, 0.9, 10 / 11, 0.5]),
        box2d=np.array([[0.0, 0, 10, 10], [1, 0, 11, 10], [0, 0, 10, 10], [50, 0, 60, 10]]),
    )
    kept = Detector(DetectorFiles(detectors.save_tiny_detr("detr")), "cpu").refine(proposals)
    assert (kept.labels.tolist(), kept.scores.round(6).tolist()) == (["car", "dog"], [0.9, 0.5])


def test_no_camera_also_stops_the_estimate_from_boxes():
    shakes = [0] * 10 + [14, 0] * 10
    rows = [(n, -1, 50 * k - shake, 20 * k, 12, 40, 1) for n, shake in enumerate(shakes, 1) for k in range(8)]
    write_rows("a.txt", rows)
    assert vclcli.track("a.txt").tracks == 8 < vclcli.track("a.txt", camera=False).tracks
