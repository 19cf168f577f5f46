"""Folders that were never prepared, and sets that are too small for a model."""

import os
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

import vclcli
from tests.kit import videos
from tests.kit.frozen import list_frame_model_flags, load_sampling_model
from tests.kit.stored import read_folder_bytes
from vclcli.data.build.footage import open_footage
from vclcli.data.store.entry_format import StoreSettings, read_header
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.shrunk import require_store_size

NEEDS = SimpleNamespace(store_settings=StoreSettings(40, sampled_frames=2), min_store_size=40)


def list_entries():
    return sorted(Path("vcl-work/indexes").glob("*/store/*/*.vcl"))


def list_headers(data):
    return [read_header(data.store.get_path(key)) for key in data.entry_keys]


def test_a_folder_is_searched_as_its_prepared_set_would_be(vcl, library, data, run):
    before = read_folder_bytes(library)
    command = ("retrieve", "--checkpoint", run, "--query", library / "test/cat/cat4.mp4", "--k", 20, "--json")
    assert vcl(*command, "--data", library).rows == vcl(*command, "--data", data).rows
    assert vclcli.retrieve(library, run).recall == vclcli.retrieve(data, run).recall
    assert read_folder_bytes(library) == before
    (cache,) = Path("vcl-work/indexes").iterdir()
    vcl("pretrain").assert_fails(2, "no prepared data here")
    for folder in (library, cache):
        vcl("pretrain", "--data", folder).assert_fails(2, "not prepared data")


def test_the_cache_and_the_index_follow_the_folder(vcl, tmp_path, needs):
    first, second, third = videos.write_videos(tmp_path, "a/1.mp4", "a/2.mp4", "b/3.mp4")
    Path("a/bad.mp4").write_text("This is no video.")

    def embed(**changes):  # The workspace lies inside the folder.
        result = vcl("embed", "--data", ".", *list_frame_model_flags(needs, **changes))
        assert (result.exit_code, result.stderr.count("Skipped")) == (0, 1), result.stderr
        return result.stderr

    assert "Indexing 3 samples" in embed()
    assert "Indexing 3 samples" in embed(test_clips=1)
    (marker,) = Path("vcl-work").rglob("*.skip")
    marker.write_text("it was not tried again")
    again = embed()
    assert ("Indexing" in again, "not tried again" in again) == (False, True)

    shutil.copy(third, first)
    second.rename("b/new.mp4")
    third.unlink()
    assert "Indexing 2 samples" in embed()
    assert len(list_entries()) == 2


def test_two_commands_share_a_cache_and_keep_each_others_entries(tmp_path, monkeypatch):
    paths = videos.write_videos(tmp_path / "videos", "1.mp4", "2.mp4")
    monkeypatch.setenv("VCL_HOME", str(tmp_path / "videos/work"))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: open_footage("videos", NEEDS), range(2))
    assert first.entry_keys == second.entry_keys
    paths[0].unlink()
    assert open_footage("videos", NEEDS).paths == [str(paths[1])]
    assert len(list_headers(first)) == 2

    monkeypatch.delenv("VCL_HOME")  # The other workspace's cache holds no videos.
    halves = open_footage("videos", NEEDS, segment=0.24)
    assert (halves.samples().starts.tolist(), list_headers(halves)[0].frames) == ([0, 0.24], 4)
    assert open_footage(paths[1], NEEDS).paths == [str(paths[1])]


def test_a_folder_without_videos_is_refused(tmp_path):
    Path("notes.txt").write_text("Nothing to see.")
    with pytest.raises(vclcli.UsageError, match="holds no videos"):
        open_footage(tmp_path, NEEDS)
    assert not Path("vcl-work").exists()
    Path("a.mp4").touch()
    with pytest.raises(vclcli.VclError, match=r"No video could be read.*a\.mp4: the file is empty"):
        open_footage(tmp_path, NEEDS)


