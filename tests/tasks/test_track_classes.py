"""An object gets one track, although the detector wavers between classes."""

import pytest

import vclcli
from tests.kit.tracks import write_rows

FRAMES = range(1, 31)


def track(rows, **options):
    """Takes rows of (frame, label, score, left, top). Gives the label and the frames of each track."""
    table = [(frame, left + 2 * frame, top, 60, 40, score, label) for frame, label, score, left, top in rows]
    found, tracks = [], {}
    vclcli.track(write_rows("a.csv", [["frame,x,y,w,h,score,label"], *table]), each=found.append, **options)
    for row in found:
        tracks.setdefault((row.id, row.label), []).append(row.frame)
    return sorted((label, frames) for (_, label), frames in tracks.items())


def list_labels(rows, **options):
    return [label for label, _ in track(rows, **options)]


@pytest.mark.parametrize("offline", [False, True])
def test_two_boxes_in_each_frame_and_a_class_that_flickers(offline):
    doubled = [row for f in FRAMES for row in ((f, "car", 0.999, 0, 0), (f, "truck", 0.99, 3, 2))]
    flickering = [(f, "truck" if f // 8 % 2 else "car", 0.999, 0, 0) for f in FRAMES]
    for rows in (doubled, flickering):
        assert track(rows, offline=offline) == [("car", list(FRAMES))]
        assert list_labels(rows, offline=offline, merge_classes=False) == ["car", "truck"]


def test_a_chosen_class_keeps_the_frames_in_which_the_object_had_another():
    rows = [(f, "truck" if f % 3 == 0 else "car", 0.999, 0, 0) for f in FRAMES]
    assert track(rows, classes="car") == [("car", list(FRAMES))]


def test_later_frames_change_no_earlier_class():
    rows = [(f, "car" if f < 12 else "truck", 0.999, 0, 0) for f in FRAMES]
    assert (list_labels(rows[:11]), list_labels(rows)) == (["car"], ["car"])


def test_a_rider_and_a_bicycle_stay_two_objects():
    rows = [(f, label, 0.99, 0, 0) for f in FRAMES for label in ("person", "bicycle")]
    assert list_labels(rows) == ["bicycle", "person"]


def test_a_car_that_overtakes_a_truck_stays_a_car():
    rows = [row for f in FRAMES for row in ((f, "car", 0.999, 6 * f, 0), (f, "truck", 0.999, 90, 3))]
    assert track(rows) == [("car", list(FRAMES)), ("truck", list(FRAMES))]


def test_a_misspelt_class_of_a_file_is_named(vcl):
    track([(f, "car", 0.99, 0, 0) for f in FRAMES])
    assert "Did you mean 'car'?" in vcl("track", "a.csv", "--classes", "cars").stderr


def test_classes_may_be_listed_with_commas():
    rows = [(f, label, 0.99, 0, 100 * place) for f in FRAMES for place, label in enumerate("abc")]
    assert list_labels(rows, classes="a, C") == ["a", "c"]
