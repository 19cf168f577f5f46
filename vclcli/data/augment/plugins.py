"""Augmentations from other packages, which follow the built-in ones."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from vclcli.core.sharding import BatchShard
from vclcli.core.transfer import to_device
from vclcli.support.errors import require
from vclcli.support.plugins import Registry
from vclcli.support.settings import Settings


class Augmentation:
    """Base class of augmentations from other packages. A subclass implements `apply`.

    Attributes:
        Options: The class that declares the recipe keys that this augmentation adds, if any.
        options: The values of those keys. They are set after `__init__`.
        num_draws: The number of random values that `apply` gets for each clip. It is 1 by default.
    """

    Options: ClassVar[type[Settings] | None] = None
    options: Any = None
    num_draws = 1

    def apply(self, clips: Tensor, draws: Tensor) -> Tensor:
        """Changes training clips, after the built-in augmentation. Optical flow is left as it is.

        Args:
            clips: Clips (N, 3, T, H, W) with values in [0, 1], on the training device.
            draws: Random values (N, `num_draws`), uniform in [0, 1), which are the same on any number of
                processes. torch's RNG also resumes exactly, but gives each process values of its own.

        Returns:
            Clips of the same shape.
        """
        raise NotImplementedError


AUGMENTATIONS: Registry[type[Augmentation]] = Registry("vclcli.augmentations", {}, Augmentation)


def apply_plugin_augmentations(
    augmentations: Sequence[Augmentation],
    clips: Tensor,
    rng: np.random.Generator,
    num_clips: int,
    shard: BatchShard,
) -> Tensor:
    """Applies the augmentations in turn to this process's clips (N, 3, T, H, W), of `num_clips` in all."""
    for augmentation in augmentations:
        draws = torch.from_numpy(rng.random((num_clips, augmentation.num_draws), np.float32))
        seed = int(rng.integers(2**62)) + shard.rank
        with torch.random.fork_rng([clips.device] if clips.is_cuda else []):
            torch.manual_seed(seed)
            changed = augmentation.apply(clips, to_device(shard.select_local(draws), clips.device))
        require(
            isinstance(changed, Tensor) and changed.shape == clips.shape,
            f"{type(augmentation).__name__}.apply must return clips of the shape {tuple(clips.shape)}.",
        )
        clips = changed
    return clips
