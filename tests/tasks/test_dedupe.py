import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import vclcli
from tests.kit import videos
from vclcli.inference.search.knn import l2_normalize
from vclcli.tasks.dedupe import index, matching
from vclcli.tasks.dedupe.align import align
from vclcli.tasks.dedupe.bars import find_picture
from vclcli.tasks.dedupe.geometry import keep_edges, refine_geometry, search_geometry
from vclcli.tasks.dedupe.signature import Signature
from vclcli.tasks.dedupe.timing import Line, Videos


def film(seed, count=100, motion=None):
    """Frames (T, 60, 80, 3)."""
    return np.stack(list(videos.make_blob_frames(seed, count, 80, 60, motion)))


def resize(frames, width, height, box=None):
    return np.stack([Image.fromarray(frame).resize((width, height), box=box) for frame in frames])


def add_logo(frames):
    marked = frames.copy()
    marked[:, 4:16, 58:76] = 255
    marked[:, 8:12, 63:71] = 0
    return marked


def change_speed(frames, speed):
    return frames[np.arange(0, len(frames), speed).astype(int)]


def find_pairs(folder):
    pairs = vclcli.dedupe(vclcli.prepare(folder, folder.with_name("data"), labels=False).data)
    return {(Path(pair.path).stem, Path(pair.other).stem): pair for pair in pairs}


def get_ranges(pair):
    return [pair.start, pair.end, pair.other_start, pair.other_end]


# Each edit comes with the changes and the speed that it should be reported with.
EDITS = {
    "cropped": (lambda frames: frames[:, 18:, :56], {"cropped"}, 1),
    "zoomed": (lambda frames: resize(frames, 80, 60, (17, 4, 73, 46)), {"cropped"}, 1),
    "letterboxed": (lambda frames: np.pad(frames, ((0, 0), (20, 20), (0, 0), (0, 0))), {"letterboxed"}, 1),
    "pillarboxed": (
        lambda frames: np.pad(frames, ((0, 0), (0, 0), (60, 60), (0, 0)), constant_values=255),
        {"letterboxed"},
        1,
    ),
    "logo": (add_logo, {"logo"}, 1),
    "grey": (
        lambda frames: (frames @ [0.3, 0.59, 0.11]).astype(np.uint8)[..., None].repeat(3, -1),
        {"grey"},
        1,
    ),
    "slower": (lambda frames: change_speed(frames, 0.8), set(), 0.8),
    "faster": (lambda frames: change_speed(frames, 1.25), set(), 1.25),
    "resized": (lambda frames: resize(frames, 48, 36), {"smaller"}, 1),
    "mirrored": (lambda frames: resize(frames[:, :, ::-1], 64, 48), {"mirrored", "smaller"}, 1),
    "everything": (
        lambda frames: add_logo(resize(change_speed(frames[25:], 1.2)[:, 6:54, 16:][:, :, ::-1], 80, 60)),
        {"trimmed", "cropped", "mirrored", "logo"},
        1.2,
    ),
}


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    """The pairs among one original and one copy for each edit. All originals are from one fixed camera."""
    folder = tmp_path_factory.mktemp("edited") / "videos"
    for motion, (name, (edit, _, _)) in enumerate(EDITS.items()):
        frames = film(0, motion=motion)
        videos.write_video(folder / f"original-{name}.mp4", frames)
        videos.write_video(folder / f"{name}.mp4", edit(frames))
    return find_pairs(folder)


def test_each_copy_is_paired_with_its_original_alone_and_comes_second(edited):
    assert set(edited) == {(f"original-{name}", name) for name in EDITS}
    assert [pair.group for pair in edited.values()] == list(range(1, len(EDITS) + 1))
    assert all(pair.best == pair.path for pair in edited.values())


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_named_and_both_ranges_are_right(edited, name):
    _, changes, speed = EDITS[name]
    pair = edited[f"original-{name}", name]
    start = 1 if "trimmed" in changes else 0
    assert set(pair.changes) == changes
    assert pair.speed == pytest.approx(speed, abs=0.011)
    assert get_ranges(pair) == pytest.approx([start, 4, 0, (4 - start) / speed], abs=0.06)


