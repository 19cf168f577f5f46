"""Checkpoints of full-sized networks, which are too large to keep, rebuilt from their keys and shapes."""

import math
import zlib

import numpy as np
import torch

RECIPES_WITH_VECTORS = ("quick", "cvrl", "lvs", "adapt", "speednet")


def with_made_up_weights(described, path):
    """Writes a checkpoint whose weights depend on their keys and shapes alone."""
    weights = {key: _made_up(key, *kind) for key, kind in described["shapes"].items()}
    torch.save(described["fields"] | {"weights": weights, "optimizer": {}}, path)
    return path


def _made_up(key, dtype, *shape):
    if dtype != "torch.float32":
        return torch.zeros(shape, dtype=getattr(torch, dtype.removeprefix("torch.")))
    if key.endswith("correlation"):
        return torch.eye(shape[0])
    noise = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape)
    if key.endswith(("running_var", "deviation")) or (key.endswith("weight") and len(shape) == 1):
        return torch.tensor(1 + noise / 4, dtype=torch.float32)
    return torch.tensor(
        noise * (2 / math.sqrt(math.prod(shape[1:])) if shape[1:] else 0.1), dtype=torch.float32
    )
