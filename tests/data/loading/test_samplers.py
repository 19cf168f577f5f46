from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import vclcli
from tests.kit import videos
from vclcli.data.loading.clips import ClipReader
from vclcli.data.loading.samplers import SAMPLERS
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.samples import Sample
from vclcli.methods.seco import HalvesSampler
from vclcli.methods.tcn import NearbyPairSampler

FPS, FRAMES = 10, 4
MAKERS = {name: make for name, make in SAMPLERS.items() if name not in ("patches", "cameras")}
MAKERS |= {"halves": lambda _: HalvesSampler(4), "nearby": lambda pairs: NearbyPairSampler(pairs, 0.2)}


def reader_of(*samples):
    """Of (video, start, end, group)."""
    return ClipReader(
        [Sample(entry=Path(), video_index=v, start=s, end=e, group=g) for v, s, e, g in samples],
        FRAMES,
        FPS,
        32,
    )


@pytest.mark.parametrize("name", MAKERS)
@given(st.lists(st.floats(0.01, 1e5), min_size=1), st.integers(1, 5), st.integers(0, 99))
def test_clips_lie_inside_their_sample(name, seconds, clips, seed):
    reader, sampler = (
        reader_of(*((n, 0, end, "") for n, end in enumerate([*seconds, 9, 9]))),
        MAKERS[name](clips),
    )
    picks = sampler.sample_clips(sampler.bind(reader), np.random.default_rng(seed))
    assert picks.starts.shape == picks.sample_indices.shape == (len(picks.starts), sampler.clips)
    assert ((picks.starts >= 0) & (picks.starts < reader.num_starts[picks.sample_indices])).all()


def test_the_probability_of_a_gap_falls_linearly():
    starts = SAMPLERS["gap"](2).starts(np.full(100_000, 4), np.random.default_rng(0))
    shares = np.bincount(np.abs(starts[:, 0] - starts[:, 1])) / 100_000
    assert shares == pytest.approx(np.array([7, 5, 3, 1]) / 16, abs=0.005)


def test_consecutive_clips_overlap_only_where_they_must():
    sampler = SAMPLERS["consecutive"](3)
    picks = sampler.sample_clips(
        sampler.bind(reader_of((0, 0, 9, ""), (1, 0, 0.8, ""))), np.random.default_rng(0)
    )
    assert np.diff(picks.starts).tolist() == [[4, 4], [2, 2]]


def test_a_sped_up_clip_skips_frames_and_a_short_video_is_left_out(tmp_path):
    for name, count in (("a", 60), ("b", 50), ("c", 20)):
        videos.write_video(tmp_path / f"in/{name}.mp4", videos.make_numbered_frames(count))
    reader = ClipReader(PreparedData.open(vclcli.prepare("in").data).samples(), 11, 25, 16)
    sampler = SAMPLERS["speed"](2)
    assert sampler.bind(reader).tolist() == [0, 1]
    picks = sampler.sample_clips(np.arange(20) % 2, np.random.default_rng(0))
    clips = reader.read(*(each.ravel() for each in picks[:3])).pixels.numpy()
    numbers = np.array([videos.read_frame_numbers(clip.transpose(2, 0, 1, 3)) for clip in clips])
    spans = numbers[:, -1] - numbers[:, 0]
    assert set(spans[::2]) == {10, 11, 12}
    assert {18, 21} <= set(spans[1::2]) <= set(range(17, 23))


CAMERA = st.tuples(st.sampled_from(["", "a", "b"]), st.integers(0, 50), st.integers(1, 4))


@given(st.lists(CAMERA, min_size=2, max_size=6), st.integers(2, 3), st.integers(0, 99))
def test_cameras_show_one_instant_of_one_take(cameras, count, seed):
    """Each camera is its take, the time at which the list starts it, and its segments of 2 seconds."""
    assume(any([each[0] for each in cameras].count(take) > 1 for take in "ab"))
    rows = [
        (video, origin + 2 * part, origin + 2 * part + 2, take)
        for video, (take, origin, parts) in enumerate(cameras)
        for part in range(parts)
    ]
    sampler = SAMPLERS["cameras"](count)
    picks = sampler.sample_clips(sampler.bind(reader_of(*rows)), np.random.default_rng(seed))
    for numbers, starts in zip(picks.sample_indices, picks.starts, strict=True):
        shown, begins, _, takes = zip(*(rows[number] for number in numbers), strict=True)
        assert set(takes) in ({"a"}, {"b"})
        assert shown[0] not in shown[1:]
        assert np.ptp(np.array(begins) - [cameras[video][1] for video in shown] + starts / FPS) < 1e-6


def test_a_take_is_never_its_own_negative():
    reader = reader_of(*[(video, 0, 2, "ab"[video // 2]) for video in range(4)])
    assert SAMPLERS["cameras"](2).bind(reader).tolist() == [0, 2]


@given(st.lists(st.integers(1, 40), min_size=2, max_size=5), st.integers(0, 99))
def test_near_moments_come_with_other_moments_of_their_recording_and_none_twice(segments, seed):
    spans = [(video, 10 * n, 10 * n + 10, "") for video, count in enumerate(segments) for n in range(count)]
    reader, sampler, rng = reader_of(*spans), SAMPLERS["near"](2), np.random.default_rng(seed)
    batch = rng.permutation(sampler.bind(reader))[:4]
    picks = sampler.sample_clips(batch, rng)
    samples, recordings = picks.sample_indices[:, 0], reader.samples.video_indices
    assert len(set(samples)) == len(batch)
    assert np.ptp(picks.starts, axis=1).max() <= 3 * FRAMES
    if segments[recordings[batch[0]]] >= 8:
        assert (recordings[samples] == recordings[batch[0]]).all()