def test_the_command_prints_groups_and_marks_leaks(vcl, tmp_path):
    def make(name, frames, **encoding):
        videos.write_video(tmp_path / "videos" / name, frames, **encoding)

    for seed in range(3):
        make(f"train/{seed}.mp4", film(seed))
    make("test/re-encoded.avi", film(0), codec="mpeg4", b="30k")
    make("train/[b]trimmed.mp4", film(0)[37:80, :, ::-1])
    make("train/half-rate.mp4", resize(film(1)[::2], 64, 48), rate=12.5)
    make("test/another-day.mp4", film(2, motion=99))
    vcl("prepare", "videos")
    rows = vcl("dedupe", "--json").rows
    found = {(os.path.basename(row["path"]), os.path.basename(row["other"])): row for row in rows}
    assert {pair: (row["group"], row["crosses_split"]) for pair, row in found.items()} == {
        ("0.mp4", "re-encoded.avi"): (1, True),
        ("re-encoded.avi", "[b]trimmed.mp4"): (1, True),
        ("0.mp4", "[b]trimmed.mp4"): (1, False),
        ("1.mp4", "half-rate.mp4"): (2, False),
    }
    trimmed = found["0.mp4", "[b]trimmed.mp4"]
    assert [trimmed[key] for key in ("start", "other_start", "seconds")] == pytest.approx([1.48, 0, 1.72])
    assert trimmed["changes"] == ["trimmed", "mirrored"]

    lines = [" ".join(line.split()) for line in vcl("dedupe").stdout.splitlines()]
    assert lines[1] == "1 best train 0:00.0-0:04.0 videos/train/0.mp4"
    assert lines[3].endswith(
        "train 0:00.0-0:01.7 0:01.5-0:03.2 trimmed, mirrored videos/train/[b]trimmed.mp4"
    )
    assert lines[4] == "2 best train 0:00.0-0:04.0 videos/train/1.mp4"
    assert lines[-1] == "Found 2 groups with 4 pairs, 2 across the split"

    highest = max(row["score"] for row in rows)
    assert {row["score"] for row in vcl("dedupe", "--json", "--threshold", highest).rows} == {highest}


def test_excerpts_of_one_recording_form_separate_groups_and_a_shared_middle_is_found(tmp_path):
    recording = np.concatenate([film(0, 100, motion) for motion in range(8)])
    for name, frames in {
        "recording": recording,
        "early": recording[50:130],
        "early-again": recording[60:130, :, ::-1],
        "late": change_speed(recording[650:750], 0.8),
        "remix": np.concatenate([film(1, 50), change_speed(recording[200:550], 1.25), film(0, 75, 50)]),
    }.items():
        videos.write_video(tmp_path / f"videos/{name}.mp4", frames)
    pairs = find_pairs(tmp_path / "videos")
    groups = {pair.group: set() for pair in pairs.values()}
    for names, pair in pairs.items():
        groups[pair.group] |= set(names)
    assert sorted(map(sorted, groups.values())) == [
        ["early", "early-again", "recording"],
        ["late", "recording"],
        ["recording", "remix"],
    ]
    assert {Path(pair.best).stem for pair in pairs.values()} == {"recording"}
    assert get_ranges(pairs["recording", "late"]) == pytest.approx([26, 30, 0, 5], abs=0.06)
    assert get_ranges(pairs["recording", "remix"]) == pytest.approx([8, 22, 2, 13.2], abs=0.3)


def test_a_loop_and_a_slide_show_match_their_copies_from_end_to_end(tmp_path):
    loop = np.tile(film(0, 60), (6, 1, 1, 1))
    slides = np.stack([film(seed, 1)[0] for seed in range(1, 13)])
    for name, frames, rate in (("loop", loop, 25), ("slides", slides, 0.5)):
        videos.write_video(tmp_path / f"videos/{name}.mp4", frames, rate=rate)
        videos.write_video(tmp_path / f"videos/{name}-small.mp4", resize(frames, 64, 48), rate=rate)
    ranges = {names: get_ranges(pair) for names, pair in find_pairs(tmp_path / "videos").items()}
    assert ranges == {("loop", "loop-small"): [0, 14.4] * 2, ("slides", "slides-small"): [0, 24] * 2}


def test_the_checks_grow_in_line_with_the_videos_of_a_fixed_camera(tmp_path, monkeypatch):
    for motion in range(24):
        videos.write_video(tmp_path / f"videos/{motion}.mp4", videos.make_blob_frames(0, 50, motion=motion))
    checks = []
    monkeypatch.setattr(matching, "align", lambda *arguments: checks.append(1) or align(*arguments))
    assert find_pairs(tmp_path / "videos") == {}
    assert 24 <= len(checks) <= 7 * 24  # There are 276 pairs.


