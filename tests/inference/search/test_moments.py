"""A search finds stretches of the query's length anywhere in long recordings, and each moment once."""

import base64
import io
import re
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import vclcli
from tests.kit import videos
from vclcli.data.build.loose import VideoDecoder
from vclcli.inference.search import division, index, ranking
from vclcli.inference.search.moments import Stretches, iter_moments, pool_spans
from vclcli.inference.search.spans import Spans

RATE = 8
EVENT, RIVAL = 90, 91
# Each recording is a list of scenes, as a seed and a number of seconds. The event lasts four.
SCENES = {
    "a.mp4": [(1, 13), (EVENT, 4), (2, 9), (RIVAL, 4), (3, 6)],
    "b.mp4": [(4, 8), (EVENT, 4), (5, 15), (EVENT, 4), (6, 5)],
    "c.mp4": [(7, 3), (RIVAL, 4), (8, 11), (EVENT, 4), (9, 12)],
}
OTHER_EVENTS = [("b.mp4", 8, 12), ("b.mp4", 27, 31), ("c.mp4", 18, 22)]


def write_scenes(path, scenes):
    frames = [frame for seed, seconds in scenes for frame in videos.make_blob_frames(seed, RATE * seconds)]
    return videos.write_video(path, frames, rate=RATE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("recordings")
    for name, scenes in SCENES.items():
        write_scenes(root / name, scenes)
    return root


@pytest.fixture(scope="module")
def recordings(folder, tmp_path_factory):
    """The listed ranges cut b.mp4's first event in two."""
    listed = tmp_path_factory.mktemp("list") / "list.csv"
    rows = ["a.mp4,0,13,x,train", "b.mp4,0,9,x,train", "b.mp4,9,14,y,train", "c.mp4,17,23,z,test"]
    listed.write_text("\n".join(["path,start,end,label,split", *rows]))
    return vclcli.prepare(folder, listed.with_name("data"), splits=listed).data


@pytest.fixture(scope="module")
def model(run):
    return vclcli.load(run)


@pytest.fixture(scope="module")
def searcher(model, recordings):
    with vclcli.Searcher(model, recordings) as opened:
        yield opened


def places(matches):
    return sorted((Path(match.path).name, match.start, match.end) for match in matches)


def test_a_stretch_finds_its_like_across_segments_and_rows_but_not_itself(vcl, folder, recordings, run):
    on = ("--data", recordings, "--checkpoint", run, "--query", folder / "a.mp4", "--at", "0:13-0:17")
    rows = vcl("retrieve", *on, "--k", 8, "--json", "--html", "page.html").rows
    matches = [vclcli.Match(**row) for row in rows]
    # The tiny model reads only two clips of the query, so a match may be one window off.
    assert places(matches[:3]) == [pytest.approx(event, abs=0.5) for event in OTHER_EVENTS]
    assert {(match.query_start, match.query_end) for match in matches} == {(13, 17)}
    assert sorted(match.label for match in matches[:3]) == ["", "y", "z"]
    assert len(matches) == 8
    for first, second in combinations([*places(matches), ("a.mp4", 13, 17)], 2):
        assert first[0] != second[0] or first[2] <= second[1] or second[2] <= first[1]

    # The thumbnails of the query and of its three matches play the event, from its start to its end.
    event = np.array(list(videos.make_blob_frames(EVENT, 4 * RATE)), float)
    for encoded in re.findall(r"base64,([^\"]+)", Path("page.html").read_text())[:4]:
        thumbnail = Image.open(io.BytesIO(base64.b64decode(encoded)))
        for frame, wanted in ((0, 0), (thumbnail.n_frames - 1, len(event) - 1)):
            thumbnail.seek(frame)
            errors = abs(event - np.array(thumbnail.convert("RGB"))).mean(axis=(1, 2, 3))
            assert abs(errors.argmin() - wanted) <= 1 + RATE / 2


def test_a_clip_finds_stretches_of_its_own_length(searcher):
    clip = write_scenes(Path("clip.mp4"), [(EVENT, 4)])
    assert places(searcher.query(clip, k=4)) == [("a.mp4", 13, 17), *OTHER_EVENTS]


def test_hits_are_limited_by_file_by_score_and_by_filter(searcher, folder):
    example = (folder / "a.mp4", 13, 17)
    everything = searcher.query(like=example, k=50)
    best_of_file = {match.path: match.score for match in reversed(everything)}
    assert {match.path: match.score for match in searcher.query(like=example, per_video=1)} == best_of_file
    assert searcher.query(like=example, k=50, min_score=everything[2].score) == everything[:3]
    assert searcher.query(like=example, min_score=1) == [match for match in everything if match.score == 1]
    assert places(searcher.query(like=example, k=1, where="label=y")) == [("b.mp4", 8, 12)]
    assert {match.split for match in searcher.query(like=example, where="split=test")} == {"test"}


def test_a_stored_example_is_not_decoded_and_examples_pull_and_push(monkeypatch, searcher, folder):
    monkeypatch.setattr(VideoDecoder, "decode", None)
    event, rival = f"{folder}/a.mp4@13-17", f"{folder}/a.mp4@0:26-0:30"
    assert places(searcher.query(like=event, k=3)) == OTHER_EVENTS
    assert places(searcher.query(like=[event, (folder / "b.mp4", 8, 12)], k=2)) == OTHER_EVENTS[1:]
    for unwanted, wanted in (((18, 22), [("c.mp4", 3, 7)]), ((3, 7), OTHER_EVENTS)):
        pushed = searcher.query(like=[event, rival], unlike=(folder / "c.mp4", *unwanted), k=len(wanted))
        assert places(pushed) == wanted


def test_the_compressed_index_and_few_candidates_give_the_same_moments(
    monkeypatch, model, recordings, folder
):
    monkeypatch.setattr(index, "MAX_EXACT_SAMPLES", 1)
    monkeypatch.setattr(ranking, "_MIN_NEAR_WINDOWS", 1)
    monkeypatch.setattr(ranking, "_NEAR_WINDOWS_PER_HIT", 1)
    with vclcli.Searcher(model, recordings) as searcher:
        assert places(searcher.query(like=(folder / "a.mp4", 13, 17), k=3)) == OTHER_EVENTS
        searcher.remove(folder / "b.mp4")
        searcher.add(write_scenes(Path("d.mp4"), [(10, 5), (EVENT, 4), (11, 2)]))
        found = searcher.query(like=(folder / "a.mp4", 13, 17), k=2)
        assert places(found) == [("c.mp4", 18, 22), ("d.mp4", 5, 9)]
        assert places(searcher.query(like="d.mp4@5-9", k=2)) == [("a.mp4", 13, 17), ("c.mp4", 18, 22)]


def test_a_set_with_too_many_windows_is_searched_by_its_segments(monkeypatch, model, folder):
    monkeypatch.setattr(division, "MAX_WINDOWS", 10)
    with vclcli.Searcher(model, folder) as searcher:
        matches = searcher.query(folder / "a.mp4", at=(13, 17), k=3)
    assert len(matches) == 3
    assert all(match.start % 10 == 0 for match in matches)


def test_short_videos_are_found_whole_unless_the_query_is_a_stretch(model, folder):
    write_scenes(Path("short/one.mp4"), [(10, 3), (EVENT, 4), (11, 2)])
    with vclcli.Searcher(model, "short") as searcher:
        assert places(searcher.query(write_scenes(Path("clip.mp4"), [(EVENT, 4)]))) == [("one.mp4", 0, 9)]
        assert places(searcher.query(folder / "a.mp4", at="13-17", k=1)) == [("one.mp4", 3, 7)]


def test_a_long_recording_does_not_break_up_the_short_videos_beside_it(model, folder):
    write_scenes(Path("mixed/one.mp4"), [(10, 3), (EVENT, 4), (11, 5)])
    shutil.copy(folder / "a.mp4", "mixed")
    with vclcli.Searcher(model, "mixed") as searcher:
        found = places(searcher.query(write_scenes(Path("clip.mp4"), [(EVENT, 4)]), k=50))
    assert [place for place in found if place[0] == "one.mp4"] == [("one.mp4", 0, 12)]


def test_a_filter_reaches_a_short_range_near_the_end_of_a_recording(model, folder):
    Path("list.csv").write_text(f"path,start,end,label\n{folder}/a.mp4,1,2,x\n{folder}/a.mp4,33,34,y")
    with vclcli.Searcher(model, vclcli.prepare("list.csv").data) as searcher:
        for label, start in (("x", 0), ("y", 24)):
            found = searcher.query(folder / "b.mp4", at="0-12", where=f"label={label}")
            assert places(found) == [("a.mp4", start, start + 12)]


def test_an_image_model_finds_moments_by_its_few_pictures(hf_folder, folder):
    found = vclcli.search(folder / "b.mp4", folder, at="7-10", weights=hf_folder("dinov2"), k=50)
    assert all(match.end - match.start >= 2.5 for match in found)
    assert any(match.start % 10 and match.end - match.start < 4 for match in found)


@pytest.mark.parametrize(
    ("words", "code", "phrase"),
    [
        (["--query", "a.mp4", "--at", "17-13"], 2, "must end after"),
        (["--query", "a.mp4", "--at", "5:00-5:06"], 1, "a.mp4"),
        (["--text", "a dog", "--at", "1-2"], 2, "--at picks"),
        (["--at", "1-2"], 2, "--at narrows a search"),
        (["--like", "a.mp4@13"], 2, "no time range"),
        (["--like", "me@home.mp4"], 1, "me@home.mp4: no such file"),
        (["--unlike", "a.mp4@13-17"], 2, "Add --query"),
        (["--like", "a.mp4", "--per-video", "0"], 2, "--per-video"),
        (["--like", "a.mp4", "--min-score", "80"], 2, "from -1 to 1"),
    ],
)
def test_wrong_calls_are_refused(vcl, monkeypatch, folder, recordings, run, words, code, phrase):
    monkeypatch.chdir(folder)
    vcl("retrieve", "--data", recordings, "--checkpoint", run, *words).assert_fails(code, phrase)


def find_moments(scores, length, takes=None):
    """The vectors lie on a circle, so that each span's own score is the one given."""
    scores, ids = np.array(scores, np.float32), np.arange(len(scores))
    vectors = np.stack([scores, np.sqrt(1 - scores**2)], axis=1)
    spans = Spans(ids, ids, ids + 1, np.zeros_like(ids) if takes is None else np.array(takes))
    stretches = Stretches(spans, vectors.__getitem__, length, 0, 0)
    return list(iter_moments(stretches, np.array([1, 0], np.float32), ids, 0, lambda _: False))


def test_neighbours_that_score_alike_join_and_slopes_are_no_hits():
    scores = [0.1, 0.3, 0.9, 0.88, 0.91, 0.87, 0.4, 0.2, 0.1, 0.6, 0.5, 0.1]
    assert [moment[:2] for moment in find_moments(scores, 1)] == [(2, 6), (9, 10)]
    assert [moment[:2] for moment in find_moments(scores, 1, [0] * 4 + [1] * 8)] == [(4, 6), (2, 4), (9, 10)]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9)), min_size=1, max_size=40), st.integers(1, 6))
