import asyncio
import io
import shlex
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import vclcli
from tests.kit import videos
from tests.kit.commands import wait_for
from vclcli.data.store.prepared import PreparedData
from vclcli.tasks.serve.excerpts import Excerpts
from vclcli.tasks.serve.recordings import Recordings, Stretch

HALL = "train/<b>hall.mkv"


def name_tint(picture):
    return list(videos.TINTS)[np.asarray(picture).mean(axis=(0, 1)).argmax()]


def is_red(result):
    return "red" in result["name"] or (
        result["name"] == HALL and 30 <= (result["start"] + result["end"]) / 2 <= 40
    )


def test_videos_are_listed_a_page_at_a_time(client, footage):
    assert client.get("info").json["videos"] == 10
    page = client.get("videos", name="RED", offset=1, k=1).json
    first = {"path": str(footage / "train/red0.mp4"), "name": "train/red0.mp4", "start": 0, "end": 2}
    assert page == {"total": 3, "videos": [first]}


def test_the_commands_name_the_videos_the_labels_and_the_model(
    client, served, footage, hf_folder, monkeypatch
):
    prepare, finetune = map(shlex.split, client.get("info").json["commands"])
    assert prepare == ["vcl", "prepare", str(footage), "--splits", str(served.labels.path)]
    assert finetune == ["vcl", "finetune", "--weights", str(hf_folder("siglip"))]  # It learns a timeline.
    monkeypatch.setattr(served.recordings, "longest", 10)
    assert shlex.split(client.get("info").json["commands"][1]) == [*finetune, "--linear"]


def test_a_stored_clip_finds_its_kind_and_not_itself(client, footage):
    example = {"path": footage / "train/red0.mp4"}
    results = client.post("search", like=[example], k=3, per_video=1).json
    assert sorted(result["name"] for result in results) == ["test/red2.mp4", HALL, "train/red1.mp4"]
    assert all(map(is_red, results))
    (only,) = client.post("search", like=[results[0], example], k=1, where=["path=blue1"]).json
    assert only["name"] == "train/blue1.mp4"
    client.post("search", unlike=[example]).assert_fails(400, "Give some words")
    client.post("search", like=[example | {"start": 5}]).assert_fails(400, "within 0:00.0-0:02.0")


def test_words_rank_as_the_models_own_vectors_do(client, served, footage):
    results = client.post("search", text="a red dog", k=500, where=["split=test"]).json
    sentence = served.model.embed_text("a red dog")
    scores = {
        f"test/{path.name}": served.model.embed(path) @ sentence for path in (footage / "test").iterdir()
    }
    assert {result["name"]: result["score"] for result in results} == pytest.approx(scores, abs=0.02)


def test_an_upload_is_a_query_and_is_then_deleted(client, served, footage, tmp_path):
    def upload(name, content):
        return client.send("POST", "/api/upload", content, name=name, k=2)

    def list_uploads():
        return list(served.folder.glob("upload*"))

    Image.new("RGB", (64, 48), (225, 68, 68)).save(tmp_path / "photo.jpg")
    assert [*map(is_red, upload("../My photo.JPG", (tmp_path / "photo.jpg").read_bytes()).json)] == [True] * 2
    best = upload("a.mp4", (footage / "train/blue1.mp4").read_bytes()).json[0]
    assert "blue" in best["name"]
    upload("notes.mp4", b"no video").assert_fails(400, "notes.mp4: it is not a video")
    upload("list.mp4", f"ffconcat version 1.0\nfile {footage / HALL}".encode()).assert_fails(400, "playlist")
    upload("long.mkv", (footage / HALL).read_bytes()).assert_fails(400, "long.mkv: it lasts 60 seconds")
    upload("run.sh", b"").assert_fails(400, "such as an MP4")
    assert not list_uploads()

    with socket.create_connection(("127.0.0.1", client.port)) as connection:
        connection.sendall(
            b"POST /api/upload?name=a.mp4 HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\na"
        )
        wait_for(list_uploads, 20)
    wait_for(lambda: not list_uploads(), 20)