def test_later_repeats_of_an_exercise_are_no_copy_but_a_trimmed_part_is():
    rng = np.random.default_rng(0)
    scene, cycle = rng.uniform(80, 170, (8, 8)), rng.normal(0, 20, (3, 8, 8))
    phases = np.arange(200)[:, None] * 2 * np.pi / 25 + [0, 1, 2]
    take = scene + np.tensordot(np.sin(phases), cycle, 1) + rng.normal(0, 2, (200, 8, 8))
    frames = np.kron(take, np.ones((4, 4))).clip(0, 255).astype(np.uint8)
    first, repeat, part = (
        Signature(frames[start : start + 80], np.arange(80) / 25, 3.2, 0.04, is_still=False)
        for start in (0, 100, 30)
    )
    assert align(Videos(first, repeat), Line(1, 0), 1.6).score == 0
    found = align(Videos(first, part), Line(1, -1.1), 2)
    assert (found.score, *found.span) == pytest.approx((1, 1.2, 3.2), abs=0.01)


def test_stills_and_single_frames(tmp_path):
    for name, frames in {
        "a": film(0, 1).repeat(20, 0),
        "b": film(0, 1),
        "c": film(1, 1).repeat(20, 0),
        "c-cropped": film(1, 1).repeat(20, 0)[:, 4:50, 18:],
        "c-another-day": film(1, 1, motion=5).repeat(20, 0),
        "black": np.zeros((10, 48, 64, 3), np.uint8),
    }.items():
        videos.write_video(tmp_path / f"videos/{name}.mp4", frames)
    assert set(find_pairs(tmp_path / "videos")) == {("a", "b"), ("c", "c-cropped")}


def test_one_video_has_no_duplicate(tmp_path):
    assert vclcli.dedupe(vclcli.prepare(videos.write_video(tmp_path / "a.mp4")).data) == []


@settings(max_examples=25)
@given(st.floats(0.7, 1), st.floats(0.7, 1), st.floats(0, 1), st.floats(0, 1), st.booleans())
def test_any_crop_is_located(width, height, across, down, mirrored):
    coarse = np.random.default_rng(0).integers(256, size=(4, 9, 9), dtype=np.uint8)
    pictures = resize(coarse, 200, 200)
    left, top = across * (1 - width), down * (1 - height)
    box = np.array([left, top, left + width, top + height]).clip(0, 1)
    whole, crop = resize(pictures, 32, 32), resize(pictures, 32, 32, tuple(200 * box))
    frames = [each.astype(np.float32) for each in (whole, crop[..., ::-1] if mirrored else crop)]
    geometry = refine_geometry(search_geometry(*map(keep_edges, frames))[0], *frames, keep_edges)
    assert geometry.mirrored == mirrored
    assert geometry.boxes[0] == pytest.approx(box, abs=0.01)


def test_bars_may_hold_a_logo_but_a_wall_or_a_dark_sky_is_no_bar():
    frames = np.random.default_rng(0).uniform(50, 200, (4, 100, 100)).astype(np.float32)
    barred, wall, sky = frames.copy(), frames.copy(), frames.copy()
    barred[:, :20] = barred[:, 80:] = 0
    barred[:, 5:15, 70:95] = 255
    wall[:, :, :30] = 120
    sky[:, np.arange(100)[:, None] < 10 + np.arange(100) // 3] = 0
    assert find_picture(barred) == (0, 0.2, 1, 0.8)
    assert find_picture(wall) == find_picture(sky) == (0, 0, 1, 1)


@pytest.mark.parametrize("max_flat_centroids", [4096, 8], ids=["one level", "two levels"])
def test_the_index_finds_the_near_vector_of_another_owner(monkeypatch, max_flat_centroids):
    monkeypatch.setattr(index, "_MAX_FLAT_CENTROIDS", max_flat_centroids)
    monkeypatch.setattr(index, "_CELL_SIZE", 16)
    rng = np.random.default_rng(0)
    originals = l2_normalize(rng.normal(size=(2000, 16)))
    vectors = np.concatenate([originals, l2_normalize(originals + rng.normal(0, 0.04, originals.shape))])
    scores, rows = index.CellIndex(vectors, np.arange(4000)).search(originals, np.arange(2000), 2)
    assert np.mean(rows[np.arange(2000), scores.argmax(axis=1)] == np.arange(2000, 4000)) > 0.97
