"""An excerpt holds the frames that a whole read shows at that time, and their sound."""

import av
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.kit import stored, videos
from tests.kit.clips import play
from tests.kit.sounds import AudioStream, silence, tone, write_wav
from tests.media.test_clock import FAULTY_CLOCKS, run
from vclcli.media.excerpt import write_excerpt
from vclcli.media.gaps import Gaps
from vclcli.media.source import SourceDecoder
from vclcli.media.stretch import Stretch
from vclcli.support.errors import VclError

GOPS = {"preset": "veryfast", "crf": "8", "x264-params": "keyint=10:scenecut=0:b-adapt=0"}
OPEN_GOPS = GOPS | {"x264-params": GOPS["x264-params"] + ":open-gop=1"}


def excerpt(source, start, end, **options):
    write_excerpt(source, start, end, source.with_name("excerpt.mp4"), **options)
    return play(source.with_name("excerpt.mp4"))


@pytest.fixture
def no_whole_reads(monkeypatch):
    """Fails a test in which a read from the start goes further than the check of the first frames."""
    read = SourceDecoder.__iter__

    def read_a_few(decoder):
        for number, frame in enumerate(read(decoder)):
            assert number < 12
            yield frame

    monkeypatch.setattr(SourceDecoder, "__iter__", read_a_few)


@pytest.mark.usefixtures("no_whole_reads")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", GOPS),
        ("a.mkv", GOPS),
        ("a.ts", GOPS),
        ("open.mp4", OPEN_GOPS),
        ("open.ts", OPEN_GOPS),
        ("a.mov", {"codec": "prores", "pix_fmt": "yuv422p10le"}),
        ("a.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
    ],
)
def test_seeking_gives_exactly_the_frames_on_display(tmp_path, name, options):
    source = videos.write_video(tmp_path / name, videos.make_numbered_frames(60), **options)
    for first, stop in [(0, 3), (9, 12), (18, 21), (30, 31), (49, 60)]:
        played = excerpt(source, first / 25, stop / 25)
        assert played.numbers == list(range(first, stop))
        assert played.seconds == pytest.approx((stop - first) / 25)


@pytest.mark.parametrize("name", ["regular.mp4", "out of order.avi", "without times.h264"])
def test_only_the_frames_from_the_last_keyframe_on_are_decoded(tmp_path, name):
    source = videos.write_video(tmp_path / name, videos.make_numbered_frames(300), **GOPS)
    steps = []
    stretch = Stretch(source, (10.6, 10.8), 25, lambda: steps.append(1))
    steps.clear()
    pictures = stretch.read_pictures(stretch.index.make_normalizer(48, lambda: None))
    pixels = np.stack([picture.frame.to_ndarray(format="rgb24") for picture in pictures])
    assert (videos.read_frame_numbers(pixels), len(steps)) == (
        [number % 64 for number in range(265, 270)],
        10,
    )


def test_keyframes_that_cannot_be_decoded_alone_are_reached_from_the_start(tmp_path):
    """The second recording's keyframes need parameter sets that only its first one has."""
    parts = [
        videos.write_video(
            tmp_path / "part.h264", videos.make_numbered_frames(30, width), **GOPS
        ).read_bytes()
        for width in (64, 96)
    ]
    units = parts[1].split(b"\0\0\1")
    later_units = [unit for unit in units[3:] if unit[0] & 0x1F not in (7, 8)]
    (tmp_path / "a.h264").write_bytes(parts[0] + b"\0\0\1".join([*units[:3], *later_units]))
    assert excerpt(tmp_path / "a.h264", 2.08, 2.2).numbers == [22, 23, 24]


def test_frames_keep_their_times_where_the_ends_fall_between_them(tmp_path):
    source = videos.write_timed_video(tmp_path / "a.mkv", run(0) + run(1, 5, 0.2))
    played = excerpt(source, 0.9, 1.45)
    assert played.numbers == [22, 23, 24, 25, 26, 27]
    assert [*played.times, played.seconds] == pytest.approx([0, 0.02, 0.06, 0.1, 0.3, 0.5, 0.55])


