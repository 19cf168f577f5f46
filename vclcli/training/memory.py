"""Estimates the memory of a training step, and the room that it leaves for decoded frames."""

import copy
import math
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.data.loading.samplers import Sampler
from vclcli.methods.base import Method
from vclcli.support import distributed
from vclcli.support.errors import require
from vclcli.support.memory import free_memory_bytes, total_memory_bytes
from vclcli.training.device import choose_precision
from vclcli.training.recipes.run_settings import RunSettings

_MIN_PIXELS_TO_COUNT = 2**21  # For a smaller step, counting the activations is not worth its time.
_CHANNELS = 3
_COPIES_OF_WEIGHTS = 4  # A step adds the gradients, their cleaned copy, and up to two moments.
# The estimate leaves out all that a step holds only for a moment, and the activations of further encoders.
_STEP_MARGIN = 2
_SHARE_FOR_FRAMES = 0.5  # The rest of the free memory is left to other programs.


class FrameBudget(NamedTuple):
    """The bytes that decoded frames may take.

    Attributes:
        on_host: The room in main memory, for all of this machine's processes together.
        on_gpu: The room on this process's GPU, which is 0 without one.
    """

    on_host: float
    on_gpu: float


def estimate_step_bytes(method: Method, settings: RunSettings, num_samples: int, device: torch.device) -> int:
    """Returns the least memory that one process needs for a step, and refuses a step that is too large.

    Only main memory is checked. A GPU raises an error when it is full, but a system that is short of memory
    swaps or kills the process.
    """
    num_clips = count_local_clips(method.sampler, min(settings.batch_size, num_samples))
    views = method.views()
    num_frames, size = settings.frames + views[0].extra_frames, settings.size
    num_pixels = num_clips * num_frames * size * size
    num_kinds = len({view.reads_flow for view in views})
    step_bytes = num_kinds * _CHANNELS * num_pixels * torch.float32.itemsize
    step_bytes += _COPIES_OF_WEIGHTS * sum(each.nbytes for each in method.parameters() if each.requires_grad)
    if num_pixels >= _MIN_PIXELS_TO_COUNT:
        held_clips = min(num_clips, settings.chunk_clips or num_clips)
        shape = (held_clips, _CHANNELS, num_frames, size, size)
        activations = _count_saved_activations(method.monitored_encoder(), shape)
        step_bytes += activations * choose_precision(settings.precision, device).itemsize

    needed_bytes = step_bytes * distributed.local_world_size()
    available_bytes = total_memory_bytes()
    require(
        device.type == "cuda" or needed_bytes <= available_bytes,
        f"A step of {num_clips:,} clips of {num_frames}x{size}x{size} needs at least "
        f"{needed_bytes / 1e9:,.0f} GB, and this machine has {available_bytes / 1e9:,.0f}. Lower size, "
        "frames or batch_size, or hold fewer activations with --set chunk_clips=4.",
    )
    return step_bytes


def compute_frame_budget(memory_gb: float | None, step_bytes: int, device: torch.device) -> FrameBudget:
    """Gives the frames half of the memory that is free now and that the steps will not need.

    Args:
        memory_gb: The recipe's limit, if any. It replaces the budget on the host, and caps that on the GPU.
        step_bytes: The result of `estimate_step_bytes`.
        device: The device to train on.
    """
    reserved = _STEP_MARGIN * step_bytes
    if device.type == "cuda":
        spare_on_host, spare_on_gpu = free_memory_bytes(), _measure_free_gpu_bytes(device) - reserved
    else:
        spare_on_host, spare_on_gpu = free_memory_bytes() - reserved * distributed.local_world_size(), 0
    budget = FrameBudget(_SHARE_FOR_FRAMES * spare_on_host, _SHARE_FOR_FRAMES * spare_on_gpu)
    return budget if memory_gb is None else FrameBudget(memory_gb * 1e9, min(memory_gb * 1e9, budget.on_gpu))


def count_local_clips(sampler: Sampler, batch_size: int) -> int:
    """Returns the greatest number of clips that any one rank gets in a step."""
    return sampler.clips * math.ceil(batch_size / distributed.active_world_size())


def _measure_free_gpu_bytes(device: torch.device) -> int:
    """Counts as free what torch's allocator has kept from earlier work."""
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return free_bytes + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def _count_saved_activations(encoder: ClipEncoder, shape: tuple[int, ...]) -> int:
    """Counts the values that autograd saves for clips of this shape, without allocating them."""
    saved: dict[int, Tensor] = {}

    def pack(tensor: Tensor) -> Tensor:
        saved[id(tensor.untyped_storage())] = tensor  # Views of one storage count once.
        return tensor

    # A plugin's backbone may need the values of a tensor. The count then stops there.
    with suppress(RuntimeError), torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        copy.deepcopy(encoder).to("meta").forward_stages(torch.empty(shape, device="meta"))
    return sum(tensor.numel() for tensor in saved.values())
