import numpy as np
import torch

import vclcli
from vclcli.data.store.prepared import PreparedData
from vclcli.inference.embedder import Embedder


class MeanColour:
    """Gives a clip's mean colour, but the first clip of a batch overflows in half precision."""

    width = 3

    def __init__(self):
        self.batches = []

    def __call__(self, clips):
        colours = clips.mean(dim=(2, 3, 4))
        self.batches.append((len(clips), torch.is_autocast_enabled("cpu")))
        colours[0] *= 1e6
        return (colours @ torch.eye(3)).float()


def test_only_a_sample_that_overflows_half_precision_is_embedded_again(monkeypatch, data, run):
    model, samples = vclcli.load(run, device="cpu"), PreparedData.open(data).samples()
    (expected,) = Embedder(model.settings, model.device).embed([(run, MeanColour())], samples)
    monkeypatch.setattr("vclcli.inference.embedder.choose_inference_precision", lambda *_: torch.float16)
    encoder = MeanColour()
    (vectors,) = Embedder(model.settings, model.device).embed([(run, encoder)], samples)
    np.testing.assert_allclose(vectors, expected, atol=1e-3)
    assert encoder.batches == [(24, True), (2, False)]
