"""`vcl cut`, from rows, lists and `--at` to clips and reels that are played back."""

import json
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vclcli
from tests.kit import videos
from tests.kit.clips import play
from tests.kit.sounds import AudioStream, silence, tone
from vclcli.data.build.decoder_pool import DecoderPool
from vclcli.tasks.cut import cut as cut_module
from vclcli.tasks.cut.captions import draw_caption
from vclcli.tasks.cut.moments import Moment
from vclcli.tasks.cut.names import name_clips


class SharedPool(DecoderPool):
    def __exit__(self, *_):
        """Its process outlives a call, since starting one takes longer than any of these cuts."""


@pytest.fixture(scope="module")
def pool():
    pool = SharedPool(1)
    yield pool
    pool.close()


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    """It lasts 2.4 s, and beeps from 1 s to 1.2 s."""
    sound = AudioStream(np.concatenate([silence(1), tone(440, 0.2), silence(1.2)]))
    path = tmp_path_factory.mktemp("cut") / "long.mp4"
    return videos.write_video(path, videos.make_numbered_frames(60), sound=sound).read_bytes()


@pytest.fixture(autouse=True)
def _setting(monkeypatch, pool, long_video, _own_workspace):
    monkeypatch.setattr(cut_module, "DecoderPool", lambda: pool)
    Path("long.mp4").write_bytes(long_video)


def as_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def row(start, end, path="long.mp4", **fields):
    return {"path": path, "start": start, "end": end, **fields}


def list_ranges(ended):
    return [(Path(each["path"]).name, each["start"], each["end"], each["label"]) for each in ended.rows]


def test_stretches_of_a_video_become_clips(vcl):
    ended = vcl("cut", "long.mp4", "--at", "0:00.8-0:01.6", "--at", "2-99", "--out", "clips")
    assert ended.stdout.splitlines() == [
        "seconds  frames  clip",
        "   0.80      20  clips/long_0h00m00.8s-0h00m01.6s.mp4",
        "   0.40      10  clips/long_0h00m02s-0h00m02.4s.mp4",
        "Wrote 2 moments, 1.2 s in all, to clips",
    ]
    first, second = map(play, sorted(Path("clips").iterdir()))
    assert (first.numbers, second.numbers) == (list(range(20, 40)), list(range(50, 60)))
    assert first.find_audible_range() == pytest.approx((0.2, 0.4), abs=0.005)


def test_padding_stops_at_the_ends_and_the_workspace_is_the_default_place():
    (clip,) = vclcli.cut("long.mp4", at=(0.2, 0.4), pad=0.4)
    assert (clip.start, clip.end, clip.out.parent) == (0, 0.8, Path("vcl-work/clips").absolute())
    assert play(clip.out).numbers == list(range(20))


def test_the_rows_of_each_verb(vcl):
    videos.write_video(Path("copy.mp4"))
    rows = as_lines(
        row(0, 0.2, query="a dog", rank=1, score=0.9, label="", later_field=[1]),
        row(0.2, 0.4, rank=1, score=80, label="fall"),
        row(0.2, 0.4, rank=2, score=20, label="walk"),
        row(0.4, 0.6, rank=1, score=70, label=""),
        row(0.4, 0.6, rank=2, score=30, label="walk"),
        row(1, 1.2, other="copy.mp4", other_start=0.1, other_end=0.3, score=0.99),
    )
    ended = vcl("cut", "-", "--json", stdin=rows)
    assert list_ranges(ended) == [
        ("long.mp4", 0, 0.2, ""),
        ("long.mp4", 0.2, 0.4, "fall"),
        ("long.mp4", 1, 1.2, ""),
        ("copy.mp4", 0.1, 0.3, ""),
    ]
    assert [each["score"] for each in ended.rows] == [0.9, 80, 0.99, 0.99]
    assert list_ranges(vcl("cut", "-", "--json", stdin=ended.stdout.encode())) == list_ranges(ended)


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps([row(1, 1.2, name="long.mp4", score=0.7, label="", split="train")]),  # As `serve` answers.
        "path,start,end,label,score\nlong.mp4,1,1.2,,0.7\n",
    ],
)
def test_a_scored_moment_needs_no_label(vcl, saved):
    assert list_ranges(vcl("cut", "-", "--json", stdin=saved.encode())) == [("long.mp4", 1, 1.2, "")]


def test_python_takes_the_rows_that_a_verb_returned():
    rows = vclcli.cut([row("0:01", 1.2, Path("long.mp4"), label=7)], "first")
    (clip,) = vclcli.cut(iter(rows), "second")
    assert (clip.out.name, play(clip.out).numbers) == ("long_0h00m01s-0h00m01.2s_7.mp4", list(range(25, 30)))


FALL = row(1, 1.2, label="fall")


