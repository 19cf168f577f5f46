import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import vclcli
from tests.kit import videos
from tests.kit.tracks import make_crossing_boxes, read_result_rows, write_rows


@pytest.mark.parametrize("preset", ["vcl", "sort", "bytetrack", "mahalanobis"])
def test_two_boxes_pass_each_other(vcl, preset):
    write_rows("a.txt", make_crossing_boxes())
    found = vcl("track", "a.txt", "--out", "b.txt", "--truth", "a.txt", "--preset", preset, "--json").json
    assert (found["tracks"], found["switches"]) == (2, 0)
    assert min(found["hota"], found["mota"], found["idf1"]) > 90


def test_scores_worked_out_by_hand(vcl):
    """SORT loses one box for 10 frames, and takes 2 more to confirm it anew."""
    write_rows("a.txt", make_crossing_boxes(hidden=range(11, 21)))
    found = vcl(
        "track", "a.txt", "--truth", write_rows("gt.txt", make_crossing_boxes()), "--preset", "sort", "--json"
    ).json
    assert (found["switches"], found["mota"]) == (1, 100 * (1 - 13 / 80))
    assert found["idf1"] == round(100 * 2 * (40 + 18) / (80 + 68), 2)


def test_offline_fills_a_gap_and_online_never_looks_ahead():
    rng = np.random.default_rng(0)
    rows = [
        (*row[:2], *rng.normal(row[2:6], 0.5), *row[6:])
        for row in make_crossing_boxes(70, hidden=range(20, 45))
    ]
    whole = read_result_rows(vclcli.track(write_rows("a.txt", rows), "whole.txt").out)
    early = read_result_rows(
        vclcli.track(write_rows("b.txt", [row for row in rows if row[0] <= 50]), "early.txt").out
    )
    assert np.array_equal(whole[whole[:, 0] <= 50], early)
    filled = read_result_rows(vclcli.track("a.txt", "offline.txt", offline=True).out)
    first = filled[filled[:, 1] == filled[filled[:, 2].argmax(), 1]]
    assert first[:, 2] == pytest.approx(10 + 4 * np.arange(1, 71), abs=1.5)


def as_table(header, line):
    return "\n".join([header, *(line(*row[:1], *row[2:6]) for row in make_crossing_boxes())])


MOT = "".join(",".join(map(str, row)) + "\n" for row in make_crossing_boxes())


@pytest.mark.parametrize(
    "saved",
    [
        "".join(reversed(MOT.splitlines(True))).encode(),
        f"My boxes, 2024\n\n{MOT},,,\n".replace("\n", "\r\n").encode("utf-8-sig"),
        MOT.replace(",", " ").encode("utf-16"),
        MOT.replace(",", ";").replace(";30;", ";30,0;").encode(),
        MOT.replace(",1,-1,-1,-1", ",-1").encode(),
        MOT.replace(",1,-1,-1,-1", ",25.0").encode().replace(b"\n", b"\r"),
        as_table(
            "Frame ID\tX1\tY1\tX2\tY2", lambda f, x, y, w, h: f"{f - 1}\t{x}\t{y}\t{x + w}\t{y + h}"
        ).encode(),
        as_table(
            "h,w,cy,cx,frame,class", lambda f, x, y, w, h: f'{h},{w},{y + h / 2},{x + w / 2},{f},"a, b"'
        ).encode(),
    ],
    ids=range(8),
)
def test_detections_as_people_save_them(saved):
    Path("a.csv").write_bytes(saved)
    clean = vclcli.track(write_rows("clean.txt", make_crossing_boxes())).out.read_text()
    assert vclcli.track("a.csv").out.read_text() == clean


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("3,-1,1,2,3", "only 5 cells"),
        ("3,-1,1,two,3,4,1", "'two', not a number"),
        ("2.5,-1,1,2,3,4,1", "whole number"),
        ("99999999999,-1,1,2,3,4,1", "10,000,000"),
    ],
)
def test_a_faulty_row_is_named(vcl, row, cause):
    Path("a.txt").write_text(f"{MOT}\n{row}\n")
    vcl("track", "a.txt").assert_fails(1, "a.txt, line 82", cause)


