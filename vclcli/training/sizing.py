"""The size and the schedule of a run for which no recipe was named."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch

from vclcli.support import team
from vclcli.support.machine import core_count
from vclcli.support.report import counted, log
from vclcli.training.recipe import Recipe, resolve
from vclcli.training.recipe_file import RecipeFile

_LEAST_STEPS, _EPOCHS = 500, 300  # more epochs than these gain nothing on a small set
_SAMPLES_PER_MINUTE, _MINUTES = 100, (10, 120)  # on two cores
_ENOUGH_FOR_RESNET = 5000  # samples: about half of UCF101, the least that R3D-18 is published on
_RESNET = {
    "backbone": "r3d_18",
    "frames": 16,
    "fps": 12.5,
    "size": 112,
    "read_size": 128,
    "learning_rate": 0.001,
}


class Hardware(NamedTuple):
    gpu_gb: float  # of each GPU, or 0
    processes: int
    cores: int  # of all processes

    @classmethod
    def here(cls, device: torch.device) -> "Hardware":
        gpu = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0
        return cls(gpu / 1e9, team.members(), core_count() * team.members())


def choices(hardware: Hardware, samples: int) -> dict[str, object]:
    """What to change in `quick`."""
    chosen: dict[str, object] = {}
    each = 32
    if hardware.gpu_gb and samples >= _ENOUGH_FOR_RESNET:
        chosen, each = dict(_RESNET), min(64, max(4, 4 * int(hardware.gpu_gb / 4)))
    elif hardware.gpu_gb:
        chosen = {"size": 48, "read_size": 60}
    batch_size = max(2, min(each * hardware.processes, samples))
    epochs = _EPOCHS if samples < 10 * _ENOUGH_FOR_RESNET else _EPOCHS // 3
    chosen |= {"batch_size": batch_size, "steps": max(_LEAST_STEPS, epochs * (samples // batch_size))}
    if not hardware.gpu_gb:
        minutes = math.ceil(samples / _SAMPLES_PER_MINUTE * 2 / hardware.cores)
        chosen["minutes"] = min(max(minutes, _MINUTES[0]), _MINUTES[1])
    return chosen


def sized(file: RecipeFile, overrides: Mapping[str, object], samples: int, device: torch.device) -> Recipe:
    """The user's own settings still win."""
    hardware = Hardware.here(device)
    chosen = choices(hardware, samples)
    recipe = resolve(file.name, file.values() | chosen, file.path, overrides)
    run, gpus = recipe.run, counted(hardware.processes, "GPU")
    limits = [
        counted(run.steps, "step") if run.steps else "",
        f"{run.minutes:g} minutes" if run.minutes else "",
    ]
    log.info(
        "For %s on %s: %s, with the %s net on %dx%dx%d clips, %d samples a batch, for %s. Name a recipe, or "
        "give --minutes or --set, to choose otherwise.",
        counted(samples, "sample"),
        f"{gpus} of {hardware.gpu_gb:.0f} GB" if hardware.gpu_gb else counted(hardware.cores, "core"),
        *(file.name, run.backbone, run.frames, run.size, run.size, run.batch_size),
        " or at most ".join(filter(None, limits)) or counted(run.epochs or 0, "epoch"),
    )
    return recipe