def test_times_in_whole_milliseconds_add_no_frame_and_fast_video_loses_none(tmp_path):
    source = videos.write_video(tmp_path / "a.mp4", videos.make_numbered_frames(30), rate="60000/1001")
    assert excerpt(source, 0.033, 0.167).numbers == list(range(2, 10))


@pytest.mark.parametrize("name", FAULTY_CLOCKS)
def test_a_faulty_clock_is_repaired_as_in_a_whole_read(tmp_path, name):
    source = videos.write_timed_video(tmp_path / name, FAULTY_CLOCKS[name])
    assert excerpt(source, 0.82, 1.38).numbers == list(range(20, 35))


def test_a_gap_is_left_out_of_the_pictures_and_the_sound(tmp_path):
    sounds = [(0, np.zeros(8000)), (600, np.r_[np.zeros(1600), np.full(800, 0.5), np.zeros(5600)])]
    source = videos.write_timed_video(tmp_path / "a.mkv", run(0) + run(600), sounds=sounds)
    played = excerpt(source, 0.8, 600.4)
    assert (played.numbers, played.seconds) == (list(range(20, 35)), pytest.approx(0.6))
    assert played.find_audible_range() == pytest.approx((0.4, 0.5), abs=0.003)
    assert excerpt(source, 300, 600.08).numbers == [25, 26]
    with pytest.raises(VclError, match=r"a\.mkv: it has no pictures from 20 s to 30 s"):
        excerpt(source, 20, 30)


@given(st.sets(st.integers(0, 19)), st.integers(0, 19), st.integers(1, 20))
def test_keeping_a_stretch_leaves_the_seconds_that_are_in_it_and_in_no_gap(missing, start, length):
    end = min(20, start + length)
    kept = Gaps((second, second + 1) for second in sorted(missing)).keep_only(start, end, 20)
    seconds = [second for span in kept.split(0, 20) for second in range(*map(int, span))]
    assert seconds == sorted(set(range(start, end)) - missing)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "flac"), ("a.mov", "pcm_s16le")])
def test_the_sound_is_that_of_exactly_the_same_time(tmp_path, name, codec):
    sound = AudioStream(np.concatenate([silence(4), tone(440, 0.5), silence(0.3)]), 1.0, codec)
    source = videos.write_video(tmp_path / name, videos.make_numbered_frames(175), sound=sound, **GOPS)
    played = excerpt(source, 4.7, 6.5)
    assert played.find_audible_range() == pytest.approx((0.3, 0.8), abs=0.003)
    assert len(played.sound) / 48_000 == pytest.approx(1.8, abs=0.025)
    assert not excerpt(source, 0, 0.5).sound.any()
    assert not excerpt(source, 6.5, 7).sound.any()


def test_a_browser_can_play_it_as_it_loads(tmp_path):
    frames = [videos.make_quadrant_frame(65, 47)] * 5
    videos.write_video(tmp_path / "a.mkv", frames, pix_fmt="yuv444p", sound=AudioStream(tone(440, 0.2)))
    out = tmp_path / "100%d caf\udce9" / "a:b.mp4"
    write_excerpt(tmp_path / "a.mkv", 0, 9, out, max_short_side=24, quick=True)
    assert out.read_bytes().index(b"moov") < out.read_bytes().index(b"mdat")
    with out.open("rb") as file, av.open(file) as container:
        video, audio = (stream.codec_context for stream in container.streams)
        assert (video.name, video.pix_fmt, video.width, video.height) == ("h264", "yuv420p", 34, 24)
        assert (audio.name, container.duration) == ("aac", 200_000)


def test_pictures_are_upright_with_square_pixels_and_their_own_colours(tmp_path):
    def setup(stream):
        stream.set_display_rotation(90)
        stream.codec_context.sample_aspect_ratio = 2

    frames = [videos.make_quadrant_frame()] * 30
    picture = excerpt(videos.write_video(tmp_path / "a.mp4", frames, setup=setup, **GOPS), 1, 2).pictures[0]
    assert (picture.shape, videos.read_quadrant_colours(picture.transpose(2, 0, 1))) == ((128, 48, 3), "GWRB")
    # BT.709 codes the colour (40, 180, 60) like this.
    planes = [np.full((48, 64), 138), np.full((24, 32), 89), np.full((24, 32), 71)]
    videos.write_frames(tmp_path / "hd.mkv", [videos.make_frame(planes, "yuv420p", colorspace=1)])
    assert excerpt(tmp_path / "hd.mkv", 0, 1).pictures[0, 9, 9] == pytest.approx((40, 180, 60), abs=4)