def test_a_small_store_is_read_from_its_sources_or_refused(vcl, tmp_path):
    whole, _ = videos.write_videos(tmp_path / "my videos", "1.mp4", "2.mp4")
    tiny = videos.write_video(tmp_path / "my videos/3.mp4", videos.make_numbered_frames(12, 20, 16))
    Path("my videos/list.csv").write_text("path,label,start,end\n1.mp4,a,,\n2.mp4,b,0.1,0.4\n3.mp4,b,,\n")
    data = PreparedData.open(vclcli.prepare("my videos/list.csv", "set", size=16).data)
    before = read_folder_bytes(data.folder)
    tiny.rename("away.mp4")  # It was never scaled down, so it is not needed.
    os.utime(whole, (0, 0))  # It is still the same video.

    view = open_footage("set", NEEDS)
    assert [(each.height, each.frames) for each in list_headers(view)] == [(40, 2), (40, 2), (16, 12)]
    assert view.manifest.drop(columns="entry").equals(data.manifest.drop(columns="entry"))
    assert (view.folder, read_folder_bytes(data.folder)) == (data.folder, before)

    videos.write_video(whole)
    with pytest.raises(vclcli.VclError, match=r"1\.mp4: it has changed.*--size 40"):
        open_footage("set", NEEDS)
    with pytest.raises(vclcli.UsageError) as refusal:
        require_store_size(data, 40)
    assert vcl(*shlex.split(str(refusal.value).split("`")[1])[1:]).exit_code == 0
    require_store_size(PreparedData.open(data.folder), 40)


def test_a_video_that_prepare_could_not_reach_stays_too_small(tmp_path):
    videos.write_videos(tmp_path, "here/1.mp4", "drive/2.mp4")
    Path("list.csv").write_text("path\nhere/1.mp4\ndrive/2.mp4\n")
    vclcli.prepare("list.csv", "set", size=16)
    Path("drive").rename("unplugged")
    assert vclcli.prepare("list.csv", "set", size=40).videos == 2
    with pytest.raises(vclcli.VclError, match=r"could not reach.*2\.mp4: it is gone"):
        open_footage("set", NEEDS)


def test_queries_and_added_videos_get_the_pixels_of_the_folder(tmp_path, needs):
    (path,) = videos.write_videos(tmp_path / "videos", "1.mp4")
    vclcli.prepare("videos", "set", size=16)
    model = load_sampling_model(needs("adapt")["weights"])
    for data in ("videos", "set"):
        with vclcli.Searcher(model, data) as searcher:
            searcher.add(shutil.copy(path, "added.mp4"))
            assert [match.score for match in searcher.query(shutil.copy(path, "query.mp4"))] == [1, 1]
    assert [read_header(entry).height for entry in list_entries()] == [40, 40]


def test_a_set_s_own_samples_are_read_from_the_sources_unless_they_overlap(tmp_path):
    for name in "12":
        videos.write_video(tmp_path / f"{name}.mp4", videos.make_numbered_frames(50))
    rows = ["1.mp4,a,0,0.4", "1.mp4,b,0.4,2", "2.mp4,a,0,1.2", "2.mp4,b,0.8,2"]
    Path("list.csv").write_text("\n".join(["path,label,start,end", *rows]))
    data = PreparedData.open(vclcli.prepare("list.csv", "set").data)
    view = open_footage("set", NEEDS)
    assert view.entry_keys[2:] == data.entry_keys[2:]
    with view.store.open(view.entry_keys[0]) as video:
        assert video.timestamps.tolist() == pytest.approx([0, 0.2, 0.4, 1.2])
        assert videos.read_frame_numbers(video.read_frames(video.timestamps, 40)) == [2, 7, 20, 40]


def test_a_lossless_entry_reads_back_after_a_compressed_one_of_its_size(tmp_path):
    videos.write_video(tmp_path / "videos/1.mp4", [videos.make_quadrant_frame()] * 5)
    dense = SimpleNamespace(store_settings=StoreSettings(48), min_store_size=0)
    sampled = SimpleNamespace(store_settings=StoreSettings(48, sampled_frames=1), min_store_size=0)

    def read_colours():
        colours = []
        for needs in (dense, sampled, dense):
            with open_footage("videos", needs).samples()[0].open() as video:
                colours.append(videos.read_quadrant_colours(video.read_frames(video.timestamps, 48)[0]))
        return colours

    with ThreadPoolExecutor(1) as pool:  # A new thread has new decoders.
        assert pool.submit(read_colours).result() == ["RGBW"] * 3
