"""Checks that every pretraining recipe trains, saves, resumes exactly and embeds."""

import itertools
import math
import os
import shutil
import time

import numpy as np
import pytest
import torch

import vclcli
from tests.kit.commands import PRETRAIN_RECIPES, TINY, TINY_FLAGS
from tests.kit.steps import after_each_step
from tests.kit.stored import load_run_weights
from tests.kit.trial import MethodHarness, build_recipe

# An epoch of twenty videos then has three steps. The copy is made within the second epoch, when the queues
# are full and the clusters are fitted. The last two steps reach a new epoch and both co-training rounds.
BATCH_SIZE, COPIED_STEP, STEPS = 6, 5, 7


def copy_run_at_step(number, run, copy, monkeypatch):
    """Makes a periodic save due after this step, and copies the run's folder as a crash would leave it."""
    steps, monotonic = itertools.count(1), time.monotonic

    def act(_):
        step = next(steps)
        if step == number:
            monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 3600)
        elif step == number + 1:
            monkeypatch.setattr(time, "monotonic", monotonic)
            shutil.copytree(run, copy)

    return after_each_step(act)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in PRETRAIN_RECIPES),
        ("tcn", {"cameras": "several"}),
        ("moco", {"projection": "gumbel"}),
        ("adapt", {"studied": 7, "pairs": "sound"}),
        ("adapt", {"studied": 7, "pairs": "moments"}),
        ("distill", {"studied": 7}),
    ],
    ids=str,
)
def test_a_recipe_steps_saves_resumes_to_the_same_weights_and_embeds(
    twenty, needs, monkeypatch, name, settings
):
    def train(out):
        values = TINY | {"batch_size": BATCH_SIZE} | needs(name) | settings
        return vclcli.pretrain(name, twenty, out, settings=values, steps=STEPS, resume=True)

    with copy_run_at_step(COPIED_STEP, "unbroken", "broken", monkeypatch):
        unbroken = train("unbroken")
    assert math.isfinite(unbroken.loss)
    resumed_steps = []
    with after_each_step(resumed_steps.append):
        resumed = train("broken")
    assert len(resumed_steps) == STEPS - COPIED_STEP
    torch.testing.assert_close(load_run_weights(resumed.run), load_run_weights(unbroken.run), atol=0, rtol=0)

    vectors = vclcli.embed(twenty, resumed.run).vectors
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-4)
    assert len(np.unique(vectors, axis=0)) == len(vectors)


@pytest.mark.parametrize("name", PRETRAIN_RECIPES)
def test_a_recipe_steps_at_its_shipped_sizes_on_twenty_videos(twenty, name):
    harness = MethodHarness(build_recipe(name), twenty)
    assert math.isfinite(harness.step().loss)
    assert all(parameter.sum().isfinite() for parameter in harness.method.parameters())


@pytest.mark.parametrize(
    ("name", "frames"), [("speednet", 8), ("tcn", 8), ("cpc", 8), ("tclr", 8), ("seco", 9)]
)
def test_a_run_is_refused_if_every_sample_is_too_short_for_its_task(vcl, data, name, frames):
    vcl("pretrain", name, "--data", data, "--out", "run", "--set", f"frames={frames}").assert_fails(
        2, "Lower frames"
    )
    assert not os.path.exists("run/checkpoint.pt")


def test_samples_too_short_for_a_method_are_counted(vcl, twenty):
    assert (
        "overlap in 20 samples"
        in vcl("pretrain", "cpc", "--data", twenty, "--steps", 1, "--set=batch_size=2").stderr
    )


def test_clustering_waits_until_every_sample_has_been_seen(vcl, twenty):
    words = ("--data", twenty, "--steps", 2, *TINY_FLAGS, "--set", "cluster_after=0")
    assert "first epoch, at step 5" in vcl("pretrain", "pcl", *words).stderr
