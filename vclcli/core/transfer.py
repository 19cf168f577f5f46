"""Copies tensors to a device in few uploads, and without making the host wait for it."""

from functools import cache
from itertools import accumulate
from typing import TypeVar, cast

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

_Values = TypeVar("_Values")

_MAX_PACKED_BYTES = 2**18  # For a larger tensor, another copy on the host costs more than another upload.
_ALIGNMENT_BYTES = 16


def to_device(values: _Values, device: torch.device) -> _Values:
    """Returns a tensor, or tuples, lists and dicts with tensors in them, with every tensor on the device.

    All the small tensors travel in one upload. A GPU copies from pinned memory on a separate CUDA stream,
    while it still works on the last step.
    """
    if device.type == "cpu":
        return values
    leaves, structure = tree_flatten(values)
    on_host = [index for index, leaf in enumerate(leaves) if isinstance(leaf, Tensor) and leaf.is_cpu]
    small = [index for index in on_host if leaves[index].nbytes <= _MAX_PACKED_BYTES]
    for index in on_host:
        if index not in small:
            leaves[index] = _upload(leaves[index], device)
    if small:
        for index, tensor in zip(small, _upload_together([leaves[i] for i in small], device), strict=True):
            leaves[index] = tensor
    return cast(_Values, tree_unflatten(leaves, structure))


def _upload_together(tensors: list[Tensor], device: torch.device) -> list[Tensor]:
    """Uploads tensors of any dtypes as one run of bytes, and returns views of it."""
    sizes = [(tensor.nbytes // _ALIGNMENT_BYTES + 1) * _ALIGNMENT_BYTES for tensor in tensors]
    *starts, total = accumulate(sizes, initial=0)
    packed = np.empty(total, np.uint8)
    for start, tensor in zip(starts, tensors, strict=True):
        packed[start : start + tensor.nbytes] = tensor.numpy().ravel().view(np.uint8)
    uploaded = _upload(torch.from_numpy(packed), device)
    return [
        uploaded[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape)
        for start, tensor in zip(starts, tensors, strict=True)
    ]


def _upload(values: Tensor, device: torch.device) -> Tensor:
    if device.type != "cuda":
        return values.to(device)
    copy_stream = _get_copy_stream(device)
    compute_stream = torch.cuda.current_stream(device)
    with torch.cuda.stream(copy_stream):
        copied = values.pin_memory().to(device, non_blocking=True)
    compute_stream.wait_stream(copy_stream)
    # The allocator must not reuse the memory while the compute stream reads it.
    copied.record_stream(compute_stream)
    return copied


@cache
def _get_copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
