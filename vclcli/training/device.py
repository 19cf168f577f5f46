"""Chooses the device and the precision, tunes the process for them, and explains running out of memory."""

import ctypes
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache

import torch

from vclcli.core.sharding import BatchShard
from vclcli.support import distributed
from vclcli.support.errors import UsageError, VclError, first_line, require
from vclcli.support.machine import get_rank_info
from vclcli.support.reporting import pluralize

# These are the numbers of two of glibc's `mallopt` parameters, and the values that they are given.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_TRIM_THRESHOLD_BYTES = 2**30
_MMAP_THRESHOLD_BYTES = 32 * 2**20  # Larger blocks would fragment the heap without end.

_NCCL_TIMEOUT = timedelta(hours=1)  # The other ranks wait while rank 0 saves or clusters.
# torch raises OutOfMemoryError for a GPU's caching allocator alone. MPS and pinned memory (the first phrase)
# and the CPU (the second) raise more general errors, which only their text identifies.
_OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory")


def choose_device(name: str) -> torch.device:
    """Returns the device for a value of `--device`. A CUDA device also becomes the thread's current one.

    `auto` means CUDA, or else MPS, or else the CPU. With several processes, each gets a GPU of its own.
    """
    available = _list_devices()
    chosen = name.lower()
    if chosen not in ("auto", *available):
        raise UsageError(f"This machine has no device '{name}'. Choose from: auto, {', '.join(available)}.")
    if distributed.world_size() > 1:
        chosen = _choose_for_this_rank(chosen)
    device = torch.device(available[0] if chosen == "auto" else chosen)
    if device.type == "cuda":
        if device.index is None:
            device = torch.device("cuda", torch.cuda.current_device())
        torch.cuda.set_device(device)
    return device


def tune_for_throughput(device: torch.device) -> None:
    """Tunes cuDNN and malloc for many batches of one shape. The change lasts for the whole process."""
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    # By default glibc returns large blocks to the kernel, and every step then pays to fault them in again.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)


@contextmanager
def pause_kernel_search() -> Iterator[None]:
    """Keeps cuDNN from timing its kernels for the enclosed passes. For rare shapes, that never pays."""
    was_searching = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = False
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = was_searching


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """Returns the dtype for a value of the recipe key `precision`.

    `auto` means bfloat16 only where the hardware has it, since emulation is many times slower than float32.
    """
    use_bfloat16 = has_native_bfloat16(device) if name == "auto" else name == "bf16"
    return torch.bfloat16 if use_bfloat16 else torch.float32


def choose_inference_precision(name: str, device: torch.device) -> torch.dtype:
    """Returns the dtype in which a finished model embeds, for a value of the recipe key `precision`.

    `auto` means float16 on a CUDA GPU. It is eight times as fine as bfloat16, so that the vectors can share
    an index with those of a CPU, which uses float32.
    """
    if name == "auto" and device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if name == "bf16" else torch.float32


def build_batch_shard(batch_size: int, device: torch.device) -> BatchShard:
    """Returns this rank's shard of a batch. On GPUs, the ranks exchange tensors over NCCL instead of gloo."""
    world_size = distributed.active_world_size()
    require(
        batch_size >= world_size,
        f"A batch of {batch_size} samples cannot be shared by {world_size} processes. Raise batch_size, or "
        "start fewer.",
    )
    group = _get_nccl_group() if world_size > 1 and device.type == "cuda" else None
    return BatchShard.of_training_batch(batch_size, distributed.active_rank(), world_size, group)


@contextmanager
def translate_oom_errors(fix: str) -> Iterator[None]:
    """Turns each way of running out of memory into a `VclError` that ends with the advice in `fix`."""
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError) as error:
        raise VclError(f"Out of memory. {fix}") from error
    except RuntimeError as error:
        if _OUT_OF_MEMORY.search(str(error)):
            raise VclError(f"Out of memory. {fix}") from error
        # A dead worker has no class of its own either. torch raises this wherever the main thread is.
        if str(error).startswith("DataLoader worker"):
            raise VclError(f"A loader worker was killed, perhaps for lack of memory. {fix}") from error
        raise


@contextmanager
def translate_compile_errors() -> Iterator[None]:
    """Turns a failure of `torch.compile`, in the backbone or in the augmentation, into a `VclError`."""
    try:
        yield
    except torch._dynamo.exc.TorchDynamoException as error:  # Inductor's errors arrive wrapped in one.
        raise VclError(f"torch.compile failed ({first_line(error)}). Set compile to false.") from error


def _list_devices() -> list[str]:
    """Returns the names of this machine's devices, with the fastest first."""
    names = []
    num_gpus = torch.cuda.device_count()
    if num_gpus:
        names.append("cuda")
        names += [f"cuda:{index}" for index in range(num_gpus)]
    if torch.backends.mps.is_available():
        names.append("mps")
    return [*names, "cpu"]


def _choose_for_this_rank(name: str) -> str:
    require(
        name in ("auto", "cpu", "cuda"), f"Several processes cannot share {name}. Give --device cuda or cpu."
    )
    num_gpus = torch.cuda.device_count()
    if name == "cpu" or num_gpus == 0:
        return "cpu"
    rank_info = get_rank_info()
    num_processes = rank_info.local_world_size
    # srun may show each process only its own GPU. If it shows several, the machine's processes share those.
    if num_processes == 1 and num_gpus > 1:
        num_processes = distributed.local_world_size()
    require(
        num_processes <= num_gpus,
        f"This machine has {pluralize(num_gpus, 'GPU')} for {num_processes} processes. Start one for each "
        "GPU.",
    )
    return f"cuda:{rank_info.local_rank % num_gpus}"


def has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type != "cpu":
        return False
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


@cache
def _get_nccl_group() -> object:
    return torch.distributed.new_group(backend="nccl", timeout=_NCCL_TIMEOUT)
