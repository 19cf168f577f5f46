"""A method's own metrics and parameter groups, and gradient clipping, on a loss with known gradients."""

import json
import math

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import vclcli
from tests.kit.commands import TINY
from tests.kit.masked import install_masked_colour
from tests.kit.steps import ctrl_c_in_step
from tests.kit.stored import load_run_weights
from vclcli.data.loading.samplers.moments import RandomClipSampler
from vclcli.methods import METHODS
from vclcli.methods.base import Method, ParameterGroup, StepResult
from vclcli.training.metrics import BUILT_IN_METRICS

SGD = {"optimizer": "sgd", "learning_rate": 0.1, "weight_decay": 0.5, "warmup": 0, "schedule": "constant"}


class Linear(Method):
    """The loss is 3a + 4b, so the gradient is (3, 4) and its norm is 5."""

    def __init__(self, encoder, options, run):
        super().__init__(encoder.requires_grad_(False), options, run)
        self.sampler = RandomClipSampler(1)
        self.a, self.b = (torch.nn.Parameter(torch.ones(())) for _ in range(2))

    def parameter_groups(self):
        return [
            ParameterGroup("slow", iter([self.a]), lr_scale=0.1),
            ParameterGroup("undecayed", [self.b], weight_decay=0.0),
        ]

    def metrics(self):
        rare = {"rare": 7.0} if self.run.step == 4 else {}
        return {"own/doubled": 2 * self.run.step + 0 * self.a, "undefined": math.nan} | rare

    def step(self, batch):
        return StepResult(3 * self.a + 4 * self.b, torch.eye(4), metrics=self.metrics())


@pytest.fixture
def train(monkeypatch, tmp_path, data):
    monkeypatch.setitem(METHODS.built_in, "linear", Linear)
    (tmp_path / "linear.yaml").write_text("method: linear\n")

    def run(steps, out=None, resume=False, **settings):
        settings = TINY | SGD | settings
        return vclcli.pretrain("linear.yaml", data, out, settings=settings, steps=steps, resume=resume).run

    return run


def read_log(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def read_weights(run):
    weights = load_run_weights(run)
    return weights["a"].item(), weights["b"].item()


def test_a_methods_metrics_reach_both_logs_with_their_latest_values(train):
    run = train(12)
    rows, events = read_log(run), EventAccumulator(str(run)).Reload()
    assert [(row["step"], row["own/doubled"], row.get("rare")) for row in rows] == [
        (1, 0, None),
        (10, 18, 7),
        (12, 22, None),
    ]
    assert [(event.step, event.value) for event in events.Scalars("own/doubled")] == [
        (1, 0),
        (10, 18),
        (12, 22),
    ]
    assert not {"undefined", "grad_norm"} & rows[-1].keys()


def test_a_metric_is_read_only_when_a_row_is_logged(monkeypatch, train):
    read_at = []

    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            if function.__name__ in ("__float__", "__bool__", "item", "tolist", "cpu"):
                read_at.append(int(args[0].as_subclass(torch.Tensor)))
            return super().__torch_function__(function, types, args, kwargs)

    def metrics(method):
        return {"count": torch.tensor(method.run.step + 1.0).as_subclass(Watched)}

    monkeypatch.setattr(Linear, "metrics", metrics)
    train(12)
    assert read_at == [1, 10, 12]


@pytest.mark.parametrize(
    ("metrics", "cause"),
    [
        ({"loss": 1.0}, "cannot be named 'loss'"),
        ({"neighbour_score": 1.0}, "cannot be named 'neighbour_score'"),
        ({"rows": torch.ones(3)}, "'rows' is not a scalar"),
        ({"note": "text"}, "'note' is not a scalar"),
    ],
)
def test_a_metric_that_cannot_be_logged_is_refused(monkeypatch, train, metrics, cause):
    monkeypatch.setattr(Linear, "metrics", lambda _: metrics)
    with pytest.raises(vclcli.VclError, match=rf"Linear\.step.*{cause}"):
        train(1)


def test_a_step_result_unpacks_as_three_and_a_copy_keeps_its_metrics():
    result = StepResult(1, 2, 3, {"own": 4})._replace(loss=5)
    loss, features, projected = result
    assert (loss, features, projected, result.metrics) == (5, 2, 3, {"own": 4})


def test_every_name_that_the_loop_logs_is_reserved(run):
    assert {"grad_norm"}.union(*read_log(run)) == set(BUILT_IN_METRICS)


def test_each_group_has_its_own_rate_and_decay_also_after_resuming(train):
    expected = []
    for gradient, rate, decay in ((3, 0.01, 0.5), (4, 0.1, 0)):
        weight, velocity = 1, 0
        for _ in range(4):
            velocity = 0.9 * velocity + gradient + decay * weight
            weight -= rate * velocity
        expected.append(weight)
    with ctrl_c_in_step(2):
        train(4, "resumed")
    assert vclcli.info("resumed").steps == 2
    resumed = read_weights(train(4, "resumed", resume=True))
    assert resumed == read_weights(train(4))
    assert resumed == pytest.approx(expected)


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        (lambda method: {"one": [method.a]}, "no group holds b"),
        (
            lambda method: {"one": [method.a, method.b], "two": [method.b]},
            "b is in the group 'one' and again in 'two'",
        ),
        (
            lambda method: {"one": [method.a, method.b, torch.ones(1)]},
            "'one' holds something that is not a parameter",
        ),
    ],
)
def test_groups_must_hold_each_trainable_parameter_once(monkeypatch, train, groups, cause):
    monkeypatch.setattr(
        Linear, "parameter_groups", lambda method: [ParameterGroup(*each) for each in groups(method).items()]
    )
    with pytest.raises(vclcli.VclError, match=cause):
        train(1)


def test_a_run_does_not_resume_with_other_groups(monkeypatch, train):
    train(1, "run")
    monkeypatch.setattr(
        Linear, "parameter_groups", lambda method: [ParameterGroup("all", [method.a, method.b])]
    )
    with pytest.raises(vclcli.VclError, match=r"checkpoint\.pt: its optimiser has other parameter groups"):
        train(2, "run", resume=True)


def test_a_method_that_masks_every_clip_ends_with_fitted_statistics(tmp_path, monkeypatch, data):
    recipe = install_masked_colour(tmp_path, monkeypatch)
    weights = load_run_weights(vclcli.pretrain(recipe, data, settings=TINY, steps=3).run)
    # The variance starts at 1, and each update keeps 95% of it. That of these clips' features is small.
    assert weights["encoder.standardise.0.running_var"].mean() == pytest.approx(0.95**3, abs=0.02)


@pytest.mark.parametrize(("limit", "gradient"), [(2.5, (1.5, 2)), (10, (3, 4))])
def test_gradients_are_clipped_together_and_their_norm_is_logged(train, limit, gradient):
    run = train(1, clip_grad_norm=limit, weight_decay=0)
    assert read_weights(run) == pytest.approx((1 - 0.01 * gradient[0], 1 - 0.1 * gradient[1]))
    assert read_log(run)[0]["grad_norm"] == pytest.approx(5)
