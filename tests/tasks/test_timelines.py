"""`finetune` learns timelines from labelled stretches, and `predict` gives and writes them."""

import csv
import json
from pathlib import Path

import av
import pytest
from PIL import Image

import vclcli
from tests.kit.recordings import write_recording

EVENTS = {
    "a.mp4": [(3, 9, "walk"), (9, 13, "fall"), (20, 25, "walk"), (30, 34, "fall")],
    "b.mp4": [(5, 9, "fall"), (14, 22, "walk"), (22, 26, "fall"), (33, 38, "walk")],
    "test.mp4": [(2, 8, "walk"), (17, 21, "fall"), (21, 26, "walk"), (34, 38, "fall")],
}
FALLS = [(17, 21, "fall"), (34, 38, "fall")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("room")
    for name, events in EVENTS.items():
        write_recording(root / name, events)
    write_recording(root / "unlisted.mp4", [], seconds=12)
    return root


def prepare(folder, out, names):
    """Labels the kinds of events in `names`, under the names that it gives them."""
    with (out / "list.csv").open("w") as file:
        csv.writer(file).writerows(
            [("path", "start", "end", "label", "split")]
            + [
                (name, start, end, names[kind], "test" if name == "test.mp4" else "train")
                for name, events in EVENTS.items()
                for start, end, kind in events
                if kind in names
            ]
        )
    return vclcli.prepare(folder, out / "data", splits=out / "list.csv").data


@pytest.fixture(scope="module")
def falls(folder, tmp_path_factory):
    return prepare(folder, tmp_path_factory.mktemp("falls"), {"fall": "fall"})


@pytest.fixture(scope="module")
def detector(falls, run):
    return vclcli.finetune(falls, run, falls.with_name("run"), fully_labelled="all")


def stretches(rows):
    return [pytest.approx((row.start, row.end, row.label), abs=1) for row in rows if row.label]


def test_one_class_is_learned_against_the_background_and_scored_by_frame_and_event(detector):
    assert (detector.recipe, detector.classes) == ("timeline", ["fall", ""])
    scores = detector.timeline
    assert (scores.recordings, scores.seconds, scores.largest_class) == (1, 40, 80)
    assert scores.frame_accuracy > 90
    assert scores.events == {"fall": vclcli.EventScores(2, 0, 0, 0)}
    assert json.loads((detector.run / "scores.json").read_text())["timeline"]["events"]["fall"]["found"] == 2
    assert Image.open(detector.timeline_picture).width > 1000


def test_one_class_needs_the_word_that_the_rest_is_background(vcl, falls, run):
    on = ("--data", falls, "--checkpoint", run)
    vcl("finetune", *on).assert_fails(2, "1 class", "--fully-labelled all")
    vcl("finetune", *on, "--fully-labelled", "cam9").assert_fails(
        2, "--fully-labelled cam9: no video", "a.mp4"
    )
    vcl("finetune", "finetune", *on, "--fully-labelled", "all").assert_fails(2, "timeline")


def test_only_a_recording_that_is_named_gives_background(vcl, falls, run):
    ended = vcl("finetune", "--data", falls, "--checkpoint", run, "--fully-labelled", "a.mp4", "unlisted.mp4")
    assert "1 class and the background" in ended.stdout
    assert "with 0:00:08 scored" in ended.stdout  # Of the test recording, only the falls are known.
    assert "are not counted" in ended.stdout
    assert "learns from 8 samples" in ended.stderr  # Four are falls, three of a.mp4, and one unlisted.


def test_a_timeline_is_printed_and_written_in_every_form(vcl, folder, detector):
    video = folder / "test.mp4"
    ended = vcl(
        "predict", "--out", "found/", video, "--checkpoint", detector.run, "--out", "one.vtt", "--json"
    )
    rows = [vclcli.Prediction(**row) for row in ended.rows]
    assert [row.label for row in rows] == ["", "fall", "", "fall", ""]
    assert [row.start for row in rows[1:]] == [row.end for row in rows[:-1]]
    assert stretches(rows) == FALLS
    found = [(row.start, row.end) for row in rows if row.label]

    with av.open("one.vtt") as subtitles:
        cues = [
            (each.pts / 1000, (each.pts + each.duration) / 1000) for each in subtitles.demux() if each.size
        ]
    assert cues == found
    assert Path("found/test.vtt").read_text() == Path("one.vtt").read_text()
    assert Image.open("found/timelines.png").width > 1000
    assert vclcli.info(vclcli.prepare("found/timelines.csv").data).classes == {"fall": {"train": 2}}
    assert [(clip.start, clip.end) for clip in vclcli.cut("found/timelines.csv", "clips")] == found
    assert "none of these" in vcl("predict", video, "--checkpoint", detector.run).stdout


def test_a_stretch_gets_what_the_whole_timeline_has_there(vcl, folder, detector):
    video = folder / "test.mp4"
    whole = vclcli.predict(video, detector.run)
    part = vclcli.predict(video, detector.run, at="0:15-0:19.2")
    assert [(row.start, row.end, row.label) for row in part] == [
        (15, whole[1].start, ""),
        (whole[1].start, 19.2, "fall"),
    ]
    (one,) = vclcli.predict(video, detector.run, at=(18, 20), window=0)
    assert (one.start, one.end, one.label) == (18, 20, "fall")
    assert {row.start % 4 for row in vclcli.predict(video, detector.run, window=4)} == {0}
    vcl("predict", video, "--checkpoint", detector.run, "--at", "50-55").assert_fails(1, "test.mp4", "0:50")


def test_a_video_of_twenty_seconds_gets_a_timeline_too(detector):
    video = write_recording(Path("short.mp4"), [(2, 6, "walk"), (10, 14, "fall")], seconds=20)
    assert stretches(vclcli.predict(video, detector.run)) == [(10, 14, "fall")]


def test_an_export_gives_the_same_timeline(folder, detector):
    exported = vclcli.export(detector.run, "model.safetensors").safetensors
    assert vclcli.predict(folder / "test.mp4", exported) == vclcli.predict(folder / "test.mp4", detector.run)


def test_an_empty_room_is_of_no_class_even_without_background(folder, tmp_path, run):
    names = {"fall": "=fall", "walk": "<b>walk --> on"}
    result = vclcli.finetune(prepare(folder, tmp_path, names), run)
    assert (result.recipe, result.top1, result.timeline.seconds) == ("timeline", 100, 19)
    assert vclcli.finetune(tmp_path / "data", run, result.run, resume=True) == result
    (row,) = vclcli.predict(write_recording(Path("empty.mp4"), []), result.run)
    assert (row.label, row.start, row.end) == ("", 0, 40)

    vclcli.predict(folder / "test.mp4", result.run, out=["a.csv", "a.vtt", "a.svg"])
    assert ",'=fall," in Path("a.csv").read_text()
    assert "\n&lt;b&gt;walk --&gt; on (" in Path("a.vtt").read_text()


def test_a_classifier_of_clips_is_scored_too_and_can_abstain(vcl, folder, tmp_path, run):
    result = vclcli.finetune(prepare(folder, tmp_path, {"fall": "fall", "walk": "walk"}), run, linear=True)
    assert result.recipe == "finetune"
    assert [each.found + each.missed for each in result.timeline.events.values()] == [2, 2]

    video = folder / "test.mp4"
    (best,) = vclcli.predict(video, result.run, at="17-21")
    assert (best.start, best.end) == (17, 21)
    none, nearest = vclcli.predict(video, result.run, at="17-21", min_score=100, k=2)
    assert (none.label, none.score) == ("", pytest.approx(100 - best.score))
    assert (nearest.label, nearest.score) == (best.label, best.score)
    (whole,) = vclcli.predict(video, result.run, min_score=100)
    assert (whole.label, whole.start, whole.end) == ("", 0, 40)


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["--out", "a.vtt"], "subtitles are of one video"),
        (["--out", "a.mp4"], "ends in .csv"),
        (["--out", "mine.csv"], "--overwrite"),
        (["--min-score", "0.8"], "per cent"),
    ],
)
def test_wrong_outputs_are_refused_before_the_work(vcl, words, phrase):
    Path("mine.csv").write_text("mine")
    vcl("predict", "a.avi", "b.avi", *words).assert_fails(2, phrase)
    assert Path("mine.csv").read_text() == "mine"