def test_moments_stay_in_a_take_never_touch_and_come_best_first(spans, length):
    takes = np.cumsum([draw == 0 for _, draw in spans])
    moments = find_moments([score for score, _ in spans], length, takes)
    assert [moment.score for moment in moments] == sorted((moment.score for moment in moments), reverse=True)
    assert {takes[moment.first] for moment in moments} == set(takes)
    for first, stop, _ in moments:
        assert takes[first] == takes[stop - 1]
        assert stop - first >= min(length, (takes == takes[first]).sum())
    for earlier, later in combinations(sorted(moments), 2):
        assert earlier.stop < later.first or takes[earlier.first] != takes[later.first]


def test_a_stretch_keeps_the_order_of_its_windows_as_a_sample_keeps_that_of_its_clips():
    vectors = np.eye(2, dtype=np.float32)[[0, 1, 0]]
    forwards, backwards = pool_spans(vectors.__getitem__, np.array([0, 1]), np.array([2, 2]), time_order=2)
    # The mean is (1, 1), and the weights of half a cosine are 2 cos(45 degrees) and its negative.
    assert forwards == pytest.approx(np.array([1, 1, 2**0.5, -(2**0.5), 0, 0]) / 6**0.5)
    assert forwards @ backwards == pytest.approx(-1 / 3)
