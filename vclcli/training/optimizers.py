"""The optimisers and learning rate schedules, by the names that recipes use."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torch import optim

from vclcli.methods.base import ParameterGroup

_Groups = list[dict[str, Any]]
_Betas = tuple[float, float]


def _build_lars(groups: _Groups, betas: _Betas) -> optim.Optimizer:
    """Builds LARS. A group without weight decay gets no layer-wise scaling of its learning rate."""
    from timm.optim.lars import Lars

    return Lars(groups, 0.0, momentum=betas[0])


OPTIMIZERS: dict[str, Callable[[_Groups, _Betas], optim.Optimizer]] = {
    "adamw": lambda groups, betas: optim.AdamW(groups, 0.0, betas, fused=True),
    "adam": lambda groups, betas: optim.Adam(groups, 0.0, betas, fused=True),
    "sgd": lambda groups, betas: optim.SGD(groups, 0.0, momentum=betas[0]),
    "rmsprop": lambda groups, betas: optim.RMSprop(groups, 0.0),
    "lars": _build_lars,
}


def _cosine_decay(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def _step_decay(milestones: Sequence[float], progress: float) -> float:
    passed = [milestone for milestone in milestones if progress >= milestone]
    return 0.1 ** len(passed)


# A schedule maps the progress since the warm-up, from 0 to 1, to a factor on the learning rate.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "cosine": _cosine_decay,
    "steps": partial(_step_decay, [0.6, 0.8]),
    "two_stages": partial(_step_decay, [1 / 3]),
    "constant": lambda progress: 1.0,
}


def build_optimizer(
    name: str, groups: Sequence[ParameterGroup], weight_decay: float, betas: _Betas
) -> optim.Optimizer:
    """Builds an optimiser with one param group for each of `groups`. Each step sets the learning rates.

    Args:
        name: A key of `OPTIMIZERS`.
        groups: The method's parameter groups.
        weight_decay: The weight decay of the groups that have none of their own.
        betas: The momentum, and Adam's decay rate for the squared gradients.
    """
    param_groups = []
    for group in groups:
        decay = weight_decay if group.weight_decay is None else group.weight_decay
        param_groups.append({"params": list(group.parameters), "weight_decay": decay})
    return OPTIMIZERS[name](param_groups, betas)


def compute_lr_factor(
    fraction: float, warmup: float, schedule: str = "cosine", milestones: Sequence[float] = ()
) -> float:
    """Returns the factor on the learning rate: a linear warm-up from 0, and then the schedule.

    Args:
        fraction: The fraction of the run that is done, from 0 to 1.
        warmup: The fraction of the run that the warm-up takes.
        schedule: A key of `SCHEDULES`.
        milestones: The fractions of the run at which the schedule `steps` drops, in place of its own.
    """
    if fraction <= warmup:
        return fraction / warmup if warmup else 1.0
    if milestones and schedule == "steps":
        return _step_decay(milestones, fraction)
    return SCHEDULES[schedule]((fraction - warmup) / (1 - warmup))
