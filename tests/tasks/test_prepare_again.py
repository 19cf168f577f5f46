"""A set remembers itself: a second `prepare` loses no video, option, side or edit."""

import gc
import os
import shutil
import signal
from pathlib import Path

import pytest

import vclcli
from tests.kit import commands, stored, videos
from tests.kit.commands import TINY_FLAGS
from tests.kit.steps import after_each_step

NAMES = [f"{label}/{label}{number}.mp4" for label in ("cat", "dog") for number in range(6)]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    videos.write_videos(root, *NAMES)
    (root / "dog/dog0.srt").write_text("1\n00:00:00,000 --> 00:00:00,400\nwoof\n")
    return root


@pytest.fixture(autouse=True)
def _videos(originals, tmp_path):
    shutil.copytree(originals, tmp_path / "vids")


def tags(data="data"):
    return stored.read_labels_and_splits(Path(data), "vids")


def held_out(found):
    return {name for name, (_, side) in found.items() if side == "test"}


def edit(changes):
    """`changes` gives new cells by file name."""
    stored.edit_manifest(Path("data"), lambda row: changes.get(Path(row["path"]).name, {}))


def piped(*names):
    return "\n".join(f"vids/{name}" for name in names).encode()


def test_piped_paths_remove_nothing_from_a_set_that_was_not_named(vcl):
    data = vcl("prepare", "-", "--json", stdin=piped(*NAMES)).json["data"]
    before = tags(data)
    os.unlink("vids/dog/dog1.mp4")
    again = vcl("prepare", "-", "--json", stdin=piped(NAMES[0])).json
    assert (again["data"], again["removed"], tags(data)) == (data, 0, before)

    videos.write_video(Path("elsewhere/x.mp4"), videos.make_blob_frames(99))
    assert vcl("prepare", f"vids/{NAMES[0]}", "elsewhere/x.mp4", "--json").json["data"] != data
    assert tags(data) == before

    assert vcl("prepare", "-", "--out", data, "--json", stdin=piped(*NAMES[:7])).json["removed"] == 5
    shutil.copy("elsewhere/x.mp4", "vids/dog/dog1.mp4")
    vcl("prepare", "-", "--out", data, stdin=piped(*NAMES))
    assert tags(data) == before


def test_more_piped_paths_never_change_the_labels_of_a_set():
    data = vclcli.prepare([f"vids/{name}" for name in NAMES]).data
    before = tags(data)
    videos.write_video(Path("elsewhere/x.mp4"), videos.make_blob_frames(99))
    assert vclcli.prepare(["vids", "elsewhere"]).data != data
    assert tags(data) == before


def test_piped_videos_that_have_moved_are_held_once():
    data = vclcli.prepare([f"vids/{name}" for name in NAMES]).data
    expected = {name.replace("dog/", "wolf/") for name in held_out(tags(data))}
    os.rename("vids/dog", "vids/wolf")
    result = vclcli.prepare(list(Path("vids").glob("*/*.mp4")))
    assert (result.data, result.videos, result.class_names) == (data, 12, ["cat", "wolf"])
    assert held_out(tags(data)) == expected


def test_under_splits_a_folder_that_is_gone_stays_while_it_is_listed():
    Path("list.txt").write_text("\n".join(f"{name} {name[:3]}" for name in NAMES))
    before = tags(vclcli.prepare("vids", "data", splits="list.txt").data)
    os.rename("vids/dog", "away")
    assert tags(vclcli.prepare("vids", "data").data) == before
    Path("list.txt").write_text("\n".join(f"{name} cat" for name in NAMES[:6]))
    assert vclcli.prepare("vids", "data").removed == 6


def test_a_drawn_split_outlasts_a_split_that_the_list_gives_to_another_video():
    def held_out_with(side):
        rows = [*(f"vids/{name},{name[:3]}," for name in NAMES), f"vids/new.mp4,cat,{side}"]
        Path("list.csv").write_text("\n".join(["path,label,split", *rows]))
        return held_out(tags(vclcli.prepare("list.csv", "data").data))

    drawn = held_out_with("")
    assert len(drawn) == 4
    videos.write_video(Path("vids/new.mp4"), videos.make_blob_frames(99))
    assert held_out_with("test") == held_out_with("test") == drawn | {"new.mp4"}
    assert held_out_with("train") == drawn


