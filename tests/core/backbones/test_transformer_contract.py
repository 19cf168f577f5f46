"""A video ViT that implements only `forward_features` goes through training and embedding."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import mse_loss

import vclcli
from tests.kit.commands import TINY
from vclcli.core.backbones import BACKBONES, BackboneEntry
from vclcli.core.backbones.base import Backbone, BackboneOutput
from vclcli.core.backbones.tokens import map_to_tokens, select_tokens
from vclcli.core.encoders.momentum import MomentumEncoder
from vclcli.extend import ClipOptions, Method, StepResult
from vclcli.methods import METHODS
from vclcli.support.errors import UsageError

VIT = TINY | {"backbone": "tiny_vit", "view": "rgb"}


class TinyVit(Backbone):
    """Drops tokens before its one block, and pools by a class token."""

    def __init__(self, spec):
        super().__init__(16)
        self.patches = nn.Conv3d(3, 16, (2, 8, 8), (2, 8, 8))
        self.positions = nn.Parameter(torch.randn(spec.num_frames // 2 * (spec.image_size // 8) ** 2, 16))
        self.class_token = nn.Parameter(torch.randn(16))
        self.block = nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)

    def forward_features(self, clips, keep=None):
        maps = self.patches(clips)
        tokens = map_to_tokens(maps) + self.positions
        if keep is not None:
            tokens = select_tokens(tokens, keep)
        tokens = self.block(torch.cat([self.class_token.expand(len(clips), 1, -1), tokens], dim=1))
        return BackboneOutput(tokens[:, 1:], tuple(maps.shape[2:]), tokens[:, 0])


class MaskedDistillation(Method):
    """The tokens of a masked clip predict those that a momentum encoder gives for the whole clip."""

    Options = ClipOptions

    def __init__(self, encoder, options, run):
        super().__init__(encoder, options, run)
        self.sampler = options.build_sampler(2)
        self.teacher = MomentumEncoder(encoder, uses_running_stats=False)
        self.num_cells = np.prod(encoder.compute_grid(run.frames, run.size))

    def step(self, batch):
        clips = batch.flat_clips
        keep = torch.rand(len(clips), self.num_cells).argsort(dim=1)[:, :5]
        encoded = self.encoder.encode(clips, keep=keep, return_tokens=True, gather=False)
        targets = select_tokens(self.teacher.encode_tokens(clips, gather=False), keep)
        return StepResult(mse_loss(encoded.tokens, targets), encoded.pooled)


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(BACKBONES, "tiny_vit", BackboneEntry(TinyVit))
    monkeypatch.setitem(METHODS.built_in, "masked", MaskedDistillation)


def test_it_trains_by_contrast_and_embeds(data):
    run = vclcli.pretrain("simclr", data, "run", settings=VIT, steps=2).run
    vectors = vclcli.embed(data, run).vectors
    assert np.unique(vectors, axis=0).shape == (12, 16)


def test_masked_training_gives_the_same_loss_in_chunks_and_compiled(data, tmp_path, monkeypatch):
    graphs, real_compile = [], torch.compile

    def run_the_traced_graph(graph, inputs):  # Generating code for it would take a minute.
        graphs.append(graph)
        return graph

    monkeypatch.setattr(
        torch,
        "compile",
        lambda function, **options: real_compile(function, backend=run_the_traced_graph, **options),
    )
    (tmp_path / "masked.yaml").write_text("method: masked\nlearning_rate: 0.01\nprecision: fp32\n")
    plain, cached = (
        vclcli.pretrain("masked.yaml", data, name, settings=VIT | settings, steps=3).loss
        for name, settings in {"plain": {}, "cached": {"chunk_clips": 4, "compile": True}}.items()
    )
    assert graphs
    assert plain > 0
    assert cached == pytest.approx(plain, rel=1e-2)


def test_the_memory_check_counts_its_attention(data, monkeypatch):
    # The pixels of this step take 0.8 GB.
    monkeypatch.setattr("vclcli.training.memory.total_memory_bytes", lambda: 4 * 10**9)
    large = VIT | {"size": 512, "read_size": 512, "frames": 16, "batch_size": 8}
    with pytest.raises(UsageError, match="needs at least"):
        vclcli.pretrain("simclr", data, "run", settings=large, steps=1)