def test_folders_and_stacks_are_read_only_there(tmp_path, no_whole_reads):
    frames = list(videos.make_numbered_frames(30))
    tifffile.imwrite(tmp_path / "a.tif", np.stack(frames))
    assert excerpt(tmp_path / "a.tif", 2, 2.3, frame_rate=10).numbers == [20, 21, 22]
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / "frames" / f"{number}.png")
    (tmp_path / "frames" / "20.png").write_text("damaged")
    assert excerpt(tmp_path / "frames", 0.8, 0.92).numbers == [19, 21, 22]


def test_deep_grey_has_the_levels_of_the_whole_stack_even_after_a_call_that_gave_up(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.arange(0, 1100, 100, np.uint16)[:, None, None] + np.zeros((16, 16), np.uint16)
    )
    steps = iter(range(3))

    def give_up_soon():
        if next(steps, None) is None:
            raise VclError("Too slow.")

    with pytest.raises(VclError, match="Too slow"):
        excerpt(tmp_path / "a.tif", 0.2, 0.24, on_progress=give_up_soon)
    assert excerpt(tmp_path / "a.tif", 0.2, 0.24).pictures.mean() == pytest.approx(128, abs=3)


def test_a_still_lasts_as_long_as_its_audio(tmp_path):
    Image.fromarray(videos.make_quadrant_frame()).save(tmp_path / "a.png")
    write_wav(tmp_path / "a.wav", np.concatenate([silence(2), tone(440, 1)]))
    played = excerpt(tmp_path / "a.png", 1.5, 9)
    assert (len(played.pictures), played.seconds) == (1, 1.5)
    assert played.find_audible_range() == pytest.approx((0.5, 1.5), abs=0.003)


def test_damage_inside_a_packet_looks_as_it_does_in_a_whole_read(tmp_path):
    source = videos.write_video(tmp_path / "a.mp4", videos.make_numbered_frames(60), **GOPS)
    with av.open(source) as container:
        packet = next(each for each in container.demux() if each.pts * each.time_base * 25 == 30)
        content = bytearray(source.read_bytes())
        content[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    source.write_bytes(content)
    whole = stored.store_in_memory(source)
    times = whole.timestamps[(whole.timestamps > 0.99) & (whole.timestamps < 1.79)]
    played = excerpt(source, 1.0, 1.8)
    assert played.numbers == videos.read_frame_numbers(whole.read_frames(times, 48))
    assert played.times == pytest.approx(times - 1, abs=1e-4)


def test_a_failure_names_the_source_and_leaves_no_file(tmp_path):
    source = videos.write_video(tmp_path / "a.mp4")
    with pytest.raises(VclError, match=r"a\.mp4: it lasts 0\.48 s, so it has nothing at 3 s"):
        excerpt(source, 3, 4)
    with pytest.raises(VclError, match=r"gone\.mp4: No such file"):
        excerpt(tmp_path / "gone.mp4", 0, 1)
    assert list(tmp_path.iterdir()) == [source]


def test_real_awkward_files_give_the_frames_of_a_whole_read(real_data, tmp_path):
    names = {path.name for path in (real_data / "awkward").iterdir()} - {"no_moov.mp4", "cover_only.mp4"}
    for source in (real_data / "awkward" / name for name in sorted(names)):
        decoder = SourceDecoder(source, 25, keep_all_frames=True)
        list(decoder)
        times = decoder.timeline.compute_all_times().times
        write_excerpt(source, 0, 99, tmp_path / "whole.mp4")
        whole = play(tmp_path / "whole.mp4")
        assert whole.times == pytest.approx(times, abs=1e-4), source
        for first in range(1, len(times) - 1, 11):
            stop = min(first + 7, len(times) - 1)
            write_excerpt(source, times[first], times[stop], tmp_path / "part.mp4")
            levels = play(tmp_path / "part.mp4").pictures.mean(axis=(1, 2, 3))
            assert levels == pytest.approx(whole.pictures[first:stop].mean(axis=(1, 2, 3)), abs=1.5), source