@pytest.mark.parametrize("where", ["list", "manifest"])
def test_an_edit_outlasts_an_adjusted_start(where):
    def first_label(start):
        Path("list.csv").write_text(f"path,label,start,end\nvids/{NAMES[0]},cat,{start},0.4")
        return stored.read_manifest_rows(vclcli.prepare("list.csv", "data").data)[0]["label"]

    assert first_label(0) == "cat"
    edit({"cat0.mp4": {"label": "lynx"} | ({"start": "0.1"} if where == "manifest" else {})})
    assert first_label(0.1 if where == "list" else 0) == "lynx"


@pytest.mark.parametrize("how", ["link", "emptied link", "mount", "list", "file link"])
def test_what_cannot_be_reached_keeps_its_entry_label_split_and_text(monkeypatch, tmp_path, how):
    source, disk = "vids", tmp_path / ("vids/dog" if how in ("mount", "list") else "disk")
    if "link" in how:
        os.rename("vids/dog", disk)
        links = {Path("vids/dog", each.name): each for each in disk.iterdir()} if how == "file link" else {}
        for link, target in (links or {Path("vids/dog"): disk}).items():
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(target)
    if how == "list":
        Path(source := "list.txt").write_text("\n".join(f"vids/{name} {name[:3]}" for name in NAMES))
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "ismount", lambda path: how == "mount" and path == disk)
        before = stored.read_folder_bytes(vclcli.prepare(source, "data").data)

    disk.rename("away")
    if how in ("emptied link", "mount"):
        disk.mkdir()
    result = vclcli.prepare(source, "data")
    assert (result.videos, result.removed, result.missing) == (12, 0, [])
    assert sum("cannot be reached" in each.reason for each in result.warnings) == 6
    after = stored.read_folder_bytes(result.data)
    assert after | {"left-out.csv": b""} == before | {"left-out.csv": b""}

    os.rename("away", disk)
    assert vclcli.prepare(source, "data").decoded == 0


def test_a_deleted_class_is_dropped_and_its_videos_come_back_in_their_splits():
    before = tags(vclcli.prepare("vids", "data", seed=5).data)
    os.rename("vids/dog", "away")
    assert vclcli.prepare("vids", "data").removed == 6
    assert tags().items() <= before.items()
    os.rename("away", "vids/dog")
    assert tags(vclcli.prepare("vids", "data").data) == before


def test_options_and_splits_stay_until_a_flag_changes_them(vcl):
    flags = ("--size", 32, "--seed", 3, "--test-share", 0.5, "--segment", 0.5, "--shots")
    vcl("prepare", "vids", "--out", "data", *flags)
    before, sides = stored.read_folder_bytes(Path("data")), tags()
    assert vcl("prepare", "vids", "--out", "data", "--json").json["decoded"] == 0
    assert stored.read_folder_bytes(Path("data")) == before

    assert vcl("prepare", "vids", "--out", "data", "--no-shots", "--json").json["decoded"] == 12
    assert (tags(), stored.read_stored_frames(Path("data")).shape[2]) == (sides, 32)
    redrawn = held_out(tags(vclcli.prepare("vids", "data", seed=4).data))
    assert len(redrawn) == 6
    assert redrawn != held_out(sides)
    assert tags(vclcli.prepare("vids", "data", overwrite=True).data) == tags(vclcli.prepare("vids").data)


def test_a_test_share_is_advised_only_where_it_would_hold_videos_out(vcl):
    vclcli.prepare("vids", "data", labels=False)
    edit({"cat0.mp4": {"label": "cat"}, "dog0.mp4": {"label": "dog"}})
    assert "--test-share" in vcl("prepare", "vids", "--out", "data").stderr
    Path("list.csv").write_text("\n".join(f"{name},{name[:3]},train" for name in NAMES))
    assert "--test-share" not in vcl("prepare", "vids", "--out", "data", "--splits", "list.csv").stderr


def test_the_lists_of_a_split_are_remembered(vcl):
    Path("split.csv").write_text(
        "\n".join(["path,label,split", "cat0,a,test", "cat1,a,train", "dog0,b,train"])
    )
    before = tags(vclcli.prepare("vids", "data", splits="split.csv").data)
    assert tags(vclcli.prepare("vids", "data").data) == before
    os.unlink("split.csv")
    vcl("prepare", "vids", "--out", "data").assert_fails(2, "split.csv", "--splits")
    assert tags() == before


