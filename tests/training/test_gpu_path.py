"""Every recipe's step on a device that holds no values: reading one back, which stalls a GPU, is an error."""

from contextlib import closing, nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import vclcli
from tests.kit.commands import PRETRAIN_RECIPES, TINY
from tests.kit.masked import MaskedColour
from tests.kit.trial import build_tiny_recipe
from vclcli.core.encoders.clustering import KMeansClustering, KMeansEnsemble
from vclcli.core.losses import LOSSES
from vclcli.data.store.prepared import PreparedData
from vclcli.methods import METHODS
from vclcli.support.errors import VclError
from vclcli.training.gradients import GradientCleaner
from vclcli.training.networks import build_method
from vclcli.training.plans.prepared import setup_train_loader
from vclcli.training.recipes.schema import resolve_recipe
from vclcli.training.step import StepRunner

META = torch.device("meta")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in PRETRAIN_RECIPES),
        ("cvrl", {"loss_tile": 4, "hue": 0.2, "clip_grad_norm": 1}),
        *(("cvrl", {"loss": loss}) for loss in LOSSES),
    ],
    ids=str,
)
def test_a_step_never_waits_for_the_device(monkeypatch, twenty, name, settings):
    monkeypatch.setattr(KMeansClustering, "fit", lambda *_: None)  # it runs on the host, once an epoch
    take_step_without_values(monkeypatch, build_tiny_recipe(name, optimizer="sgd", **settings), twenty)


@pytest.mark.parametrize("settings", [{}, {"backbone": "late_fusion", "image_model": "test_vit", "size": 32}])
def test_a_masked_step_never_waits_for_the_device(monkeypatch, twenty, settings):
    monkeypatch.setitem(METHODS.built_in, "masked", MaskedColour)
    values = TINY | {"method": "masked", "optimizer": "sgd", "steps": 12} | settings
    take_step_without_values(monkeypatch, resolve_recipe("masked", values, "", {}), twenty)


def take_step_without_values(monkeypatch, recipe, data):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    samples = PreparedData.open(data).samples("train")
    method = build_method(recipe, len(samples), META)
    for module in method.modules():
        if isinstance(module, KMeansEnsemble):
            module._fitted = True
    batches = setup_train_loader(recipe, method, samples, META)
    stepper, batch = (
        StepRunner(method, recipe.run, META, batches.shard),
        next(batches.iter_from(0, META, torch.float32)),
    )
    assert stepper.train_step(batch, 11, 0.9, 0.1).loss.is_meta


class DeviceWork(TorchDispatchMode):
    """Lists the operations that give a result on the device, other than views, and counts the uploads."""

    def __init__(self):
        super().__init__()
        self.operations, self.uploads = [], 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        inputs, outputs = ([x for x in tree_leaves(each) if torch.is_tensor(x)] for each in (args, result))
        if not operation.is_view and any(x.is_meta for x in inputs + outputs):
            self.operations.append((str(operation), [x.shape for x in outputs]))
            self.uploads += any(x.is_cpu for x in inputs)
        return result


def record_batches(data, name, count, **settings):
    recipe, samples = build_tiny_recipe(name, **settings), PreparedData.open(data).samples("train")
    loader = setup_train_loader(recipe, build_method(recipe, len(samples), META), samples, META)
    with closing(loader.iter_from(0, META, torch.bfloat16)) as batches:
        for _ in range(count):
            with DeviceWork() as work:
                next(batches)
            yield work


def test_every_batch_takes_two_uploads_and_the_same_few_operations(twenty):
    first, *others = record_batches(twenty, "cvrl", 5, batch_size=16, read_size=48, hue=0.2)
    assert first.uploads == 2
    assert len(first.operations) <= 60
    assert [work.operations for work in others] == [first.operations] * 4


@pytest.mark.parametrize("name", ["coclr", "mmv", "mil-nce"])
def test_flow_audio_and_text_add_at_most_one_upload(twenty, name):
    (work,) = record_batches(twenty, name, 1, batch_size=8, read_size=48)
    assert 1 <= work.uploads <= 3


def test_gradients_are_cleaned_together():
    weights = torch.nn.Parameter(torch.ones(1, 2, 1, 2).contiguous(memory_format=torch.channels_last))
    doubles, unused = (torch.nn.Parameter(torch.ones(2, dtype=torch.float64)) for _ in range(2))
    cleaner = GradientCleaner([weights, unused, doubles])
    weights.grad = torch.tensor([1, torch.nan, -torch.inf, 4]).view(1, 2, 1, 2)
    doubles.grad = torch.tensor([torch.inf, 0.1], dtype=torch.float64)
    cleaner.clean()
    assert (weights.grad.flatten().tolist(), doubles.grad.tolist()) == ([1, 0, 0, 4], [0, 0.1])
    assert (weights.grad.stride(), unused.grad) == (weights.stride(), None)

    many = [torch.nn.Parameter(torch.empty(3, device=META)) for _ in range(50)]
    cleaner = GradientCleaner(many)
    torch.stack(many).sum().backward()
    with DeviceWork() as work:
        cleaner.clean()
    assert len(work.operations) == 2


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory")])
def test_running_out_of_memory_says_what_to_lower(monkeypatch, data, error):
    def exhausted(*_):
        raise error

    monkeypatch.setattr(StepRunner, "train_step", exhausted)
    with pytest.raises(VclError, match=r"Out of memory.*chunk_clips.*batch_size"):
        vclcli.pretrain("cvrl", data, steps=1)
