"""Sizes the default recipe's network, batch and duration for the hardware and the training set."""

import math
from typing import NamedTuple

import torch

from vclcli.support import distributed
from vclcli.support.machine import available_cpu_count
from vclcli.support.reporting import log, pluralize
from vclcli.training.recipes.run_settings import RunSettings

_MIN_STEPS = 500
_EPOCHS = 300  # More epochs gain nothing on a small set.
_LARGE_SET_EPOCHS = 100
_LARGE_SET_SAMPLES = 50_000
_BATCH_SIZE_PER_PROCESS = 32

# Without a GPU, a run is also limited to a time that grows with the set and shrinks with the cores.
_SAMPLES_PER_CORE_MINUTE = 50
_MIN_MINUTES = 10
_MAX_MINUTES = 120

_SMALL_SET_GPU_SETTINGS = {"size": 48, "read_size": 60}
_MIN_RESNET_SAMPLES = (
    5000  # This is about half of UCF101, the smallest set with published results for R3D-18.
)
_RESNET_SETTINGS = {
    "backbone": "r3d_18",
    "frames": 16,
    "fps": 12.5,
    "size": 112,
    "read_size": 128,
    "learning_rate": 0.001,
}
# The ResNet's batch on each GPU holds about one sample for each GB of its memory, in multiples of this.
_RESNET_BATCH_MULTIPLE = 4
_MAX_RESNET_BATCH_SIZE = 64


class Hardware(NamedTuple):
    """The hardware that a run has.

    Attributes:
        gpu_gb: The memory of each CUDA GPU, in GB, or 0 without one.
        world_size: The number of processes.
        cores: The CPU cores of all processes together.
    """

    gpu_gb: float
    world_size: int
    cores: int

    @classmethod
    def detect(cls, device: torch.device) -> "Hardware":
        """Describes the launch, on the assumption that every process has the same hardware as this one."""
        gpu_bytes = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0
        world_size = distributed.world_size()
        return cls(gpu_bytes / 1e9, world_size, available_cpu_count() * world_size)


def choose_auto_settings(hardware: Hardware, samples: int) -> dict[str, object]:
    """Returns the values that replace those of the recipe `quick`, for a set of this many samples."""
    settings: dict[str, object] = {}
    local_batch_size = _BATCH_SIZE_PER_PROCESS
    if not hardware.gpu_gb:
        minutes = math.ceil(samples / _SAMPLES_PER_CORE_MINUTE / hardware.cores)
        settings["minutes"] = min(max(minutes, _MIN_MINUTES), _MAX_MINUTES)
    elif samples < _MIN_RESNET_SAMPLES:
        settings |= _SMALL_SET_GPU_SETTINGS
    else:
        settings |= _RESNET_SETTINGS
        multiples = max(1, int(hardware.gpu_gb / _RESNET_BATCH_MULTIPLE))
        local_batch_size = min(multiples * _RESNET_BATCH_MULTIPLE, _MAX_RESNET_BATCH_SIZE)
    batch_size = max(2, min(local_batch_size * hardware.world_size, samples))
    epochs = _EPOCHS if samples < _LARGE_SET_SAMPLES else _LARGE_SET_EPOCHS
    settings["batch_size"] = batch_size
    settings["steps"] = max(_MIN_STEPS, epochs * (samples // batch_size))
    return settings


def log_size(settings: RunSettings, hardware: Hardware, samples: int) -> None:
    """Tells the user the batch and the duration of a run that was sized for them."""
    log.info(
        "For %s on %s: %d samples a batch, for %s. Give --minutes or --set to choose otherwise.",
        pluralize(samples, "sample"),
        _describe_hardware(hardware),
        settings.batch_size,
        _describe_duration(settings),
    )


def _describe_hardware(hardware: Hardware) -> str:
    if hardware.gpu_gb:
        return f"{pluralize(hardware.world_size, 'GPU')} of {hardware.gpu_gb:.0f} GB"
    return pluralize(hardware.cores, "core")


def _describe_duration(settings: RunSettings) -> str:
    limits = []
    if settings.steps:
        limits.append(pluralize(settings.steps, "step"))
    if settings.epochs:
        limits.append(pluralize(settings.epochs, "epoch"))
    if settings.minutes:
        limits.append(f"{settings.minutes:g} minutes")
    return " or at most ".join(limits)
