"""The parts that the page on extending vcl defines do what it says, in real runs."""

import json
import re
from pathlib import Path

import pytest
import torch

import vclcli
from tests.kit.commands import TINY
from vclcli.core.backbones import BACKBONES, BackboneEntry
from vclcli.core.losses import LOSSES
from vclcli.methods import METHODS

PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text("utf-8")


@pytest.fixture
def examples(monkeypatch):
    names = {}
    for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(code, names)
    monkeypatch.setitem(METHODS.built_in, "masked", names["Masked"])
    monkeypatch.setitem(BACKBONES, "tiny_vit", BackboneEntry(names["TinyVit"]))
    monkeypatch.setitem(LOSSES, "spectral", names["SpectralLoss"])


@pytest.mark.parametrize("backbone", ["small", "tiny_vit"])
def test_the_masked_method_trains_with_the_new_backbone_and_loss(examples, data, library, backbone):
    Path("mine.yaml").write_text(f"method: masked\nbackbone: {backbone}\nloss: spectral\nsteps: 20\n")
    result = vclcli.pretrain("mine.yaml", data, settings=TINY)

    log = [json.loads(line) for line in (result.run / "metrics.jsonl").read_text().splitlines()]
    assert log[-1]["loss"] < log[0]["loss"]
    assert all(-1 <= row["masked_cosine"] <= 1 for row in log)
    encoder, head = torch.load(result.checkpoint)["optimizer"]["param_groups"]
    assert encoder["lr"] == pytest.approx(head["lr"] / 2)
    model = vclcli.load(result.run)
    assert model.embed(library / "test/cat/cat4.mp4") @ model.embed(library / "test/dog/dog4.mp4") < 0.99
