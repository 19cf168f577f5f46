import pickle

import pytest
import torch

import vclcli
from tests.kit import hf_models
from vclcli.core.int8 import Int8Linear, has_int8_kernels
from vclcli.training import fast_copies

pytestmark = pytest.mark.skipif(not has_int8_kernels(), reason="the CPU has no int8")


def test_int8_gives_each_token_its_own_scale():
    torch.manual_seed(0)
    linear = torch.nn.Linear(64, 16, bias=False)
    tokens = torch.randn(2, 4, 64) * torch.tensor([1e-3, 1, 1e3, 0])[:, None]
    layer = Int8Linear(linear)
    result, expected = layer(tokens), linear(tokens).detach()
    assert ((result - expected).norm(dim=2) <= 0.02 * expected.norm(dim=2)).all()
    assert torch.equal(layer(tokens[1:, :1]), result[1:, :1])


def test_int8_does_not_overflow_on_the_largest_products():
    linear = torch.nn.Linear(256, 2, bias=False)
    linear.weight.data = torch.tensor([[1.0], [-1.0]]).repeat(1, 256)
    assert Int8Linear(linear)(torch.ones(1, 256))[0].tolist() == pytest.approx([256, -256], rel=0.01)


def test_attention_pooling_equals_torchs_attention():
    torch.manual_seed(0)
    attention = torch.nn.MultiheadAttention(24, 4, batch_first=True)
    for bias in (attention.in_proj_bias, attention.out_proj.bias):
        torch.nn.init.normal_(bias)
    inputs = torch.randn(3, 1, 24), torch.randn(3, 7, 24), torch.randn(3, 7, 24)
    torch.testing.assert_close(fast_copies.AttentionPooling(attention)(*inputs)[0], attention(*inputs)[0])


@pytest.mark.parametrize("bfloat16", [False, True])
def test_a_low_precision_is_near_float32_and_follows_the_weights(tmp_path, monkeypatch, library, bfloat16):
    monkeypatch.setattr(fast_copies, "has_native_bfloat16", lambda _: bfloat16)
    folder = hf_models.save("siglip", tmp_path / "model", hidden_size=256)
    video = next(library.rglob("*.mp4"))
    model = vclcli.load(weights=folder, settings={"min_change": 0}, device="cpu")
    vector = model.embed(video)
    exact = model.network(model.clips(video)).detach().numpy()
    assert 1e-6 < 1 - float(vector.astype(float) @ exact) < 0.005
    assert pickle.loads(pickle.dumps(model)).embed(video) == pytest.approx(vector, abs=1e-6)

    with torch.no_grad():
        for name, parameter in model.encoder.named_parameters():
            if ".encoder." in name and parameter.ndim == 2:
                parameter.neg_()
    assert model.embed(video) @ vector < 0.99
