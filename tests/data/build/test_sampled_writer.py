"""A sampled entry holds the right few pictures, and says of its source what `prepare` would."""

import io
from itertools import pairwise

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.kit import videos
from tests.kit.sounds import tone, write_wav
from tests.kit.stored import store_in_memory
from vclcli.data.build import sampled_writer
from vclcli.data.store.entries import MemoryEntry
from vclcli.data.store.entry_format import StoreSettings, compute_entry_key
from vclcli.data.store.reader import StoredVideo
from vclcli.media import packet_table, plain_sampler, quick_sampler
from vclcli.media.slots import divide_into_slots, find_centre_frame, find_nearest_in_slot

B_FRAMES = "bframes=3:b-adapt=0:scenecut=0:keyint=10"


def write_bytes(source, count=4, segment=None, threads=1):
    file = io.BytesIO()
    settings = StoreSettings(sampled_frames=count, segment=segment)
    sampled_writer.write_sampled_entry(source, file, settings, lambda: None, threads)
    return file.getvalue()


def sample(source, *arguments):
    return StoredVideo(MemoryEntry("a.vcl", write_bytes(source, *arguments)))


def read_numbers(video):
    return videos.read_frame_numbers(video.read_frames(video.timestamps, 4096))


def write_numbered(path, parameters=B_FRAMES, codec="libx264"):
    options = {"crf": "8", f"{codec[3:]}-params": parameters}
    return videos.write_video(path, videos.make_numbered_frames(60), codec=codec, **options)


@pytest.fixture
def only_quickly(monkeypatch):
    monkeypatch.setattr(sampled_writer, "PlainSampler", None)


@given(st.floats(0, 1e5), st.floats(0.01, 100), st.integers(1, 9), st.lists(st.floats(-1, 2), min_size=1))
def test_slots_tile_a_span_and_choose_as_a_search_of_all_frames_does(start, seconds, count, shares):
    slots = divide_into_slots([(start, start + seconds)], count)
    assert [end - begin for begin, end in slots] == pytest.approx([seconds / count] * count, abs=1e-9)
    assert slots[0][0] == start
    assert all(earlier[1] == later[0] for earlier, later in pairwise(slots))
    times = sorted({start + share * seconds for share in shares})
    for begin, end in slots:
        centre = (begin + end) / 2
        shown = [number for number, time in enumerate(times) if time <= centre + 1e-6]
        assert find_centre_frame(times, (begin, end)) == max(shown, default=0)
        distances = [abs(time - centre) for time in times if begin - 1e-6 <= time < end - 1e-6]
        nearest = find_nearest_in_slot(times, (begin, end))
        assert (None if nearest is None else abs(times[nearest] - centre)) == min(distances, default=None)


@pytest.mark.parametrize(
    ("name", "parameters", "codec"),
    [
        ("a.mp4", B_FRAMES, "libx264"),
        ("a.ts", B_FRAMES, "libx264"),
        ("a.mkv", f"{B_FRAMES}:open-gop=1", "libx264"),
        ("a.mp4", "keyint=10:lp=1", "libsvtav1"),
        ("a.avi", "bframes=0:keyint=10", "libx264"),
        ("a.mp4", f"{B_FRAMES}:open-gop=1:log-level=none:pools=none", "libx265"),
    ],
)
def test_regular_videos_give_their_centre_frames(
    tmp_path, monkeypatch, only_quickly, name, parameters, codec
):
    path = write_numbered(tmp_path / name, parameters, codec)
    video = sample(path, 4, 1.0)  # The 2.4 seconds are cut at 1.
    assert video.timestamps == pytest.approx([0, 0.25, 0.5, 0.75, 1, 1.35, 1.7, 2.05])
    assert read_numbers(video) == [3, 9, 15, 21, 29, 38, 46, 55]
    assert video.header.source == store_in_memory(path).header.source
    assert read_numbers(sample(path, 60)) == list(range(60))

    expected = write_bytes(path, 7)
    monkeypatch.setattr(packet_table, "_MAX_HELD_BYTES", 0)
    assert write_bytes(path, 7, threads=3) == expected


