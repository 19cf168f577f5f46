"""Optimisers by name, and the learning rate's schedule."""

import math
from collections.abc import Callable
from functools import partial

from torch import nn, optim

OPTIMIZERS: dict[str, Callable[..., optim.Optimizer]] = {
    "adamw": partial(optim.AdamW, fused=True),
    "sgd": partial(optim.SGD, momentum=0.9),
}


def build_optimizer(name: str, model: nn.Module, weight_decay: float) -> optim.Optimizer:
    """Biases and normalisation scales are not decayed."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [
        {"params": [parameter for parameter in trained if parameter.ndim > 1], "weight_decay": weight_decay},
        {"params": [parameter for parameter in trained if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    return OPTIMIZERS[name](groups, lr=0.0)


def rate_factor(fraction: float, warmup: float) -> float:
    """A linear rise over the first `warmup` of the run, then half a cosine down to zero."""
    if fraction <= warmup:
        return fraction / warmup if warmup else 1.0
    return (1 + math.cos(math.pi * (fraction - warmup) / (1 - warmup))) / 2
