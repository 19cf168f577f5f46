"""The device and precision for this machine."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from vclcli.support.errors import UsageError, VclError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def choose_device(name: str) -> torch.device:
    usable = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    usable = ["cuda"] * bool(usable) + usable + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    if name.lower() not in ("auto", *usable):
        raise UsageError(f"This machine has no device '{name}'. Choose from: auto, {', '.join(usable)}.")
    device = torch.device(usable[0] if name.lower() == "auto" else name.lower())
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    _keep_freed_memory()
    return device


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """bfloat16 only where the hardware has it: emulated, it is many times slower than float32."""
    if name != "auto":
        return torch.bfloat16 if name == "bf16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities()
        native = device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32


@contextmanager
def explained_out_of_memory(fix: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise VclError(f"Out of memory. {fix}") from error
        if str(error).startswith("DataLoader worker"):  # torch raises this wherever the main thread is
            raise VclError(f"A loader worker was killed, perhaps for lack of memory. {fix}") from error
        raise


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and every step then pays to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # larger blocks would fragment the heap without end
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