def test_boxes_without_a_size_and_far_frames_and_empty_files(vcl):
    Path("a.txt").write_text(f"{MOT}3,-1,5,5,0,9,1\n4,-1,nan,5,5,9,1\n9000000,-1,5,5,5,9,0.2\n")
    outcome = vcl("track", "a.txt", "--json")
    assert outcome.json["tracks"] == vclcli.track("a.txt", offline=True).tracks == 2
    assert "line 81, 82" in outcome.stderr
    Path("empty.txt").touch()
    for flags in ([], ["--offline"]):
        found = vcl(
            "track",
            "empty.txt",
            "--out",
            "b.txt",
            "--truth",
            write_rows("gt.txt", make_crossing_boxes()),
            "--json",
            *flags,
        )
        assert (found.json["hota"], Path("b.txt").read_text()) == (0, "")


def test_wrong_calls(vcl):
    write_rows("a.txt", make_crossing_boxes())
    vcl("track", "a.txt", "--out", "a.txt").assert_fails(2, "is an input")
    vcl("track", "a.txt", "--preset", "ab3dmot").assert_fails(2, "bytetrack")
    vcl("track", "a.txt", "--set", "max_ages=3").assert_fails(2, "max_age")
    vcl("track", "a.txt", "--learn").assert_fails(2, "--video")
    vcl(
        "track", "a.txt", "--truth", write_rows("gt.txt", make_crossing_boxes() + make_crossing_boxes(1))
    ).assert_fails(1, "line 81", "twice")
    vcl(
        "track",
        "a.txt",
        "--video",
        videos.write_video(Path("a.mp4"), videos.make_numbered_frames(9, 320, 240)),
    ).assert_fails(1, "9 frames")


def test_a_folder_of_sequences_gives_files_that_trackeval_reads(vcl):
    import trackeval

    marks = {1: (1, 1), 2: (0, 8)}
    for name in ("one", "two"):
        write_rows(f"set/{name}/det/det.txt", make_crossing_boxes())
        write_rows(f"set/{name}/gt/gt.txt", [(*row[:6], *marks[row[1]], 1) for row in make_crossing_boxes()])
    found = vcl("track", "set", "--out", "out/vcl/data", "--truth", "set", "--json").json
    assert found["mota"] == 100  # the second box is a distractor
    assert set(read_result_rows("out/vcl/data/two.txt")[:, 1]) == {1, 2}
    config = {"GT_FOLDER": "set", "TRACKERS_FOLDER": "out", "SKIP_SPLIT_FOL": True, "SEQ_INFO": {"one": 40}}
    dataset = trackeval.datasets.MotChallenge2DBox(config)
    data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data("vcl", "one"), "pedestrian")
    assert 100 * trackeval.metrics.HOTA().eval_sequence(data)["HOTA"].mean() == pytest.approx(
        found["hota"], abs=0.01
    )
    first = vcl("track", "set", "--only", "two", "--rows").rows[0]
    assert first == {
        "sequence": "two",
        "frame": 1,
        "id": 1,
        "label": "",
        "score": 1,
        "box": [14, 20, 44, 100],
        "box3d": None,
    }


def test_a_shaking_camera_is_made_up_for_and_the_film_shows_the_boxes(vcl):
    import av

    rng = np.random.default_rng(0)
    wall, shakes = (
        rng.integers(100, 156, (30, 50, 1), np.uint8).repeat(8, 0).repeat(8, 1),
        [0] * 8 + [14, 0] * 6,
    )
    videos.write_video(
        Path("a.mp4"), (wall[:, shake : shake + 320].repeat(3, 2) for shake in shakes), rate=60
    )
    write_rows("a.txt", [(n, 1, 100 - shake, 100, 12, 40, 1) for n, shake in enumerate(shakes, 1)])
    assert vclcli.track("a.txt", video="a.mp4", camera=False).tracks > 1
    assert vcl("track", "a.txt", "--video", "a.mp4", "--film", "b.mp4", "--json").json["tracks"] == 1
    with av.open("b.mp4") as film:
        frames = [frame.to_ndarray(format="rgb24") for frame in film.decode()]
    colourful = np.ptp(frames[-1], axis=2) > 60
    assert len(frames) == 20
    assert colourful[105:135, 99:102].any(axis=1).all()
    assert not colourful[:, 140:].any()
    vcl("track", "a.txt", "--film", "b.mp4").assert_fails(2, "--overwrite")


