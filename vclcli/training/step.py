"""One training step: the forward pass, the backward pass and the update. It never waits for the device."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from vclcli.core.batch_norm import find_batch_norms
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.precision import autocast_to
from vclcli.core.sharding import BatchShard, ShardedModule
from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Method, StepResult
from vclcli.support.reporting import log
from vclcli.training.device import choose_precision
from vclcli.training.gradients import GradientCleaner
from vclcli.training.optimizers import build_optimizer
from vclcli.training.parameter_groups import collect_parameter_groups
from vclcli.training.recipes.run_settings import RunSettings

_STEP_RNG_STREAM = 3  # It sets a step's seed apart from those that the loader derives from the run's seed.
# Statistics that masked clips leave unfitted are updated now and then, and in each of a run's last steps.
_STATISTICS_EVERY_N_STEPS = 10
_STATISTICS_FINAL_STEPS = 100


class _LossOnly(nn.Module):
    """Returns a method's loss alone, and keeps the whole result as an attribute.

    DistributedDataParallel expects a gradient for every parameter that any output depends on.
    """

    result: StepResult

    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method

    def forward(self, batch: Batch) -> Tensor:
        result: StepResult = self.method(batch)
        self.result = result
        return result.loss


class StepRunner:
    """Prepares a method for training, owns its optimiser, and takes its steps.

    Args:
        method: The method, already on `device`.
        settings: The recipe's common keys.
        device: The device to train on.
        shard: This rank's part of each batch.

    Attributes:
        dtype: The dtype that the forward pass is autocast to.
        optimizer: The optimiser, with one param group for each of the method's parameter groups.
        grad_norm: The last step's gradient norm before clipping, on the device. It is None without clipping.
    """

    def __init__(
        self, method: Method, settings: RunSettings, device: torch.device, shard: BatchShard
    ) -> None:
        self._method = method.train()
        self._settings = settings
        self._device = device
        self._loss_weight = shard.loss_weight
        self._encoders = [module for module in method.modules() if isinstance(module, ClipEncoder)]
        self.dtype = choose_precision(settings.precision, device)
        self.grad_norm: Tensor | None = None

        groups = collect_parameter_groups(method)
        betas = (settings.optimizer_momentum, settings.adam_beta2)
        self.optimizer = build_optimizer(settings.optimizer, groups, settings.weight_decay, betas)
        # These are kept outside the optimiser, whose groups are replaced when its state is loaded.
        self._groups = groups
        self._parameters = [parameter for group in groups for parameter in group.parameters]
        self._gradient_cleaner = GradientCleaner(self._parameters)

        _configure_modules(method, settings, shard)
        self._loss_only = _LossOnly(method)
        self._compute_loss = _wrap_in_ddp(self._loss_only, shard) if shard.world_size > 1 else self._loss_only

    def load_optimizer_state(self, state: dict[str, Any]) -> None:
        """Restores the optimiser from a checkpoint's state, which is empty before the first step.

        Raises:
            ValueError: The state is for other parameter groups.
        """
        if state:
            self.optimizer.load_state_dict(state)

    def train_step(self, batch: Batch, step: int, progress: float, learning_rate: float) -> StepResult:
        """Updates the method's weights from one batch.

        Args:
            batch: This rank's shard of the batch.
            step: The number of steps taken so far.
            progress: The fraction of the run that is done, from 0 to 1.
            learning_rate: The scheduled rate, which each parameter group multiplies by its own scale.
        """
        for values, group in zip(self.optimizer.param_groups, self._groups, strict=True):
            values["lr"] = learning_rate * group.lr_scale
            if group.weight_decay is None:
                values["weight_decay"] = self._settings.compute_weight_decay(progress)
        self._method.run.step = step
        self._method.run.progress = progress
        self._seed_rngs(step)
        self.optimizer.zero_grad()
        with autocast_to(self.dtype, self._device):
            loss = self._compute_loss(batch)
        (loss * self._loss_weight).backward()
        with autocast_to(self.dtype, self._device):
            for encoder in self._encoders:
                encoder.end_step(update_statistics=_are_statistics_due(step, progress))
        self._gradient_cleaner.clean()
        if self._settings.clip_grad_norm is not None:
            self.grad_norm = nn.utils.clip_grad_norm_(self._parameters, self._settings.clip_grad_norm)
        self.optimizer.step()
        return self._loss_only.result

    def _seed_rngs(self, step: int) -> None:
        """Seeds torch from the run's seed and the step alone, so that a checkpoint needs no RNG state."""
        sequence = np.random.SeedSequence([self._settings.seed, _STEP_RNG_STREAM, step])
        seed = int(sequence.generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self._device.type == "cuda":
            torch.cuda.manual_seed(seed)
        elif self._device.type == "mps":
            torch.mps.manual_seed(seed)


def _are_statistics_due(step: int, progress: float) -> bool:
    if step % _STATISTICS_EVERY_N_STEPS == 0 or progress == 0:
        return True
    steps_left = step / progress - step
    return steps_left <= _STATISTICS_FINAL_STEPS


def _configure_modules(method: Method, settings: RunSettings, shard: BatchShard) -> None:
    """Applies the batch's sharding, the gradient cache and torch.compile to the method's networks."""
    for module in method.modules():
        if isinstance(module, ShardedModule):
            module.shard = shard
            module.chunk_size = settings.chunk_clips
        if isinstance(module, ClipEncoder) and settings.compile:
            module.backbone.compile_for_training()
    if settings.chunk_clips and settings.norm == "batch" and find_batch_norms(method.encoder.backbone):
        log.info(
            "Batch norms see %d clips at a time. With norm=group or frozen, chunks change nothing.",
            settings.chunk_clips,
        )


def _wrap_in_ddp(module: nn.Module, shard: BatchShard) -> nn.Module:
    # The strides differ only along axes of length 1, where they do not matter.
    warnings.filterwarnings("ignore", "Grad strides do not match")
    with warnings.catch_warnings(action="ignore"):
        return DistributedDataParallel(
            module, process_group=shard.process_group, broadcast_buffers=False, find_unused_parameters=True
        )