def test_a_thumbnail_moves_and_shows_its_own_stretch(client, footage):
    # The set stores too few pictures of the last stretch, so its source is read.
    for start, end, tint in ((10, 20, "green"), (30, 40, "red"), (30, 33.333, "red")):
        reply = client.get("thumbnail", path=footage / HALL, start=start, end=end)
        picture = Image.open(io.BytesIO(reply.body))
        assert (picture.n_frames > 1, name_tint(picture.convert("RGB"))) == (True, tint)


def test_an_excerpt_is_h264_of_the_stretch_and_can_be_read_in_ranges(client, footage):
    stretch = {"path": footage / HALL, "start": 29, "end": 32}
    whole = client.get("excerpt", **stretch).body
    with av.open(io.BytesIO(whole)) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        tints = [name_tint(frame.to_image()) for frame in container.decode(video=0)]
    assert tints == ["green"] * 5 + ["red"] * 10
    part = client.get("excerpt", {"Range": "bytes=100-199"}, **stretch)
    assert (part.status, part.body) == (206, whole[100:200])


def test_excerpts_are_shared_limited_and_evicted(footage, tmp_path):
    first, second = (Stretch(str(footage / HALL), start, start + 1) for start in (0, 1))

    async def ask(excerpts):
        one, same = await asyncio.gather(excerpts.get(first), excerpts.get(first))
        assert list(tmp_path.iterdir()) == [one] == [same]
        assert [await excerpts.get(second)] == list(tmp_path.iterdir()) != [one]
        with pytest.raises(vclcli.UsageError, match="60 seconds"):
            await excerpts.get(first._replace(end=61))
        with pytest.raises(vclcli.VclError, match="gone"):
            await excerpts.get(first._replace(path="gone.mp4"))

    with closing(Excerpts(tmp_path, 25, max_bytes=1)) as excerpts, ThreadPoolExecutor() as thread:
        thread.submit(asyncio.run, ask(excerpts)).result()


def test_a_recordings_spans_leave_out_a_jump_of_its_clock(tmp_path):
    path = videos.write_timed_video(tmp_path / "jump.mkv", [n / 25 + 100 * (n >= 25) for n in range(50)])
    recordings = Recordings(PreparedData.open(vclcli.prepare(path).data))
    spans = recordings.read_spans(recordings.resolve(str(path), None, None))
    assert np.allclose(spans, [(0, 1), (101, 102)], atol=0.05)


def test_proposals_cover_the_training_videos_once_and_no_test_video(client, served):
    first = client.post("proposals", k=3, seconds=10).json
    assert sorted(
        "red" if is_red(each) else "blue" if "blue" in each["name"] else "green" for each in first
    ) == [
        "blue",
        "green",
        "red",
    ]
    client.post("labels", add=[first[0] | {"label": "a"}, first[1] | {"label": "b"}])
    rest = client.post("proposals", k=50, seconds=10, skip=first[2:]).json
    stretches = sorted((each["name"], each["start"], each["end"]) for each in first + rest)
    clips = [(f"train/{tint}{number}.mp4", 0, 2) for tint in sorted(videos.TINTS) for number in range(2)]
    assert stretches == [(HALL, start, start + 10) for start in range(0, 60, 10)] + clips


def test_a_recording_is_held_out_if_any_of_its_rows_is(served):
    manifest = served.data.manifest[:3].assign(path="/a.mp4", start=[0, 2, 5], end=[2, 5, 9])
    (recording,) = Recordings(
        replace(served.data, manifest=manifest.assign(split=["unused", "test", "unused"]))
    )
    assert recording[:4] == ("/a.mp4", 0, 9, "test")


def test_eight_clients_at_once_get_the_answers_that_one_gets(client, footage):
    def work(number):
        path = sorted(Path(footage).glob("*/*.mp4"))[number]
        client.post("labels", add=[{"path": path, "label": path.stem}]).json  # noqa: B018
        return client.post("search", like=[{"path": path}]).json, client.get("thumbnail", path=path).body

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(work, range(8)))
    assert len(client.get("labels").json) == 8
    assert together == [work(number) for number in range(8)]