def test_boxes_on_wide_pixels_are_drawn_and_cropped_on_the_object(vcl):
    """A player stretches the 240 pixels to 320, and so the object from 180..210 to 240..280."""
    import av

    from vclcli.tracking.io.detections import read_detections
    from vclcli.tracking.io.frames import FrameSource
    from vclcli.tracking.reid.crops import ImageCropStore

    picture = np.zeros((120, 240, 3), np.uint8)
    picture[40:100, 180:210] = 255

    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    video = videos.write_video(Path("a.mp4"), [picture] * 4, setup=widen)
    path = write_rows("a.txt", [(frame, -1, 180, 40, 30, 60, 0.95) for frame in range(1, 5)])
    assert vcl("track", path, "--video", video, "--film", "b.mp4").exit_code == 0
    with av.open("b.mp4") as film:
        last = [frame.to_ndarray(format="rgb24") for frame in film.decode()][-1]
    drawn = np.flatnonzero((np.ptp(last[60:80], axis=2) > 50).all(axis=0))
    assert [drawn.min(), drawn.max()] == pytest.approx([240, 280], abs=2)
    boxes = read_detections(path, "auto", False).boxes
    frame, crops = next(FrameSource(video).read(640, boxes)), ImageCropStore(video, 16)
    crops.add_frame(frame.image, boxes.box2d, frame.scale)
    assert crops.values.mean() > 240

    # Fractions become the video's own pixels too.
    write_rows("labels/a_1.txt", [(0, 195 / 240, 70 / 120, 30 / 240, 0.5)], " ")
    assert vcl("track", "labels", "--video", video, "--rows").json["box"] == [180, 40, 210, 100]


def test_a_shaking_camera_is_made_up_for_in_wide_pixels():
    rng = np.random.default_rng(0)
    wall = rng.integers(60, 196, (15, 30, 1), np.uint8).repeat(8, 0).repeat(8, 1).repeat(3, 2)
    shakes = [0] * 4 + [10, 0] * 3

    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    videos.write_video(Path("a.mp4"), (wall[:, shake : shake + 160] for shake in shakes), setup=widen)
    write_rows("a.txt", [(n, 1, 100 - shake, 40, 8, 30, 1) for n, shake in enumerate(shakes, 1)])
    lefts = read_result_rows(vclcli.track("a.txt", video="a.mp4").out)[:, 2]
    assert lefts == pytest.approx([100 - shake for shake in shakes], abs=1)


@pytest.mark.parametrize(
    ("marks", "mota"),
    [
        # Each object is found from its second frame on, so 1 box in 20 is missed.
        ([(1, 3), (1, 3)], 95),
        ([(1, 1), (1, 2)], 95),
        ([(1, 1), (0, 7)], 95),  # MOT17: a track on a static person is no error.
        ([(1, 1), (0, 3)], 0),  # MOT17: a track on a car is 19 false boxes.
    ],
    ids=str,
)
def test_mot17s_rules_hold_only_for_its_kind_of_truth(marks, mota):
    rows = [(*row[:6], *marks[row[1] - 1], 1.0) for row in make_crossing_boxes(20)]
    detections = write_rows("a.txt", [(*row[:6], 0.95) for row in rows])
    assert vclcli.track(detections, truth=write_rows("gt.txt", rows)).mota == mota


@pytest.mark.parametrize("other", [7, 8, 12])
def test_a_class_that_is_marked_as_scored_must_be_found(other):
    rows = [(*row[:7], 1 if row[1] == 1 else other, 1) for row in make_crossing_boxes(20)]
    detections = write_rows("a.txt", [row[:7] for row in rows if row[1] == 1])
    assert vclcli.track(detections, truth=write_rows("gt.txt", rows)).mota == 50


@pytest.mark.parametrize("offline", [False, True])
def test_a_thrown_ball_is_one_track(offline):
    rows = [(frame, -1, 40 * frame, 500 - 40 * frame + frame**2, 20, 20, 0.95) for frame in range(1, 31)]
    assert vclcli.track(write_rows("a.txt", rows), offline=offline).tracks == 1


