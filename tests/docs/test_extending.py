"""The package that the page on extending vcl shows does what the page says, in real runs.

tests/training/test_distributed.py runs the same parts on two processes.
"""

import json
import math
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import vclcli
from tests.kit.commands import OWN_RECIPES, PRETRAIN_RECIPES, TINY, TINY_FLAGS
from tests.kit.plugins import EVERY_PART, MODULES, find_block, install_examples
from tests.kit.trial import NO_AUGMENTATION, MethodHarness, build_tiny_recipe
from vclcli.training.recipes.schema import resolve_recipe

TRAIN = ("pretrain", "arrow", "--steps", 2, *TINY_FLAGS, "--json")


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    install_examples(tmp_path / "site", monkeypatch)
    yield tmp_path / "site"
    for module in MODULES:
        sys.modules.pop(module, None)


def test_moco_with_a_loss_of_ones_own_and_three_seeds_becomes_a_table(vcl, data):
    train, compare = (shlex.split(line)[1:] for line in find_block("sh").splitlines())
    assert vcl(*train, "--data", data, "--steps", 1, *TINY_FLAGS).exit_code == 0
    assert vcl(*compare).exit_code == 0
    table = Path("losses.tex").read_text()
    assert r"moco loss=info\_nce & 3 &" in table
    assert "moco loss=spectral & 3 &" in table


@pytest.mark.parametrize("name", [name for name in PRETRAIN_RECIPES if name not in OWN_RECIPES])
def test_each_part_works_in_every_method_that_has_such_a_part(twenty, name):
    keys = build_tiny_recipe(name).to_dict()
    parts = {key: value for key, value in EVERY_PART.items() if key in keys}
    harness = MethodHarness(build_tiny_recipe(name, **parts, size=32, blackout_chance=1), twenty)
    record = harness.step()

    assert math.isfinite(record.loss)
    used = {type(each).__name__ for each in (*harness.method.modules(), harness.method.sampler)}
    classes = {"loss": "SpectralLoss", "backbone": "TinyVit", "sampler": "HalvesSampler"}
    assert used >= {classes[key] for key in parts.keys() & classes.keys()}
    assert any(each.grad is not None and each.grad.any() for each in harness.method.encoder.parameters())
    is_black = record.batch.flat_clips.amax(dim=(1, 3, 4)) == 0
    assert (is_black.sum(dim=1) == 1).all()


def test_the_keys_of_a_loss_and_an_augmentation_take_effect(twenty):
    def step(**settings):
        recipe = build_tiny_recipe(
            "simclr", loss="spectral", augment="blackout", **NO_AUGMENTATION, **settings
        )
        return MethodHarness(recipe, twenty).step()

    plain = step(blackout_chance=0, repulsion_weight=0)
    assert plain.batch.flat_clips.amax(dim=(1, 3, 4)).min() > 0
    assert step(blackout_chance=0, repulsion_weight=9).loss > plain.loss


def test_a_recipe_of_a_package_is_listed_and_its_methods_key_takes_effect(vcl, data):
    assert "Tells forwards from backwards" in vcl("recipes").stdout
    runs = [vcl(*TRAIN, "--data", data, "--set", f"arrow_weight={weight}").json for weight in (0, 9)]
    assert runs[0]["loss"] < runs[1]["loss"]
    without, pulled = (vclcli.embed(data, each["run"]).vectors for each in runs)
    assert np.linalg.norm(pulled, axis=1) == pytest.approx(1, abs=1e-4)
    assert len(np.unique(pulled, axis=0)) == 12
    assert np.abs(pulled - without).max() > 1e-3


@pytest.mark.parametrize("backbone", ["small", "tiny_vit"])
def test_the_masked_method_trains_with_the_new_backbone_and_loss(data, library, backbone):
    Path("mine.yaml").write_text(f"method: masked\nbackbone: {backbone}\nloss: spectral\nsteps: 20\n")
    result = vclcli.pretrain("mine.yaml", data, settings=TINY)

    log = [json.loads(line) for line in (result.run / "metrics.jsonl").read_text().splitlines()]
    assert log[-1]["loss"] < log[0]["loss"]
    assert all(-1 <= row["masked_cosine"] <= 1 for row in log)
    encoder, head = torch.load(result.checkpoint)["optimizer"]["param_groups"]
    assert encoder["lr"] == pytest.approx(head["lr"] / 2)
    model = vclcli.load(result.run)
    assert model.embed(library / "test/cat/cat4.mp4") @ model.embed(library / "test/dog/dog4.mp4") < 0.99


def test_the_momentum_encoder_the_queue_and_the_bank_follow_the_steps(twenty):
    values = TINY | {"method": "remembering", "momentum": 0.5, "steps": 2}
    harness = MethodHarness(resolve_recipe("mine", values, "mine", {}), twenty)
    method = harness.method
    first_rows, first_weights = method.bank.rows.clone(), next(method.encoder.parameters()).clone()

    samples = harness.step().batch.samples
    assert torch.equal(method.queue.samples[:4], samples)
    assert (method.bank.rows != first_rows).any(dim=1).nonzero().flatten().tolist() == sorted(
        samples.tolist()
    )
    harness.step(optimize=False)
    halfway = (first_weights + next(method.encoder.parameters())) / 2
    assert not torch.equal(halfway, first_weights)
    torch.testing.assert_close(next(method.follower.parameters()), halfway)


def test_a_broken_package_harms_only_its_own_parts(vcl, data, site):
    (site / "my_loss.py").write_text("import no_such_module")
    vcl(*TRAIN, "--data", data).assert_fails(1, "does not load", "no_such_module")
    assert vcl("pretrain", "moco", "--data", data, "--steps", 1, *TINY_FLAGS).exit_code == 0


def test_without_its_package_an_export_opens_and_the_other_runs_are_compared(vcl, library, data, run, site):
    own, video = (
        vcl(*TRAIN, "--data", data, "--set=backbone=small").json["run"],
        library / "test/cat/cat4.mp4",
    )
    exported, vector = vclcli.export(own, "model.safetensors").safetensors, vclcli.load(own).embed(video)
    shutil.copytree(run, "vcl-work/runs/other")
    sys.path.remove(str(site))
    for named in ([], [own, "vcl-work/runs/other"]):
        compared = vcl("compare", *named, "--no-recall", "--json")
        assert compared.json["name"] == "other"
        assert "its method, arrow, is not installed" in compared.stderr
    assert vclcli.load(exported).embed(video) @ vector > 0.9999


@pytest.mark.parametrize("key", ["method", *EVERY_PART])
def test_a_recipe_cannot_name_code(vcl, data, key):
    vcl("pretrain", "moco", "--data", data, "--set", f"{key}=my_loss:SpectralLoss").assert_fails(2, key)
    assert "my_loss" not in sys.modules
