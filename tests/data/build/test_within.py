"""Decoding one stretch gives what a whole decode has at those times."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.kit import stored, videos
from tests.kit.sounds import AudioStream, find_audible_range, silence, tone, write_wav
from vclcli.data.build.loose import VideoDecoder, decode_one_to_store
from vclcli.data.build.sampled_writer import write_sampled_entry
from vclcli.data.store.entries import MemoryEntry
from vclcli.data.store.entry_format import StoreSettings
from vclcli.data.store.reader import StoredVideo
from vclcli.support.errors import VclError

SETTINGS = StoreSettings(48)
BEEP = np.concatenate([silence(4), tone(440, 0.5), silence(1.5)])


@pytest.fixture(scope="module")
def decoder():
    with VideoDecoder(1) as decoder:
        yield decoder


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("within") / "a.mp4"
    frames = videos.make_numbered_frames(60)
    return videos.write_video(path, frames, rate=10, sound=AudioStream(BEEP), crf="8", g="8")


def list_spans(video, segment=None):
    return [(sample.start, sample.end) for sample in video.samples(segment=segment)]


def test_only_the_stretch_is_stored_and_it_keeps_the_times_of_the_source(decoder, source):
    video = decoder.decode_one(source, SETTINGS, within=(3.55, 5))
    assert (list_spans(video), list_spans(video, 0.7)) == ([(3.55, 5)], [(3.55, 4.25), (4.25, 5)])
    assert (video.header.frames, video.header.source.seconds, video.header.source.warning) == (15, 6, "")
    assert video.key != decoder.decode_one(source, SETTINGS).key
    with video.open() as entry:
        assert videos.read_frame_numbers(entry.read_frames(np.array([3.55, 4, 4.95]), 48)) == [35, 40, 49]
        assert find_audible_range(entry.read_audio(4.3, 1)) == pytest.approx((0.2, 0.7), abs=0.005)


def test_fast_video_keeps_the_frames_that_prepare_keeps(decoder, tmp_path):
    source = videos.write_video(tmp_path / "a.mp4", videos.make_numbered_frames(50), rate=50)
    with decoder.decode_one(source, SETTINGS, within=(0.22, 0.4)).open() as entry:
        assert entry.timestamps.tolist() == stored.store_in_memory(source).timestamps[5:10].tolist()


def test_a_sampled_entry_has_the_slots_of_the_stretch(decoder, source):
    video = decoder.decode_one(source, replace(SETTINGS, sampled_frames=2, segment=1), within=(2.1, 4.1))
    assert list_spans(video, 1) == [(2.1, 3.1), (3.1, 4.1)]
    with video.open() as entry:
        assert videos.read_frame_numbers(entry.read_frames(entry.timestamps, 48)) == [23, 28, 33, 38]


@pytest.mark.parametrize("sampled_frames", [0, 2])
def test_a_late_end_is_clipped_and_a_late_start_fails(decoder, source, sampled_frames):
    settings = replace(SETTINGS, sampled_frames=sampled_frames)
    assert list_spans(decoder.decode_one(source, settings, within=(5, 99))) == [(5, 6)]
    with pytest.raises(VclError, match=r"a\.mp4: it lasts 6 s, so it has nothing at 80 s"):
        decoder.decode_one(source, settings, within=(80, 86))


def test_other_audio_is_read_at_the_same_times(decoder, source, tmp_path):
    audio = write_wav(tmp_path / "other.wav", np.concatenate([silence(1), tone(440, 0.5)]))
    (video,) = decoder.decode([source], SETTINGS, audio_path=audio, within=(0.8, 1.8))
    with video.open() as entry:
        assert find_audible_range(entry.read_audio(1.3, 1)) == pytest.approx((0.2, 0.7), abs=0.005)


def test_a_store_keeps_each_stretch_apart(source, tmp_path):
    for span in [(1, 2), (3, 4)]:
        assert list_spans(decode_one_to_store(source, tmp_path, SETTINGS, within=span)) == [span]


def test_a_sampled_stretch_of_a_folder_reads_no_other_images(tmp_path):
    for number, frame in enumerate(videos.make_numbered_frames(60)):
        Image.fromarray(frame).save(tmp_path / f"{number}.png")
    file, steps = io.BytesIO(), []
    settings = replace(SETTINGS, sampled_frames=2, within=(1, 1.4))
    write_sampled_entry(tmp_path, file, settings, lambda: steps.append(1))
    entry = StoredVideo(MemoryEntry("a.vcl", file.getvalue()))
    assert (videos.read_frame_numbers(entry.read_frames(entry.timestamps, 48)), len(steps)) == ([27, 32], 2)
