import json
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
import timm
import torch
from PIL import Image

import vclcli
from tests.kit import videos
from tests.kit.clips import play
from tests.kit.commands import TINY
from tests.kit.sounds import PITCHES, find_audible_range, silence, tone, write_wav
from tests.kit.stored import load_run_weights, read_manifest_rows
from tests.kit.turns import red_beside_blue, write_turns
from vclcli.tasks.plots import heatmap_overlay


@pytest.fixture(scope="module")
def lvs(voices, tmp_path_factory):
    settings = TINY | {"frames": 1, "size": 48, "read_size": 48, "batch_size": 6, "sound_seconds": 0.5}
    return vclcli.pretrain("ez-vsl", voices, tmp_path_factory.mktemp("lvs"), settings=settings, steps=100).run


@pytest.fixture(scope="module")
def turns(tmp_path_factory):
    return write_turns(tmp_path_factory.mktemp("turns") / "turns.mp4")


def test_the_peak_follows_the_sound_and_silence_has_no_source(vcl, lvs, turns):
    rows = vcl("localize", turns, "--checkpoint", lvs, "--json").rows
    assert [row["time"] for row in rows] == [number / 2 for number in range(12)]
    red, nothing, blue = rows[2], rows[6], rows[10]
    assert red["box"][0] <= red["x"] < 0.5 < blue["x"] <= blue["box"][2]
    assert nothing == {"path": str(turns), "time": 3, "x": None, "y": None, "box": None, "score": 0}

    # Only the best match passes this threshold.
    best = max(rows, key=lambda row: row["score"])
    table = vcl("localize", turns, "--checkpoint", lvs, "--min-score", best["score"] - 1e-4).stdout
    heading, *lines = table.splitlines()[-13:]
    assert heading.split() == ["Time", "(s)", "X", "Y", "Score", "Left", "Top", "Right", "Bottom"]
    shown = [float(cell) for cell in lines[rows.index(best)].split()]
    assert shown == pytest.approx(
        [best["time"], best["x"], best["y"], best["score"], *best["box"]], abs=0.006
    )
    weaker = [line for line, row in zip(lines, rows, strict=True) if row["score"] < best["score"] - 1e-3]
    assert len(weaker) >= 6
    assert all(line.endswith("no source") for line in weaker)


def test_a_stretch_keeps_the_times_of_the_video(vcl, lvs, turns, monkeypatch):
    monkeypatch.setattr(heatmap_overlay, "SHORT_SIDE", 48)
    rows = vcl("localize", turns, "--checkpoint", lvs, "--at", "3.2-0:05", "--out", ".", "--json").rows
    assert [(row["time"], row["x"] is None) for row in rows] == [
        (3.2, True),
        (3.7, True),
        (4.2, False),
        (4.7, False),
    ]
    assert rows[-1]["x"] > 0.5
    played = play("turns-localized.mp4")
    assert (len(played.pictures), played.seconds) == (45, 1.8)
    assert played.find_audible_range() == pytest.approx((0.8, 1.8), abs=0.03)


def test_a_stretch_is_scored_only_if_it_has_the_annotated_frame(vcl, lvs, turns):
    Path("boxes.json").write_text(json.dumps([{"file": "turns", "bbox": [[0.5, 0, 1, 1]]}]))
    command = ("localize", turns, "--checkpoint", lvs, "--truth", "boxes.json", "--json", "--at")
    assert vcl(*command, "4.5-6").json["ciou"] == 100
    vcl(*command, "0-2").assert_fails(2, "the annotated frame is not in that stretch")


def test_rows_and_the_overlay_skip_a_jump_of_the_clock(lvs, tmp_path, monkeypatch):
    monkeypatch.setattr(heatmap_overlay, "SHORT_SIDE", 48)
    times = [*np.arange(25) / 25, *1801 + np.arange(25) / 25]
    path = videos.write_timed_video(tmp_path / "a.mkv", times, sounds=[(1801, np.sin(np.arange(8000)) / 2)])
    rows = vclcli.localize(path, lvs, ".")
    assert [(row.time, row.x is None) for row in rows[::2]] == [(0, True), (1801, False)]
    with av.open("a-localized.mp4") as film:
        assert film.streams.video[0].frames == 50
        wave = np.concatenate([frame.to_ndarray()[0] for frame in film.decode(audio=0)])
    assert find_audible_range(wave, 48_000) == pytest.approx((1, 2), abs=0.05)


