"""Large videos, which are decoded in pieces. Frames of 96x64 are large beside a short side of 16."""

import threading
from functools import cache

import av
import numpy as np
import pytest

from tests.kit import videos
from vclcli.media.pictures import PictureReader
from vclcli.media.source import SourceDecoder
from vclcli.media.transcode import transcode

SIDE = 16
# Without deblocking, there is no work that a decoder could skip, so pictures can be compared exactly.
H264 = {"preset": "veryfast", "x264-params": "keyint=25:scenecut=0:no-deblock=1"}
HEVC = {"preset": "ultrafast", "x265-params": "keyint=25:b-adapt=0:bframes=3:no-deblock=1:log-level=none"}


@cache
def make_frames(count):
    return list(videos.make_drifting_frames(0, count, 96, 64))


def write(path, rate=25, codec="libx264", **options):
    options = (H264 if codec == "libx264" else HEVC) | options
    return videos.write_video(path, make_frames(round(8.4 * rate)), rate=rate, codec=codec, **options)


@pytest.fixture(scope="module")
def hevc(tmp_path_factory):
    """HEVC with an open GOP, in which the frames before each keyframe refer to it."""
    return write(tmp_path_factory.mktemp("hevc") / "a.mp4", codec="libx265")


def remux(source, path, change):
    """Copies a video. `change` is given the list of its packets, and returns those to write."""
    with av.open(source) as container, av.open(path, "w") as out:
        stream = out.add_stream_from_template(container.streams.video[0])
        for packet in change([packet for packet in container.demux() if packet.size]):
            packet.stream = stream
            out.mux(packet)
    return path


def read(path, threads):
    """Returns the pictures with their times, and whether pieces and the single pass each gave any."""
    source, callers = SourceDecoder(path, 25, short_side=SIDE), set()
    reader = PictureReader(source, SIDE, lambda: callers.add(threading.get_ident()), threads)
    pictures = np.stack([picture.to_ndarray() for picture in reader])
    used_pieces, fell_back = bool(callers - {threading.get_ident()}), threading.get_ident() in callers
    return pictures, source.timeline.finish(), source.num_decode_errors, (used_pieces, fell_back)


def assert_like_one_pass(path, *, falls_back=False):
    *result, route = read(path, threads=3)
    np.testing.assert_equal(result, read(path, threads=None)[:-1])
    assert route == (True, falls_back)


@pytest.mark.parametrize(("name", "rate"), [("a.mp4", 25), ("a.mkv", 50)])
def test_pieces_give_the_pictures_and_times_of_one_pass(tmp_path, name, rate):
    assert_like_one_pass(write(tmp_path / name, rate))


def test_frames_that_refer_to_the_next_piece_are_kept(hevc):
    assert_like_one_pass(hevc)


def test_pieces_keep_the_orientation_and_the_colour_tags(tmp_path):
    def setup(stream):
        stream.set_display_rotation(90)
        stream.codec_context.colorspace = 1

    path = write(tmp_path / "a.mp4", setup=setup)
    assert_like_one_pass(path)
    assert read(path, threads=2)[0].shape[-1] == SIDE


def test_frames_that_an_edit_list_hides_stay_hidden(hevc, tmp_path):
    def start_before_zero(packets):
        shift = 5 * packets[0].duration
        for packet in packets:
            packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
        return packets

    path = remux(hevc, tmp_path / "a.mp4", start_before_zero)
    assert_like_one_pass(path)
    assert len(read(path, threads=2)[0]) == 205


def test_one_pass_takes_over_at_damage(tmp_path):
    def damage(packets):
        memoryview(packets[175])[20:60] = bytes(range(40))
        return packets

    path = remux(write(tmp_path / "intact.mp4"), tmp_path / "a.mp4", damage)
    assert_like_one_pass(path, falls_back=True)
    assert transcode(path, SIDE, 25, lambda _: None, threads=2).metadata.warning.startswith("damaged")


def test_one_pass_takes_over_at_timestamps_that_are_not_in_display_order(tmp_path):
    def swap(packets):
        packets[170].pts, packets[171].pts = packets[171].pts, packets[170].pts
        for packet in packets:
            packet.dts -= 10 * packets[0].duration
        return packets

    assert_like_one_pass(remux(write(tmp_path / "intact.mp4"), tmp_path / "a.mp4", swap), falls_back=True)


def test_a_stream_that_cannot_be_cut_is_read_in_one_pass(tmp_path):
    path = write(tmp_path / "a.ts")
    np.testing.assert_equal(read(path, threads=3), read(path, threads=None))


def test_damage_that_hevc_does_not_notice_is_stored_the_same_on_any_number_of_threads(hevc, tmp_path):
    def damage(packets):
        for packet in packets[10::20]:
            memoryview(packet)[-3:] = b"\xff\xff\xff"
        return packets

    def store(path, threads):
        packets = []
        transcode(path, SIDE, 25, packets.append, threads=threads)
        return packets

    path = remux(hevc, tmp_path / "a.mp4", damage)
    assert store(path, 1) == store(path, 2) == store(path, 5) != store(hevc, 1)


@pytest.mark.parametrize(("keyint", "max_error"), [(25, 0.3), (250, 0.02)])
def test_skipped_deblocking_does_not_build_up_over_a_long_gop(tmp_path, keyint, max_error):
    # At their usual lower quality, the B-frames would be mere copies, with no edges to deblock.
    options = {"x264-params": f"keyint={keyint}:scenecut=0:mbtree=0:pbratio=1"}
    path = write(tmp_path / "a.mp4", crf="35", **options)
    exact = np.stack([picture.to_ndarray() for picture in PictureReader(SourceDecoder(path, 25), SIDE)])
    assert 0 < np.abs(read(path, threads=2)[0].astype(int) - exact).mean() < max_error
