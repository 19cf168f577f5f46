"""Steps a method by hand, and records its backbones' inputs and what its losses compare."""

from dataclasses import dataclass, field

import torch

from tests.kit.commands import TINY
from vclcli.core.backbones.staged import StagedBackbone
from vclcli.core.losses.base import Loss
from vclcli.data.store.prepared import PreparedData
from vclcli.training.batches import build_train_loader
from vclcli.training.networks import build_method
from vclcli.training.recipes.files import find_recipe
from vclcli.training.recipes.schema import resolve_recipe

CPU = torch.device("cpu")
NO_AUGMENTATION = {"crop_area": 1, "flip_chance": 0, "blur_chance": 0, "jitter_chance": 0, "grey_chance": 0}


@dataclass
class StepRecord:
    batch: object
    result: object = None
    backbone_inputs: list = field(default_factory=list)
    pairings: list = field(default_factory=list)
    losses: list = field(default_factory=list)

    @property
    def loss(self):
        return self.result.loss.item()


def build_recipe(name, **settings):
    """Resolves a built-in recipe. `adapt` gets a tiny image model, and `distill` a teacher's width."""
    small = {"adapt": {"image_model": "test_resnet", "pairs": "videos"}, "distill": {"output_width": 8}}
    small = small.get(name, {})
    return resolve_recipe(name, find_recipe(name).values(), name, small | settings)


def build_tiny_recipe(name, **settings):
    return build_recipe(name, **TINY | settings)


class MethodHarness:
    def __init__(self, recipe, data):
        samples = PreparedData.open(data).samples("train")
        self.method = build_method(recipe, len(samples), CPU).train()
        batches = build_train_loader(recipe, samples, self.method.sampler, self.method.views())
        self._batches = batches.iter_from(0, CPU, torch.float32)
        self.optimizer = torch.optim.SGD(self.method.parameters(), 0.01)
        for module in self.method.modules():
            if isinstance(module, StagedBackbone):
                next(iter(module)).register_forward_pre_hook(
                    lambda _, given: self._record.backbone_inputs.append(given[0])
                )
            if isinstance(module, Loss):
                module.register_forward_hook(self._record_loss)

    def next_batch(self):
        return next(self._batches)

    def step(self, batch=None, *, progress=0.0, optimize=True):
        self._record = record = StepRecord(batch or self.next_batch())
        self.method.run.progress = progress
        torch.manual_seed(0)
        record.result = self.method(record.batch)
        if optimize:
            self.optimizer.zero_grad()
            record.result.loss.backward()
            self.optimizer.step()
            self.method.run.step += 1
        return record

    def _record_loss(self, _, given, loss):
        self._record.pairings.append(given[0])
        self._record.losses.append(loss.item())
