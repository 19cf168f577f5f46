"""Every recipe, and every part that a recipe can name, through the real verbs."""

import math
import signal

import numpy as np
import pytest
import torch

import vclcli
from tests.kit.commands import PRETRAINING, TINY, TINY_FLAGS
from tests.kit.stored import weights
from tests.kit.trial import recipe_of
from vclcli.core.losses import LOSSES
from vclcli.core.projections import PROJECTIONS
from vclcli.core.projections.pooling import POOLINGS
from vclcli.core.similarity import SIMILARITIES
from vclcli.core.views import VIEWS
from vclcli.data.samplers import SAMPLERS
from vclcli.methods.schemes import SCHEMES
from vclcli.training.monitor import Monitor

PARTS = {
    "loss": LOSSES,
    "similarity": SIMILARITIES,
    "encoder": SCHEMES,
    "projection": PROJECTIONS,
    "pooling": POOLINGS,
    "view": VIEWS,
    "sampler": SAMPLERS,
    "optimizer": ["adam", "sgd", "rmsprop", "lars"],
}


def assert_it_embeds(data, run):
    vectors = vclcli.embed(data, run).vectors
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-4)
    assert len(np.unique(vectors, axis=0)) == len(vectors)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in PRETRAINING),
        ("tcn", {"cameras": "several"}),
        ("moco", {"projection": "gumbel"}),
        ("adapt", {"studied": 7}),
    ],
    ids=str,
)
def test_a_recipe_steps_saves_resumes_to_the_same_weights_and_embeds(
    monkeypatch, twenty, needs, name, settings
):
    def train(out):
        return vclcli.pretrain(
            name, twenty, out, settings=TINY | needs(name) | settings, steps=12, resume=True
        )

    def interrupt_late(monitor, step):
        if step == 8:  # within an epoch, and past every warm-up
            signal.raise_signal(signal.SIGINT)
        return ""

    unbroken = train("unbroken")
    assert math.isfinite(unbroken.loss)
    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "describe", interrupt_late)
        with pytest.raises(KeyboardInterrupt):
            train("broken")
    assert vclcli.info("broken").steps == 8
    resumed = train("broken")
    torch.testing.assert_close(weights(resumed.run), weights(unbroken.run), atol=0, rtol=0)
    assert_it_embeds(twenty, resumed.run)


@pytest.mark.parametrize("name", PRETRAINING)
def test_a_recipe_trains_as_shipped_on_twenty_videos(vcl, twenty, needs, name):
    flags = (f"--set={key}={value}" for key, value in needs(name).items())
    result = vcl("pretrain", name, *flags, "--data", twenty, "--steps", 2, "--json")
    assert result.json["steps"] == 2
    assert "no number" not in result.err


@pytest.mark.parametrize(
    ("name", "notice"),
    [
        ("moco", "With 20 training samples, queue is 20, not 65536."),
        ("instdisc", "negatives is 20, not 4096."),
        ("swav", "prototypes is 5,"),
        ("local-aggregation", "clusters is 5,"),
    ],
)
def test_what_adapts_to_a_small_set_says_so(vcl, twenty, name, notice):
    assert vcl("pretrain", name, "--data", twenty, "--steps", 1, *TINY_FLAGS).err.count(notice) == 1


@pytest.mark.parametrize("key", PARTS)
def test_each_part_is_swapped_by_its_name_and_changes_the_result(twenty, key):
    stems = set()
    # With two clips some losses are the same, and with one moment some poolings.
    more = {"loss": {"clips": 3}, "sampler": {"clips": 3}, "pooling": {"frames": 16}}.get(key, {})
    more["precision"] = "fp32"  # bfloat16 can round two similar losses to the same step
    steps = 7 if key == "encoder" else 3  # clustering starts with the second epoch
    for name in PARTS[key]:
        result = vclcli.pretrain("cvrl", twenty, settings=TINY | more | {key: name}, steps=steps)
        stems.add(weights(result.run)["encoder.backbone.stem.0.weight"].numpy().tobytes())
        if key in ("pooling", "view"):
            assert_it_embeds(twenty, result.run)
    assert len(stems) == len(PARTS[key])


@pytest.mark.parametrize("scheme", SCHEMES)
def test_both_streams_learn_under_every_scheme(twenty, scheme):
    def trained(rate):
        settings = TINY | {"encoder": scheme, "learning_rate": rate, "weight_decay": 0}
        return weights(vclcli.pretrain("quick", twenty, settings=settings, steps=2).run)

    before, after = trained(0), trained(0.01)
    for key in ("motion.stem.0", "appearance.0.0"):
        assert not torch.equal(*(each[f"encoder.backbone.both.{key}.weight"] for each in (before, after)))


@pytest.mark.parametrize("name", ["dim", "dpc", "pirl", "multitask"])
def test_a_method_that_reads_feature_maps_or_tiles_takes_an_image_model(twenty, name):
    settings = TINY | {"backbone": "late_fusion", "image_model": "resnet10t", "frames": 1}
    assert_it_embeds(twenty, vclcli.pretrain(name, twenty, settings=settings, steps=1).run)


@pytest.mark.parametrize("name", [name for name in PRETRAINING if name not in ("quick", "adapt")])
def test_every_method_has_its_papers_settings(name):
    plain, paper = (recipe_of(name, paper=switch).run for switch in (False, True))
    assert (plain.backbone, plain.view) != (paper.backbone, paper.view)
    assert paper.step_limit(1000) > 2 * plain.step_limit(1000)


def test_one_switch_gives_the_papers_settings_and_flags_still_win(vcl, twenty):
    command = ("pretrain", "dpc", "--data", twenty, "--out", "run", "--resume", "--json")
    vcl(*command, "--paper", "--steps", 1, "--set", "size=16", "--set", "batch_size=2")
    assert vcl(*command, "--steps", 2).json["steps"] == 2
    settings = vclcli.info("run").settings
    assert [settings[key] for key in ("backbone", "frames", "context_clips", "size")] == [
        "r2d3d_18",
        5,
        5,
        16,
    ]
    vcl("pretrain", "quick", "--data", twenty, "--paper").fails(2, "no settings from a paper")


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("adapt", [], "--weights resnet18"),
        ("tclr", ["frames=1"], "No feature map has 2 moments"),
        ("byol", ["loss_tile=8"], "only the losses nt_xent and info_nce"),
        ("dpc", ["pooling=gru"], "never train"),
        ("multitask", ["pooling=graph"], "never train"),
        ("pirl", ["backbone=late_fusion", "image_model=convnext_atto"], "tiles of 8 pixels"),
        ("instdisc", ["sampler=cameras"], "at least 2 clips"),
    ],
)
def test_parts_that_do_not_go_together_are_refused(vcl, twenty, name, settings, cause):
    vcl("pretrain", name, "--data", twenty, *(f"--set={each}" for each in settings)).fails(2, cause)


@pytest.mark.parametrize(
    ("name", "notice"), [("tcn", "Nothing is learned from 8 samples"), ("cpc", "overlap in 8 samples")]
)
def test_samples_too_short_for_a_method_are_counted(vcl, data, name, notice):
    assert notice in vcl("pretrain", name, "--data", data, "--steps", 1, "--set", "batch_size=2").err


def test_clustering_waits_until_every_sample_has_been_seen(vcl, twenty):
    words = ("--data", twenty, "--steps", 2, *TINY_FLAGS, "--set", "cluster_after=0")
    assert "first epoch, at step 5" in vcl("pretrain", "pcl", *words).err