def test_a_video_keeps_its_split_under_a_new_name_and_in_a_new_class():
    before = tags(vclcli.prepare("vids", "data").data)
    moved = {name: f"{'cat' if name[0] == 'd' else 'dog'}/{number}.mp4" for number, name in enumerate(NAMES)}
    for old, new in moved.items():
        shutil.copyfile(f"vids/{old}", f"vids/{new}")
        os.unlink(f"vids/{old}")
    assert held_out(tags(vclcli.prepare("vids", "data").data)) == {moved[name] for name in held_out(before)}


@pytest.mark.parametrize("has_history", [True, False], ids=["now", "as in vcl 0.1"])
def test_edits_of_the_manifest_stay(has_history):
    before = tags(vclcli.prepare("vids", "data").data)
    tested, trained = min(held_out(before)), max(before.keys() - held_out(before))
    changes = {tested: {"label": "lynx", "split": "train"}, trained: {"split": "test", "group": "mine"}}
    edit({Path(name).name: cells for name, cells in changes.items()} | {"dog0.mp4": {"split": "unused"}})
    if not has_history:
        os.unlink("data/.history.jsonl")
    edited = tags()
    videos.write_video(Path("vids/cat/new.mp4"), videos.make_blob_frames(99))
    for size in (None, None, 32):
        assert edited.items() < tags(vclcli.prepare("vids", "data", size=size).data).items()
    assert [row["group"] for row in stored.read_manifest_rows(Path("data"))].count("mine") == 1

    os.renames(f"vids/{tested}", "vids/bird/a.mp4")  # the source now says something new
    assert tags(vclcli.prepare("vids", "data").data)["bird/a.mp4"] == ("bird", "train")


def test_a_slip_in_the_manifest_is_named_and_costs_no_edit(vcl):
    vclcli.prepare("vids", "data")
    edit({"cat0.mp4": {"label": "lynx"}, "cat1.mp4": {"split": "tset"}})
    before = stored.read_folder_bytes(Path("data"))
    vcl("prepare", "vids", "--out", "data").assert_fails(1, "manifest.csv, row 3", "tset")
    assert stored.read_folder_bytes(Path("data")) == before


def test_the_summary_names_the_classes_and_the_flag_for_folders_that_are_none(vcl):
    shown = vcl("prepare", "vids", "--out", "data").stdout
    assert "2 classes: cat, dog\n" in shown
    assert "--no-labels" in shown
    for flags in (["--no-labels"], []):
        assert "--no-labels" not in vcl("prepare", "vids", "--out", "data", *flags).stdout
        assert set(tags().values()) == {("", "train")}


def test_a_run_outlives_a_prepare_that_drops_its_videos():
    vclcli.prepare("vids", "data")
    streaming = ("--set", "memory_gb=0", "--set", "workers=1", "--set", "save_seconds=0")
    process = commands.start_vcl(
        "pretrain", "--data", "data", "--out", "run", "--steps", 20, *TINY_FLAGS, *streaming
    )
    commands.wait_for(Path("run/checkpoint.pt").exists)
    process.send_signal(signal.SIGSTOP)
    shutil.rmtree("vids/dog")
    assert vclcli.prepare("vids", "data").removed == 6
    process.send_signal(signal.SIGCONT)
    assert "Trained 20 steps" in commands.wait_for_result(process).stdout
    vclcli.prepare("vids", "data")
    assert len(list(Path("data").glob("store/*/*.vcl"))) == 6


def test_a_resumed_run_outlives_a_prepare_that_drops_its_target(data, run):
    def drop_the_dogs(_):
        if os.path.exists("vids/dog"):
            gc.collect()
            shutil.rmtree("vids/dog")
            assert commands.wait_for_result(
                commands.start_vcl("prepare", "vids", "--out", "data", "--json")
            ).json["removed"]

    target, streaming = vclcli.prepare("vids", "data").data, {"memory_gb": 0, "workers": 0}
    vclcli.finetune(data, run, "run", target=target, settings=streaming, steps=1)
    with after_each_step(drop_the_dogs):
        assert vclcli.finetune(data, run, "run", target=target, steps=6, resume=True).steps == 6
    assert not os.path.exists("vids/dog")
