"""What only a GPU can show of training. `scripts/gpu` runs these."""

from contextlib import closing

import pytest
import torch

import vclcli
from tests.kit import processes
from tests.kit.commands import COLOUR_SETTINGS, PRETRAIN_RECIPES, TINY
from tests.kit.gpu import ON_GPU, forbid_waiting, needs_gpu
from tests.kit.stored import load_run_weights
from tests.kit.trial import build_tiny_recipe
from vclcli.data.store.prepared import PreparedData
from vclcli.support.errors import VclError
from vclcli.training.device import choose_device, tune_for_throughput
from vclcli.training.networks import build_method
from vclcli.training.plans.prepared import setup_train_loader
from vclcli.training.step import StepRunner

pytestmark = needs_gpu


def set_up_training(recipe, data):
    samples, device = PreparedData.open(data).samples("train"), choose_device("cuda")
    method = build_method(recipe, len(samples), device)
    loader = setup_train_loader(recipe, method, samples, device)
    stepper = StepRunner(method, recipe.run, device, loader.shard)
    return stepper, closing(loader.iter_from(0, device, stepper.dtype))


@pytest.mark.parametrize("name", PRETRAIN_RECIPES)
def test_a_recipe_trains_resumes_and_embeds_as_on_the_cpu(twenty, needs, name):
    for steps, machine in ((6, {"memory_gb": 0, "workers": 2}), (12, {"memory_gb": 1})):
        settings = ON_GPU | needs(name) | machine
        run = vclcli.pretrain(name, twenty, "run", settings=settings, steps=steps, resume=True).run
    video = PreparedData.open(twenty).paths[0]
    assert vclcli.load(run, device="cuda").embed(video) @ vclcli.load(run, device="cpu").embed(video) > 0.999


@pytest.mark.parametrize("name", PRETRAIN_RECIPES)
def test_a_step_does_not_synchronise(twenty, name):
    stepper, batches = set_up_training(build_tiny_recipe(name, clip_grad_norm=1), twenty)
    with batches as stream:
        tune_for_throughput(choose_device("cuda"))
        for step in range(7):
            stepper.train_step(next(stream), step, 0.9, 1e-3)
        with forbid_waiting():
            loss = stepper.train_step(next(stream), 7, 0.9, 1e-3).loss
    assert loss.isfinite()


def test_a_run_from_a_gpu_carries_on_on_a_cpu_and_back(twenty):
    for steps, settings in ((6, ON_GPU), (8, TINY), (14, ON_GPU)):
        result = vclcli.pretrain("moco", twenty, "run", settings=settings, steps=steps, resume=True)
    assert result.steps == 14
    assert all(each.isfinite().all() for each in load_run_weights(result.run).values())


@pytest.mark.parametrize("settings", [{}, {"compile": True}], ids=["eager", "compiled"])
def test_a_classifier_learns(tints, settings):
    settings = ON_GPU | COLOUR_SETTINGS | settings
    assert vclcli.finetune(tints, from_scratch=True, settings=settings, steps=100).top1 == 100


def test_a_full_gpu_gets_a_message_that_says_what_to_lower(twenty):
    torch.cuda.empty_cache()
    total_bytes = torch.cuda.get_device_properties().total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**28) / total_bytes)
    try:
        with pytest.raises(VclError, match=r"Out of memory.*chunk_clips"):
            vclcli.pretrain("cvrl", twenty, settings=ON_GPU | {"backbone": "r3d_18"}, steps=2)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_give_the_step_of_one(tmp_path, twenty):
    settings = ON_GPU | {"optimizer": "sgd", "precision": "fp32"}
    call = {"recipe": "moco", "data": twenty, "settings": settings, "steps": 1}
    processes.call_on_nodes([("pretrain", call | {"out": "two"})], nodes=1, each=2)
    one = vclcli.pretrain(**call).run
    torch.testing.assert_close(
        load_run_weights(tmp_path / "two"), load_run_weights(one), atol=1e-2, rtol=1e-2
    )
