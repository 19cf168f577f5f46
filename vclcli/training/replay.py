"""Records a small network's forward and backward pass as a CUDA graph, and replays it for each batch.

Such a network keeps a GPU waiting for the host, which launches hundreds of short kernels. A replay launches
them all at once, but runs no Python, so it suits only a step that does the same for every batch.
"""

import gc
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import nn

from vclcli.core.auxiliary import AuxiliaryLossModule
from vclcli.core.backbones.pooling import ParameterFreePooling
from vclcli.core.sharding import BatchShard
from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Method, StepResult
from vclcli.methods.classify import Classify
from vclcli.methods.instance import InstanceDiscrimination
from vclcli.training.recipes.run_settings import RunSettings

EAGER_STEPS = 3  # In a run's first steps, cuDNN chooses its kernels and a method sets itself up.
_SMALL_BACKBONES = ("small", "motion", "two_stream")


def can_replay(method: Method, settings: RunSettings, shard: BatchShard) -> bool:
    """Checks that the network is small, and that the step is one of those known to be the same every time.

    A subclass does not count, since a replay would silently skip whatever it does in Python.
    """
    if not settings.cuda_graph or settings.compile or settings.chunk_clips or shard.world_size > 1:
        return False
    is_pooled_plainly = isinstance(method.encoder.pooling, ParameterFreePooling)
    if settings.backbone not in _SMALL_BACKBONES or not is_pooled_plainly:
        return False
    if any(isinstance(module, AuxiliaryLossModule) for module in method.modules()):
        return False
    if type(method) is InstanceDiscrimination:
        return not method.scheme.follows_schedule
    return type(method) is Classify


class ReplayedPass:
    """Stands for a function that computes gradients. Making one records the function, but does not run it.

    Args:
        compute_gradients: The function. It must leave the gradients in tensors that outlive it.
        method: The module that it runs.
        example: A batch of the shape that all will have.
    """

    def __init__(
        self, compute_gradients: Callable[[Batch], StepResult], method: nn.Module, example: Batch
    ) -> None:
        self._batch = replace(
            example,
            clips=torch.empty_like(example.clips),
            samples=torch.empty_like(example.samples),
            seconds=torch.empty_like(example.seconds),
        )
        self._graph = torch.cuda.CUDAGraph()
        buffers = dict(method.named_buffers())
        gc.collect()  # The graph of an earlier run must not be destroyed while this one is recorded.
        # The loader's thread may pin memory meanwhile, which the default mode forbids.
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._result = compute_gradients(self._batch)
            # A queue replaces its buffer by a new tensor, yet each replay reads from the same address.
            for name, original in buffers.items():
                latest = method.get_buffer(name)
                if latest is not original:
                    owner, _, attribute = name.rpartition(".")
                    setattr(method.get_submodule(owner), attribute, original.copy_(latest))

    def __call__(self, batch: Batch) -> StepResult:
        """Replays the pass. The next replay overwrites all of the result but its loss."""
        self._batch.clips.copy_(batch.clips)
        self._batch.samples.copy_(batch.samples)
        self._batch.seconds.copy_(batch.seconds)
        self._graph.replay()
        return self._result._replace(loss=self._result.loss.clone())
