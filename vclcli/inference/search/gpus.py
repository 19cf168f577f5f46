"""Finds the GPUs that FAISS can use safely, and reports those that it cannot.

FAISS raises a `RuntimeError` when one of its own allocations fails, but aborts the process on any other CUDA
error. So whatever could cause one is checked first, and is raised as a `RuntimeError` as well.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from vclcli.support.reporting import log

SCRATCH_BYTES = 2**30  # FAISS takes this much of each GPU for intermediate results.
_USABLE_SHARE = 0.75  # The rest of a GPU's free memory is left for the model, which embeds the queries.
_MIN_FREE_BYTES = 2**27  # CUDA loads each kernel at its first launch, and needs memory for that.
_TRIAL_PROGRAM = Path(__file__).with_name("gpu_trial.py")
_TRIAL_SECONDS = 120  # On a GPU that is newer than FAISS, the driver first compiles the kernels.
_FULL = "it has too little free memory"


class _GpuError(RuntimeError):
    """An error together with the GPU that it came from, which may be any of those that share an index."""

    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.number = number


class Gpu:
    """FAISS's streams and scratch memory on one GPU. Only one thread at a time may use them.

    Args:
        number: The index of a CUDA device on which `reserve_gpu` or `plan_shards` has found room.
    """

    def __init__(self, number: int) -> None:
        import faiss

        self.number = number
        self._resources = faiss.StandardGpuResources()
        self._resources.setTempMemory(SCRATCH_BYTES)
        self._resources.setPinnedMemory(0)  # It serves only batches of queries far larger than ours.

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Makes this the thread's current GPU, and raises if it is too full for FAISS to launch a kernel."""
        import torch

        try:
            if _measure_free_bytes(self.number, _MIN_FREE_BYTES) < _MIN_FREE_BYTES:
                raise RuntimeError(_FULL)
            # FAISS switches back to the current GPU after each call. In a new thread, that would start GPU 0.
            with torch.cuda.device(self.number):
                yield
        except RuntimeError as error:
            raise _GpuError(self.number, str(error)) from error

    def create_flat_index(self, dimensions: int) -> Any:
        """Returns an empty flat index, which rounds its vectors and queries to half precision."""
        import faiss

        config = self._configure(faiss.GpuIndexFlatConfig())
        config.useFloat16 = True
        return faiss.GpuIndexFlatIP(self._resources, dimensions, config)

    def upload_ivf_index(self, index: Any) -> Any:
        """Returns a copy of an IVF index with scalar quantisation, whether or not it is trained."""
        import faiss

        # `index_cpu_to_gpu` would never free a copy that it could not finish.
        config = self._configure(faiss.GpuIndexIVFScalarQuantizerConfig())  # type: ignore[attr-defined]
        return faiss.GpuIndexIVFScalarQuantizer(self._resources, index, config)  # type: ignore[attr-defined]

    def _configure(self, config: Any) -> Any:
        config.device = self.number
        config.use_cuvs = False  # The limits that vcl observes are those of FAISS's own kernels.
        return config


def reserve_gpu(number: int, num_bytes: int) -> Gpu:
    """Returns this GPU, or raises a `RuntimeError` unless FAISS can keep so many bytes on it."""
    if _measure_room(number, num_bytes) < num_bytes:
        raise RuntimeError(_FULL)
    return Gpu(number)


def plan_shards(first_gpu: int, num_vectors: int, bytes_per_vector: int) -> list[tuple[Gpu, slice]]:
    """Divides vectors among GPUs. A GPU gets only those that do not fit on the GPUs before it.

    Returns:
        Each GPU that is needed, with its rows. If they do not all fit, a `RuntimeError` is raised.
    """
    shards = []
    start = 0
    for number in _list_gpus(first_gpu):
        wanted_bytes = (num_vectors - start) * bytes_per_vector
        room = 0
        if number == first_gpu:
            room = _measure_room(number, wanted_bytes)
        else:
            with report_gpu_errors(number):
                room = _measure_room(number, wanted_bytes)
        stop = min(num_vectors, start + room // bytes_per_vector)
        if stop > start:
            shards.append((Gpu(number), slice(start, stop)))
            start = stop
        if start == num_vectors:
            return shards
    raise RuntimeError(_FULL)


@contextmanager
def report_gpu_errors(number: int) -> Iterator[None]:
    """Ends the block at an error of this GPU, and warns of it. The caller then does the work elsewhere."""
    try:
        yield
    except RuntimeError as error:
        _warn_once(error.number if isinstance(error, _GpuError) else number, _describe_error(str(error)))


@cache
def _warn_once(number: int, cause: str) -> None:
    log.warning("FAISS cannot use cuda:%d: %s. The search goes on without it, more slowly.", number, cause)


def _describe_error(message: str) -> str:
    """Returns the cause in a message of FAISS or torch, without the C++ function and line before it."""
    if "out of memory" in message:
        return _FULL
    if "no kernel image" in message:
        return "the installed FAISS has no kernels for it"
    return re.sub(r"^.* at \S+:\d+(: |; details: )", "", message.strip().partition("\n")[0]).rstrip(".")


def _list_gpus(first_gpu: int) -> list[int]:
    import torch

    return [first_gpu, *(number for number in range(torch.cuda.device_count()) if number != first_gpu)]


def _measure_room(number: int, wanted_bytes: int) -> int:
    """Returns the bytes that an index may take on a GPU, or raises if FAISS cannot run there."""
    free_bytes = _measure_free_bytes(number, int((wanted_bytes + SCRATCH_BYTES) / _USABLE_SHARE))
    room = int(_USABLE_SHARE * free_bytes) - SCRATCH_BYTES
    if room <= 0:
        return 0  # The trial would fail for lack of memory, and its verdict is final.
    failure = _run_trial(number)
    if failure:
        raise RuntimeError(failure)
    return room


def _measure_free_bytes(number: int, wanted_bytes: int) -> int:
    """Returns a GPU's free memory. If that is too little, torch first gives up the blocks that it caches."""
    import torch

    if (free_bytes := torch.cuda.mem_get_info(number)[0]) >= wanted_bytes:
        return free_bytes
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(number)[0]


@cache
def _run_trial(number: int) -> str:
    """Tries FAISS on a GPU in a child process. Returns why it failed, or an empty string."""
    # -P keeps the program's own folder, whose modules could hide others, off its search path.
    command = [sys.executable, "-P", str(_TRIAL_PROGRAM), str(number)]
    try:
        trial = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TRIAL_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return f"a trial search took over {_TRIAL_SECONDS} seconds"
    except OSError as error:
        return f"a trial search could not start ({error.strerror})"
    if trial.returncode == 0:
        return ""
    lines = trial.stderr.decode(errors="replace").strip().splitlines()
    assertions = [line for line in lines if line.startswith("Faiss assertion")]
    return (assertions or lines or [f"a trial search ended with the status {trial.returncode}"])[-1]