@pytest.mark.parametrize("offline", [False, True])
def test_a_detector_that_saw_every_fifth_frame(offline):
    write_rows("a.txt", [(frame, -1, 3 * frame, 20, 40, 80, 0.95) for frame in range(3, 50, 5)])
    rows = []
    assert vclcli.track("a.txt", offline=offline, each=rows.append).tracks == 1
    assert [row.frame for row in rows[-9:]] == [*range(8, 50, 5)]


@pytest.mark.parametrize(("settings", "count"), [({}, 2), ({"keep_score": 0.999}, 1)])
def test_offline_keeps_a_steady_car_beside_a_certain_one(settings, count):
    rows = [
        (frame, -1, "Car", 0, 0, 0, 1, 1, 50, 50, 1.5, 1.6, 4, x, 1.6, 10 + frame / 5, 0, score)
        for frame in range(15)
        for x, score in ((-5, 0.9999), (5, 0.95))
    ]
    assert vclcli.track(write_rows("a.txt", rows, " "), offline=True, settings=settings).tracks == count


def test_detections_that_make_no_track_are_explained(vcl):
    write_rows("a.txt", [(frame, -1, 20, 20, 40, 80, 0.2) for frame in range(1, 9)])
    assert "the median is 0.20" in vcl("track", "a.txt").stderr


def test_detections_alone_need_no_torch():
    write_rows("a.txt", make_crossing_boxes())
    code = "import sys, vclcli.cli.main as m\ntry: m.main()\nfinally: assert 'torch' not in sys.modules"
    subprocess.run(
        [sys.executable, "-c", code, "track", "a.txt", "--truth", "a.txt", "--offline"], check=True
    )


def test_a_video_alone_is_given_to_the_detector(vcl, real_data):
    Path("street").mkdir()
    for frame in sorted((real_data / "mot15/TUD-Campus/img1").iterdir())[:4]:
        Path("street", frame.name).symlink_to(frame)
    truth = [row for row in read_result_rows(real_data / "mot15/TUD-Campus/gt/gt.txt") if row[0] <= 4]
    found = vcl(
        "track", "street", "--classes", "Person", "--truth", write_rows("gt.txt", truth), "--json"
    ).json
    assert found["idf1"] > 50
    (kept,) = Path("vcl-work/detections").glob("street-*/street.csv")
    again = vclcli.track(kept, video="street", classes="person")
    assert again.out.read_text() == Path(found["out"]).read_text()


def test_what_could_be_misread_is_refused(vcl):
    for name in "ab":
        write_rows(f"clips/{name}/det.txt", make_crossing_boxes())
    vcl("track", "clips").assert_fails(1, "not the classes of one sequence")
    vcl("track", write_rows("a.csv", [["image_id,x1,y1,x2,y2,score"], [1, 0, 0, 5, 5, 1]])).assert_fails(
        1, "no frame"
    )


def test_a_sequences_files_count_frames_alike_and_classes_apply_to_the_truth(vcl):
    header = [["frame,id,x,y,w,h,label"]]
    rows = [(row[0] - 1, *row[1:6], "cat" if row[1] == 1 else "dog") for row in make_crossing_boxes()]
    write_rows("a.csv", header + rows[2:])
    found = vclcli.track(
        "a.csv", truth=write_rows("gt.csv", header + rows), classes="cat", preset="bytetrack"
    )
    assert read_result_rows(found.out)[0, [0, 2]].tolist() == [2, 18]
    assert found.mota == 100 * 39 / 40


def test_the_table_names_each_sequence_and_explains_its_scores(vcl):
    for name in ("one", "two"):
        write_rows(f"set/{name}.txt", make_crossing_boxes())
    lines = vcl("track", "set", "--truth", "set", "--preset", "sort").stdout.splitlines()
    headings, *rows = (line.split() for line in lines[2:6])
    assert headings == ["Sequence", "HOTA", "MOTA", "IDF1", "Switches"]
    assert [(row[0], row[-3], row[-1]) for row in rows] == [
        (name, "100.0", "0") for name in ("one", "two", "all")
    ]
    assert [line.partition(":")[0] for line in lines[-4:]] == headings[1:]
