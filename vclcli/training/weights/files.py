"""Reads files of weights. They hold tensors, and no code of theirs is run."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from vclcli.support.errors import UsageError, VclError, require

SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".tar", ".safetensors")
_WRAPPERS = ("model", "state_dict", "model_state_dict")
_PREFIXES = ("module.", "_orig_mod.")  # of DataParallel and of torch.compile


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A state dict, bare or as training scripts wrap it."""
    require(path.is_file(), f"{path}: no such file of weights. For a run of vcl's, use --checkpoint.")
    try:
        if path.suffix.lower() == ".safetensors":
            stored: Any = load_file(path)
        else:
            with torch.serialization.safe_globals([Namespace]):  # torchvision's scripts save their arguments
                stored = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:  # torch's unpickler raises all kinds
        raise VclError(
            f"{path}: it is cut short, or holds more than tensors and plain values. Save the model's "
            "state_dict() alone."
        ) from error
    stored = stored if isinstance(stored, dict) else {}
    if "vcl" in stored:
        raise UsageError(f"{path}: it is a run of vcl's. Give it as --checkpoint.")
    stored = next((stored[key] for key in _WRAPPERS if isinstance(stored.get(key), dict)), stored)
    tensors = {str(name): value for name, value in stored.items() if isinstance(value, Tensor)}
    if not tensors:
        raise VclError(f"{path}: it holds no weights. Save the model's state_dict().")
    for prefix in _PREFIXES:
        tensors = {name.removeprefix(prefix): value for name, value in tensors.items()}
    return tensors