def test_python_takes_a_file_that_is_open_as_text():
    Path("rows.jsonl").write_bytes(as_lines(FALL))
    with open("rows.jsonl") as rows:
        assert [(clip.start, clip.label) for clip in vclcli.cut(rows)] == [(1, "fall")]


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("hits.json", as_lines(FALL, FALL)),
        ("hits.txt", as_lines(FALL).decode().replace("\n", "\r\n\r\n").encode("utf-16")),
        ("hits.json", json.dumps([FALL], indent=1).encode()),
        ("-", 2 * (json.dumps(FALL, indent=2) + "\n").encode()),
        ("-", b"path,start,end,label\nlong.mp4,1,1.2,fall\n"),
        ("-", b"long.mp4,fall,1,1.2\n"),
        ("a.csv", "Falls\n\nVideo;Start;Duration;Action\r\nLONG;0:01;0,2;fall\r\n".encode("utf-8-sig")),
        ("a.csv", b"path,start,end,rank,label,score\nlong.mp4,0,1,1,,55.5\nlong.mp4,1,1.2,1,fall,90.5\n"),
        ("a.tsv", b"path\tstart_frame\tend_frame\tlabel\nlong.mp4\t25\t30\tfall\n"),
        ("long.csv", b"start_ms,end_ms,label\n1000,1200,fall\n"),
    ],
)
def test_rows_and_lists_as_people_save_them(vcl, name, saved):
    if name != "-":
        Path(name).write_bytes(saved)
    ended = vcl("cut", name, "--json", stdin=saved)
    assert list_ranges(ended) == [("long.mp4", 1, 1.2, "fall")]
    assert "Warning" not in ended.stderr


def test_a_bad_row_or_file_costs_no_other(vcl):
    Path("text.mp4").write_text("no video")
    bad = [
        row(2, 1),
        row("soon", 1),
        row(0, None),
        row(0, 1, "gone.mp4"),
        row(0, 1, "text.mp4"),
        row(9, 10),
        7,
    ]
    ended = vcl("cut", "-", "--json", stdin=b'{"path": \n' + as_lines(*bad, FALL))
    assert list_ranges(ended) == [("long.mp4", 1, 1.2, "fall")]
    assert ended.stderr.count("Warning: Skipped") == 8
    for phrase in [
        "line 2: the end (1 s)",
        "line 3: the start is 'soon'",
        "gone.mp4: No such",
        "it lasts 2.4 s",
    ]:
        assert phrase in ended.stderr

    Path("a.csv").write_text("path,start,end\nlong.mp4,2,1\nlong.mp4,x,1\ngone.mp4,0,1\nlong.mp4,1,1.2\n")
    ended = vcl("cut", "a.csv", "--json")
    assert list_ranges(ended) == [("long.mp4", 1, 1.2, "")]
    assert all(f"a.csv, line {number}:" in ended.stderr for number in (2, 3, 4))


def test_a_decoder_that_hangs_costs_only_its_video(vcl, monkeypatch):
    others = set(psutil.Process().children())
    with SharedPool(1, stall_timeout=1) as pool:
        monkeypatch.setattr(cut_module, "DecoderPool", lambda: pool)
        vclcli.cut([FALL])
        (decoder,) = set(psutil.Process().children()) - others
        decoder.send_signal(signal.SIGSTOP)
        Path("first.mp4").write_bytes(Path("long.mp4").read_bytes())
        ended = vcl("cut", "-", "--json", stdin=as_lines(row(0, 1, "first.mp4"), FALL))
        pool.close()
    assert list_ranges(ended) == [("long.mp4", 1, 1.2, "fall")]
    assert "first.mp4: the decoder gave no frame for 1 s; re-encode it." in ended.stderr


def test_a_reel_joins_any_sizes_and_rates_with_the_sound_in_step(vcl):
    videos.write_video(Path("tall.mkv"), videos.make_numbered_frames(10, 24, 48), rate=10)
    rows = [
        row(0.3, 0.65, "tall.mkv", label="\u8ee2\u5012 \udc80\n$x$"),
        row(0.92, 1.4, score=0.5),
        row(0, 0.1, "tall.mkv"),
    ]
    clips = vcl("cut", "-", "--out", "reel.MP4", "--json", stdin=as_lines(*rows)).rows
    assert [(clip["offset"], clip["frames"]) for clip in clips] == [(0, 4), (0.35, 12), (0.83, 1)]
    played = play("reel.MP4")
    assert videos.read_frame_numbers(played.pictures[:, 200:280, 300:340]) == [3, 4, 5, 6, *range(23, 35), 0]
    assert [*played.times[:6], played.seconds] == pytest.approx([0, 0.1, 0.2, 0.3, 0.35, 0.39, 0.93])
    assert played.find_audible_range() == pytest.approx((0.43, 0.63), abs=0.005)
    # The tall video has bars beside it, and every frame has its own moment's caption below it.
    assert (played.pictures[0, :480, :190].max(), played.pictures[4, :480, :190].min()) == (
        0,
        pytest.approx(92, abs=2),
    )
    moments = [
        Moment(Path(each["path"]), each["start"], each["end"], each.get("label", ""), each.get("score"))
        for each in rows
    ]
    captions = np.array([draw_caption(moment, moment.path.name, 640) for moment in moments], float)
    errors = abs(played.pictures[:, None, 480:, :, 1] - captions).mean(axis=(2, 3))
    assert errors.argmin(axis=1).tolist() == [0] * 4 + [1] * 12 + [2]
    assert errors.min(axis=1).max() < 1.5 < captions.mean()