def test_costly_frames_give_way_to_a_keyframe_in_their_slot(tmp_path, monkeypatch, only_quickly):
    monkeypatch.setattr(quick_sampler, "_MAX_CHEAP_PIXELS", 64 * 48 - 1)
    path = write_numbered(tmp_path / "a.mp4", "scenecut=0:keyint=24")
    assert read_numbers(sample(path, 4)) == [0, 24, 37, 48]  # No keyframe lies from 30 to 44.


def test_pictures_are_stored_without_loss(tmp_path):
    path = videos.write_video(tmp_path / "a.mp4", videos.make_blob_frames(0, 25))
    with av.open(path) as container:
        expected = list(container.decode(video=0))[12].to_ndarray()
    content = write_bytes(path, 1)
    length = StoredVideo(MemoryEntry("a.vcl", content)).header.table_offset
    with av.open(io.BytesIO(content[:length]), format="h264") as container:
        assert np.array_equal(next(container.decode(video=0)).to_ndarray(), expected)


@pytest.mark.parametrize("held_bytes", [0, 2**20])
def test_irregular_sources_are_decoded_whole(tmp_path, monkeypatch, held_bytes):
    monkeypatch.setattr(plain_sampler, "_MAX_HELD_BYTES", held_bytes)
    (tmp_path / "frames").mkdir()
    for number, pixels in enumerate(videos.make_numbered_frames(60)):
        Image.fromarray(pixels).save(tmp_path / f"frames/{number}.png")
    for path in (
        write_numbered(tmp_path / "a.avi"),
        write_numbered(tmp_path / "a.h264"),
        tmp_path / "frames",
    ):
        video = sample(path)
        assert read_numbers(video) == [7, 22, 37, 52]
        assert video.header.source == store_in_memory(path).header.source


def test_gaps_fast_videos_and_stills_with_sound(tmp_path):
    times = [start + number / 25 for start in (0, 100) for number in range(25)]
    video = sample(videos.write_timed_video(tmp_path / "gap.mkv", times), 2)
    assert (video.timestamps.tolist(), read_numbers(video)) == ([0, 0.5, 100, 100.5], [6, 18, 31, 43])
    assert video.header.gaps.spans == [(1, 100)]

    fast = videos.write_video(tmp_path / "fast.mp4", videos.make_numbered_frames(60), rate=60)
    assert read_numbers(sample(fast, 2)) == [15, 45]

    Image.fromarray(videos.make_quadrant_frame()).save(tmp_path / "band.png")
    write_wav(tmp_path / "band.wav", tone(300, 2))
    assert sample(tmp_path / "band.png", 2).timestamps.tolist() == [0, 1]


def test_only_a_sampled_entry_has_new_keys_and_settings(tmp_path):
    path = tmp_path / "a.mp4"
    path.touch()
    assert StoreSettings(segment=5).to_json() == {"size": 128, "frame_rate": 25.0, "shots": False}
    choices = [(0, None), (0, 5), (2, 5), (2, 5.0), (2, None), (4, None)]
    keys = [compute_entry_key(path, StoreSettings(128, 25, False, *choice), None) for choice in choices]
    assert [keys.index(key) for key in keys] == [0, 0, 2, 2, 4, 5]


def test_awkward_files_give_the_times_and_pictures_of_prepare(real_data):
    unreadable = ("cover_only.mp4", "no_moov.mp4")
    paths = [path for path in (real_data / "awkward").iterdir() if path.name not in unreadable]
    names = ("colour_depth.mkv", "jump1800.mkv", "stuck.mp4", "wide.mp4", "exif_mixed", "grey12")
    for path in [*paths, *(real_data / "faults" / name for name in names)]:
        video, dense = sample(path), store_in_memory(path)
        assert (video.header.source, video.header.gaps) == (dense.header.source, dense.header.gaps), path
        centres = [
            start + (end - start) * n / 8 for start, end in dense.header.stretches for n in (1, 3, 5, 7)
        ]
        times = dense.timestamps[dense.timestamps.searchsorted(np.add(centres, 1e-6)) - 1]
        found, expected = video.read_frames(np.array(centres), 128), dense.read_frames(times, 128)
        assert found.mean(axis=(1, 2, 3)) == pytest.approx(expected.mean(axis=(1, 2, 3)), abs=2), path
