from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import vclcli
from tests.kit.tracks import CALIBRATION, make_kitti_drive, write_rows
from vclcli.tracking.io.detections import read_detections
from vclcli.tracking.io.ground_truth import read_ground_truth
from vclcli.tracking.io.kitti import read_calibration, read_poses
from vclcli.tracking.metrics.samota import compute_samota
from vclcli.tracking.projection import project_box3d

PLACES = ("--calib", "calib", "--oxts", "oxts")


@pytest.fixture(autouse=True)
def _street(_own_workspace):
    oxts, labels = make_kitti_drive()
    write_rows("oxts/0007.txt", oxts, " ")
    write_rows("label_02/0007.txt", labels, " ")
    write_rows("calib/0007.txt", [[CALIBRATION]])
    for name, number in (("Car", 2), ("Pedestrian", 1)):
        rows = [(row[0], number, *row[6:10], 9.5, *row[10:], 0) for row in labels if row[2] == name]
        write_rows(f"found/{name}/0007.txt", rows)


def test_poses_and_projection_worked_out_by_hand():
    calibration = read_calibration(Path("calib/0007.txt"))
    turned = write_rows(
        "turned.txt", [(60, 8, 0, 0, 0, 0), (60, 8 + np.degrees(10 / 6_378_137), 2, 0, 0, np.pi / 2)], " "
    )
    # 5 m east, 2 m up and facing north: what is 1 m ahead now lay to the left at first.
    assert read_poses(turned, calibration, 2)[1] @ [0, 0, 1, 1] == pytest.approx([-1, -2, 5, 1], abs=1e-6)
    box = np.array([[2.0, 2, 4, 0, 1, 11, 0]])
    assert project_box3d(box, calibration.projection)[0] == pytest.approx([460, 110, 740, 250])


@pytest.mark.parametrize(
    "flags", [[], ["--offline"], ["--preset", "ab3dmot"], ["--preset", "mahalanobis"]], ids=str
)
def test_both_formats_give_the_same_tracks_with_ids_apart(vcl, flags):
    commas = vcl("track", "found", *PLACES, "--rows", *flags).rows
    labels = vcl("track", "label_02/0007.txt", *PLACES, "--rows", *flags).rows
    assert [row["box3d"] for row in commas] == [row["box3d"] for row in labels]
    assert {(row["id"], row["label"]) for row in commas} == {(1, "Car"), (2, "Pedestrian")}
    assert commas[-1]["box3d"] == pytest.approx([1.8, 0.6, 0.8, -2, 1.6, 11, np.pi / 2], abs=0.01)


@pytest.mark.parametrize("flags", [[], ["--offline"]], ids=str)
def test_a_detector_that_is_never_certain_is_tracked(vcl, flags):
    rows = [(row[0], 2, *row[6:10], 0.7, *row[10:], 0) for row in make_kitti_drive()[1] if row[2] == "Car"]
    found = vcl("track", write_rows("modest/0007.txt", rows), *PLACES, "--rows", *flags)
    assert "lower scores" in found.stderr
    assert [(row["frame"], row["id"]) for row in found.rows] == [(frame, 1) for frame in range(20)]


def test_ego_motion_keeps_a_walker_whom_we_pass_fast(vcl):
    command = ("track", "found/Pedestrian", "--preset", "ab3dmot", "--truth", "label_02", "--json")
    assert vcl(*command, "--calib", "calib").json["switches"] > 5
    found = vcl(*command, *PLACES, "--out", "a.txt", "--film", "a.mp4").json
    assert (found["hota"], found["samota"], list(found["classes"])) == (100, 100, ["pedestrian"])
    assert Path("a.txt").read_text().split("\n")[0].split()[:3] == ["0", "1", "Pedestrian"]
    assert vclcli.info("a.mp4").frames == 20


def test_samota_worked_out_by_hand():
    _, labels = make_kitti_drive(40)
    truth = read_ground_truth(write_rows("gt.txt", labels, " "), True)
    cars = read_detections(Path("gt.txt"), "auto", True).boxes[1::2]
    halves = replace(cars, ids=np.repeat([1, 2], 20), scores=np.repeat([0.9, 0.6], 20))
    assert compute_samota([(halves[:20], truth)], "Car") == 50
    assert compute_samota([(halves, truth)], "Car") == round(
        100 * (39 + 39 / 40) / 40, 2
    )  # one switch, at full recall


def test_samota_counts_a_track_on_a_sitting_person_as_an_error_as_ab3dmots_script_does():
    _, labels = make_kitti_drive(40)
    truth = read_ground_truth(write_rows("gt.txt", labels, " "), True)
    is_walker = truth.boxes.labels == "Pedestrian"
    truth = truth._replace(boxes=replace(truth.boxes, labels=np.where(is_walker, "Pedestrian", "Person")))
    tracks = replace(truth.boxes, labels=np.full(80, "Pedestrian", object), scores=np.full(80, 0.9))
    assert compute_samota([(tracks[is_walker], truth)], "Pedestrian") == 100
    assert compute_samota([(tracks, truth)], "Pedestrian") == 0  # There are as many errors as true boxes.


def test_faulty_calibration_and_oxts_files_are_named(vcl):
    vcl("track", "found", "--oxts", "oxts").assert_fails(2, "--calib")
    vcl("track", "found", "--calib", write_rows("c.txt", [["P2: 1 2 3"]])).assert_fails(1, "c.txt", "P2")
    vcl(
        "track", "found", "--calib", "calib", "--oxts", write_rows("o.txt", make_kitti_drive(5)[0], " ")
    ).assert_fails(1, "5 rows", "20 frames")


def test_lidar_is_learned_from_with_scans_missing(vcl):
    rng = np.random.default_rng(0)
    Path("scans").mkdir()
    for frame in range(17):
        points = [
            rng.normal([z - 3 * frame, -x, -0.8, 0], spread, (50, 4))
            for x, z, spread in ((3, 70, 0.5), (-2, 68, 0.1))
        ]
        np.concatenate(points).astype("<f4").tofile(f"scans/{frame:06}.bin")
    command = ("track", "found", *PLACES, "--lidar", "scans", "--json")
    learned = vcl(*command, "--learn", "--steps", 5, "--set", "batch_size=8")
    assert "3 scans are missing" in learned.stderr
    assert vclcli.info(learned.json["run"]).settings["backbone"] == "pointnet"
    assert vcl(*command, "--checkpoint", learned.json["run"]).json["tracks"] == learned.json["tracks"] == 2
    assert vcl(*command, "--learn", "--resume").json["run"] == learned.json["run"]
    Path("scans/000000.bin").unlink()
    vcl(*command, "--learn", "--resume").assert_fails(1, "began with other")