def test_a_reel_without_captions_or_sound_has_only_the_pictures(vcl):
    videos.write_video(Path("quiet.mp4"))
    ended = vcl(
        "cut", "quiet.mp4", "--at", "0.2-0.28", "--at", "0-0.04", "--out", "reel.mp4", "--no-captions"
    )
    assert ended.stdout.splitlines()[1].split() == ["0:00.0-0:00.1", "0:00.2-0:00.3", "quiet.mp4"]
    played = play("reel.mp4")
    assert (played.numbers, played.pictures.shape[1:], played.sound) == ([5, 6, 0], (48, 64, 3), None)


def test_a_long_label_leaves_room_for_the_score():
    short, long = (draw_caption(Moment(Path("a"), 0, 1, label, 0.5), "a", 640) for label in ("", "W" * 9999))
    changed_columns = np.flatnonzero((np.array(short) != np.array(long)).any(axis=0))
    score_columns = np.flatnonzero(np.array(short)[short.height // 2 :].any(axis=0))
    assert 400 < changed_columns.max() < score_columns.min()


def test_nothing_is_replaced_unasked_and_a_source_never(vcl, long_video):
    for out in ("clips", "reel.mp4"):
        command = ("cut", "long.mp4", "--at", "0-0.1", "--out", out, "--no-captions")
        assert vcl(*command).exit_code == 0
        vcl(*command).assert_fails(2, "Add --overwrite")
        assert vcl(*command, "--overwrite").exit_code == 0
    Path("link.mp4").symlink_to("long.mp4")
    for out in ("long.mp4", "link.mp4"):
        vcl("cut", "long.mp4", "--at", "0-1", "--out", out, "--overwrite").assert_fails(2, "is an input")
    # Even a row that is skipped protects its video.
    rows = as_lines(row(0, 0.1, "reel.mp4"), row(1, 0))
    vcl("cut", "-", "--out", "long.mp4", "--overwrite", stdin=rows).assert_fails(2, "is an input")
    assert Path("long.mp4").read_bytes() == long_video


@pytest.mark.parametrize(
    ("words", "code", "phrase"),
    [
        (["long.mp4"], 2, "as in --at 1:20-1:26"),
        (["gone.csv"], 2, "no such file"),
        (["long.mp4", "--at", "5"], 2, "no time range"),
        (["long.mp4", "--at", "80-86"], 1, "long.mp4: it lasts 2.4 s"),
        (["long.mp4", "--at", "0-1", "--pad", "nan"], 2, "--pad"),
        (["long.mp4", "--at", "0-1", "--out", "reel.mov"], 2, "ends in .mp4"),
        (["-", "--at", "0-1"], 2, "--at is for a video"),
        (["-"], 1, "no moments to cut"),
    ],
)
def test_a_wrong_call_writes_nothing(vcl, words, code, phrase):
    vcl("cut", *words).assert_fails(code, phrase)
    assert list(Path().iterdir()) == [Path("long.mp4")]


@given(st.lists(st.tuples(st.sampled_from(["a/x", "b/X", "-\u00e9" * 99, ".."]), st.text()), max_size=6))
def test_names_are_safe_and_distinct(sources):
    names = name_clips([Moment(Path(f"/{name}.mp4"), 3661.25, 3662, label) for name, label in 2 * sources])
    assert len({name.casefold() for name in names}) == len(names)
    for name in names:
        assert "1h01m01.25s-1h01m02s" in name
        assert len(name.encode()) <= 255
        assert name[0] not in ".-"
        assert not set(name) & set("/\\:*?\"'<>|$` \n\0")


def test_sources_of_one_name_are_told_apart_by_their_folders():
    moments = [Moment(Path(name), 80, 86.5, "sit down") for name in ("/door/0.mp4", "/hall/0.mp4")]
    assert name_clips(moments) == [f"{each}-0_0h01m20s-0h01m26.5s_sit-down.mp4" for each in ("door", "hall")]
