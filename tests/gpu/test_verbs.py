"""The verbs that use a finished model, on a GPU."""

import warnings

import numpy as np
import pytest
import torch

import vclcli
from tests.kit.commands import COLOUR_SETTINGS
from tests.kit.gpu import ON_GPU, needs_gpu
from vclcli.data.store.prepared import PreparedData
from vclcli.inference.embedder import Embedder

pytestmark = needs_gpu


def test_embedding_runs_in_half_precision_and_waits_once(monkeypatch, run, twenty):
    monkeypatch.setattr("vclcli.training.eval_clips._GPU_PIXELS_PER_BATCH", 10_000)  # Each has four clips.
    model, samples, dtypes = vclcli.load(run, device="cuda"), PreparedData.open(twenty).samples(), []
    convolution = next(each for each in model.encoder.modules() if isinstance(each, torch.nn.Conv2d))
    convolution.register_forward_hook(lambda *given: dtypes.append(given[2].dtype))
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            vectors = model.embed_samples(samples, "video")
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert len(dtypes) >= 10
    assert set(dtypes) == {torch.float16}
    assert sum("called a synchronizing" in str(warning.message) for warning in caught) == 1
    on_cpu = vclcli.load(run, device="cpu").embed_samples(samples, "video")
    assert (vectors * on_cpu).sum(axis=1).min() > 0.999


def test_a_model_that_overflows_half_precision_embeds_in_float32(run, twenty):
    model, samples = vclcli.load(run, device="cuda"), PreparedData.open(twenty).samples()

    class Magnified(torch.nn.Module):
        width = model.encoder.width

        def forward(self, clips):
            return (1e6 * model.encoder(clips).float()) @ torch.eye(self.width, device=clips.device)

    (vectors,) = Embedder(model.settings, model.device).embed([(run, Magnified())], samples)
    assert (vectors * model.embed_samples(samples, "video")).sum(axis=1).min() > 0.999


def test_a_linear_probe_and_its_predictions(tints):
    start = vclcli.finetune(tints, from_scratch=True, settings=ON_GPU | COLOUR_SETTINGS, steps=20).run
    probe = vclcli.finetune(tints, checkpoint=start, linear=True, device="cuda")
    assert probe.top1 == 100
    data = PreparedData.open(tints)
    assert vclcli.predict(data.paths[0], checkpoint=probe.run, device="cuda")[0].label == data.labels[0]


def test_the_demo_of_retrieval_learns(vcl):
    result = vcl("demo", "--device", "cuda", "--json").json
    assert result["recall"]["1"] >= result["untrained"]["1"] + 18


def test_the_demo_of_localization_listens(vcl):
    result = vcl("demo", "localize", "--device", "cuda", "--json").json
    assert result["follows_swap"] >= 80
    assert result["deaf"] <= 10


def test_the_demo_of_tracking_learns_to_switch_less(vcl):
    scores = vcl("demo", "track", "--device", "cuda", "--json").json["scores"]
    assert 2 * scores["appearance"]["switches"] < scores["motion"]["switches"]


@pytest.mark.parametrize(
    "words",
    [
        ["retrieve", "--device", "cuda"],
        ["embed", "--device", "cuda"],
        ["bench", "quick", "--seconds", "1", "--device", "cuda"],
        ["pretrain", "--steps", "20"],
    ],
    ids=" ".join,
)
def test_a_command_runs(vcl, data, run, words):
    source = ["--checkpoint", run] if words[0] in ("retrieve", "embed") else []
    row = vcl(*words, *source, "--data", data, "--json").rows[0]
    assert np.isfinite([value for value in row.values() if isinstance(value, float)]).all()