def test_the_overlay_keeps_the_sound_and_replaces_nothing_unasked(vcl, lvs, turns, monkeypatch):
    monkeypatch.setattr(heatmap_overlay, "SHORT_SIDE", 96)  # Frames are still enlarged, but encode quickly.
    command = ("localize", turns, "--checkpoint", lvs, "--out", ".")
    assert vcl(*command).exit_code == 0
    with av.open("turns-localized.mp4") as film:
        wave = np.concatenate([frame.to_ndarray()[0] for frame in film.decode(audio=0)])
        film.seek(0)
        frames = [frame.to_image().resize((128, 48)) for frame in film.decode(video=0)]
    assert find_audible_range(wave[3 * 48_000 :], 48_000) == pytest.approx((1, 3), abs=0.05)
    change = (
        np.abs(np.array(frames, float) - list(red_beside_blue(150))).reshape(150, 48, 2, -1).mean(axis=(1, 3))
    )
    assert change[25, 0] > 2 * change[25, 1]
    assert change[125, 1] > 2 * change[125, 0]
    vcl(*command).assert_fails(2, "turns-localized.mp4", "--overwrite")
    before = Path("turns-localized.mp4").read_bytes()
    assert vcl(*command, "turns-localized.mp4", "--overwrite", "--rate", 0.2).exit_code == 0
    assert Path("turns-localized.mp4").read_bytes() == before


def test_a_picture_with_a_sound_file(vcl, lvs, tmp_path):
    Image.fromarray(next(red_beside_blue(1))).save("a.png")
    command = ("localize", "a.png", "--checkpoint", lvs, "--json")
    vcl(*command).assert_fails(2, "--audio")
    for tint, right in (("red", False), ("blue", True)):
        rows = vcl(*command, "--audio", write_wav(tmp_path / "b.wav", tone(PITCHES[tint], 1))).rows
        assert [row["x"] > 0.5 for row in rows] == [right] * 2
    assert (
        vcl(*command, "--audio", write_wav(tmp_path / "b.wav", silence(0.5)), "--out", "films").json["x"]
        is None
    )


def test_a_mute_video_and_a_run_that_cannot_localize(vcl, lvs, run, tmp_path):
    mute = videos.write_video(tmp_path / "mute.mp4")
    outcome = vcl("localize", mute, "--checkpoint", lvs, "--json")
    assert outcome.json["box"] is None
    assert "has no audio" in outcome.stderr
    vcl("localize", mute, "--checkpoint", run).assert_fails(2, "vcl pretrain lvs")


def test_scores_stand_beside_both_baselines(vcl, lvs, turns):
    entries = [{"file": name, "bbox": [[0.5, -3e16, 1, 1]]} for name in ("turns", "absent")]
    Path("truth.json").write_text(json.dumps(entries), "utf-8-sig")
    score = vcl("localize", turns, "--checkpoint", lvs, "--truth", "truth.json", "--json").json
    assert (score["annotated"], score["present"], score["ciou"]) == (2, 1, 100)
    assert score["whole_picture"] == {"ciou": 100, "auc": 52.5}  # an overlap of 1/2
    assert score["centre_prior"] == {"ciou": 0, "auc": 32.5}  # of 1/3
    assert "median" in score["rule"]


def test_boxes_of_a_training_video_are_scored_apart(vcl, lvs):
    trained_on = next(
        row for row in read_manifest_rows(Path(vclcli.info(lvs).data)) if row["split"] == "train"
    )
    shutil.copyfile(trained_on["path"], "copy.mp4")
    Path("truth.json").write_text(json.dumps([{"file": "copy", "bbox": [[0, 0, 0.5, 1]]}]))
    command = ("localize", "copy.mp4", "--checkpoint", lvs, "--truth", "truth.json")
    score = vcl(*command, "--json").json
    assert (score["ciou"], score["present"], score["seen_in_training"]["present"]) == (None, 0, 1)
    assert vcl(*command).stdout.startswith("Seen in training, so no true score")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", "[{", "not valid JSON"),
        ("a.json", '[{"file": "a", "bbox": [[1, 2]]}]', "entry 1"),
        ("a.json", '[{"file": "a", "bbox": [[10, 20, 90, 90]]}]', "pixels"),
        ("a.json", '[{"file": "other", "bbox": [[0, 0, 1, 1]]}]', "must be called other"),
        ("a.xml", "<a><bbox><xmin>1</xmin></bbox></a>", "lacks a number"),
    ],
)
def test_faulty_truth(vcl, lvs, library, name, text, cause):
    Path(name).write_text(text)
    vcl("localize", library, "--checkpoint", lvs, "--truth", name).assert_fails(1, name, cause)


def test_existing_weights_are_frozen(voices):
    start = timm.create_model("resnet10t").state_dict()
    torch.save(start, "start.pth")
    settings = {"image_model": "resnet10t", "size": 64, "batch_size": 4}
    run = vclcli.pretrain("lvs", voices, weights="start.pth", settings=settings, steps=3).run
    for key in ("layer4.0.conv1.weight", "bn1.running_mean"):
        assert torch.equal(load_run_weights(run)[f"encoder.backbone.frames.net.{key}"], start[key])
    assert vclcli.info(run).settings["frames"] == 1


def test_rows_reach_a_pipe_while_a_terminal_shows_progress(vcl, lvs, turns, monkeypatch):
    monkeypatch.setattr("vclcli.support.reporting.console._force_terminal", True)
    assert len(vcl("localize", turns, "--checkpoint", lvs, "--json").rows) == 12
