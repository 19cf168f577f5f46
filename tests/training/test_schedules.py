"""The learning rate and the momentum that each step really gets."""

import pytest
from torch.testing import assert_close

import vclcli
from tests.kit.commands import TINY
from tests.kit.steps import after_each_step
from tests.kit.trial import MethodHarness, build_tiny_recipe
from vclcli.training.optimizers import compute_lr_factor


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ("cosine", {0.4: 0.85355, 0.6: 0.5, 0.8: 0.14645, 1: 0}),
        ("steps", {0.67: 1, 0.69: 0.1, 0.83: 0.1, 0.85: 0.01, 1: 0.01}),  # 60% and 80% of the last 0.8
        ("two_stages", {0.46: 1, 0.47: 0.1, 1: 0.1}),
        ("constant", {0.6: 1, 1: 1}),
    ],
)
def test_the_rate_warms_up_and_then_follows_its_schedule(schedule, factors):
    expected = {0.05: 0.25, 0.1: 0.5, 0.2: 1} | factors
    assert {done: compute_lr_factor(done, 0.2, schedule) for done in expected} == pytest.approx(
        expected, abs=1e-5
    )


def test_the_optimiser_gets_the_recipes_rate(data):
    rates, settings = [], TINY | {"schedule": "steps", "warmup": 0, "learning_rate": 0.02}
    with after_each_step(lambda optimizer: rates.append([group["lr"] for group in optimizer.param_groups])):
        vclcli.pretrain("cvrl", data, settings=settings, steps=6)
    assert rates == [pytest.approx([rate, rate]) for rate in [0.02] * 4 + [0.002, 0.0002]]


@pytest.mark.parametrize(("final", "momenta"), [(1, [0.6, 0.7, 0.8, 1]), (None, [0.6] * 4)])
def test_the_momentum_rises_along_a_cosine_to_its_final_value(data, final, momenta):
    trial = MethodHarness(build_tiny_recipe("moco", momentum=0.6, final_momentum=final), data)
    batch = trial.step().batch
    online, copy = (next(each.parameters()) for each in (trial.method.encoder, trial.method.scheme.follower))
    online.data.zero_()
    for progress, momentum in zip((0, 1 / 3, 1 / 2, 1), momenta, strict=True):
        expected = momentum * copy
        trial.step(batch, progress=progress, optimize=False)
        assert_close(copy, expected)


@pytest.mark.parametrize("name", ["coclr", "vicc"])
def test_the_schedule_of_co_training_can_start_again_in_each_turn(data, name):
    start = {"coclr": "mine_after", "vicc": "cross_after"}[name]
    settings = TINY | {"restart_schedule": True, "turns": 2, start: 0.5, "second_view": "rgb"}
    settings |= {"schedule": "steps", "milestones": "0.5", "warmup": 0, "learning_rate": 0.02}
    rates = []
    with after_each_step(lambda optimizer: rates.append(optimizer.param_groups[0]["lr"])):
        vclcli.pretrain(name, data, settings=settings, steps=8)
    assert rates == pytest.approx([0.02, 0.02, 0.002, 0.002, 0.02, 0.002, 0.02, 0.002])
