"""With `time_order`, a sample's vector keeps the order of its clips, wherever it is computed."""

import numpy as np
import pytest
import scipy.fft
import torch
from hypothesis import given
from hypothesis import strategies as st

import vclcli
from tests.kit import videos
from tests.kit.commands import TINY
from vclcli.inference.sums import ClipOrder


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(1, 7))
def test_the_sums_are_the_first_terms_of_a_cosine_transform_however_the_clips_are_batched(counts, batch_size):
    samples = np.repeat(np.arange(len(counts)), counts)
    vectors = torch.randn(len(samples), 2, generator=torch.Generator().manual_seed(0))
    order = ClipOrder(np.array(counts), 3)
    parts = (slice(first, first + batch_size) for first in range(0, len(samples), batch_size))
    rows = torch.cat([order.expand(samples[part], [vectors[part]])[0] for part in parts]).numpy()
    for sample in range(len(counts)):
        terms = np.zeros((3, 2))
        transform = scipy.fft.dct(vectors[samples == sample].numpy(), axis=0)[:3] / 2
        terms[: len(transform)] = transform
        expected = terms * [[1], [3], [3]]
        assert rows[samples == sample].sum(axis=0) == pytest.approx(expected.ravel(), abs=1e-4)


def test_a_frozen_image_model_tells_a_video_from_its_reverse_and_keeps_its_words(tmp_path, hf_folder):
    frames = [frame for tint in videos.TINTS for frame in [next(videos.make_tinted_frames(tint, 0))] * 10]
    forwards = videos.write_video(tmp_path / "forwards.mp4", frames)
    backwards = videos.write_video(tmp_path / "backwards.mp4", frames[::-1])
    plain = vclcli.load(weights=hf_folder("siglip"))
    ordered = vclcli.load(weights=hf_folder("siglip"), settings={"time_order": 10})
    assert plain.embed(forwards) @ plain.embed(backwards) > 0.999
    assert ordered.embed(forwards) @ ordered.embed(backwards) < 0.9
    assert ordered.embed(forwards).shape == (ordered.dimensions,) == (3 * plain.dimensions,)
    assert ordered.embed(forwards, space="text") == pytest.approx(plain.embed(forwards), abs=1e-5)


def test_embed_the_network_and_the_onnx_model_agree(twenty, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    run = vclcli.pretrain("sync", twenty, settings=TINY | {"test_clips": 5}, steps=3).run
    model, exported = vclcli.load(run), vclcli.export(run, "exported")
    video = videos.write_video(tmp_path / "video.mp4", videos.make_blob_frames(50))
    vector, clips = model.embed(video), model.clips(video)
    by_onnx = onnxruntime.InferenceSession(exported.onnx).run(["vectors"], {"frames": clips})[0].mean(axis=0)
    assert exported.dimensions == len(vector) == 3 * model.encoder.width
    assert by_onnx / np.linalg.norm(by_onnx) == pytest.approx(vector, abs=1e-3)
    assert model.network(clips).detach().numpy() == pytest.approx(vector, abs=1e-3)
    assert vclcli.load("exported").embed(video) == pytest.approx(vector, abs=1e-6)
