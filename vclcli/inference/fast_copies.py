"""Makes copies of frozen transformers that run at the lowest precision that the CPU has instructions for."""

import copy
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from vclcli.core.backbones.hf_models import HfBackbone
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.int8 import Int8Linear

Precision = Literal["int8", "bf16", "fp32"]

_MIN_WIDTH = 256  # A narrower network gains no speed.
# A pass of this many tokens keeps its activations in the processor's caches.
_TOKENS_PER_PASS = 800


def choose_cpu_precision() -> Precision:
    """Returns the quickest arithmetic that this CPU has instructions for."""
    capabilities = torch.cpu.get_capabilities()
    if capabilities.get("amx_bf16"):  # Matrix units are so fast that converting to integers would not pay.
        return "bf16"
    if capabilities.get("avx2") and torch.backends.mkldnn.is_available():
        return "int8"
    return "fp32"


class FastEncoder:
    """Maps clips (N, 3, T, H, W) to nearly the features (N, width) that an encoder would give."""

    def __init__(self, encoder: ClipEncoder, precision: Precision) -> None:
        self.width = encoder.width
        self._precision = precision
        # The copy shares the tensors, and only replaces some of its layers.
        shared = {id(tensor): tensor for tensor in encoder.parameters()}
        self._encoder = copy.deepcopy(encoder, shared)
        if precision == "int8":
            _convert_blocks_to_int8(self._encoder.backbone)

    def __call__(self, clips: Tensor) -> Tensor:
        num_tokens = torch.Size(self._encoder.backbone.compute_grid(*clips.shape[2:])).numel()
        with torch.autocast("cpu", torch.bfloat16, enabled=self._precision == "bf16"):
            parts = [self._encoder(part) for part in clips.split(max(1, _TOKENS_PER_PASS // num_tokens))]
        return torch.cat(parts)


class _Copy(NamedTuple):
    weight_versions: list[tuple[int, int]]
    encoder: FastEncoder


class FastCopies:
    """Keeps a `FastEncoder` for each encoder, and makes it anew if the user has trained the encoder since."""

    def __init__(self) -> None:
        self._copies: WeakKeyDictionary[ClipEncoder, _Copy] = WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()  # Packed weights cannot be pickled.

    def get(self, encoder: ClipEncoder) -> ClipEncoder | FastEncoder:
        """Returns the fast copy of an encoder in eval mode, or the encoder itself if none would be faster."""
        precision = choose_cpu_precision()
        if precision == "fp32" or encoder.width < _MIN_WIDTH or not isinstance(encoder.backbone, HfBackbone):
            return encoder
        versions = [(tensor.data_ptr(), tensor._version) for tensor in encoder.parameters()]
        if encoder not in self._copies or self._copies[encoder].weight_versions != versions:
            self._copies[encoder] = _Copy(versions, FastEncoder(encoder, precision))
        return self._copies[encoder].encoder


def _convert_blocks_to_int8(backbone: nn.Module) -> None:
    """Replaces the linear layers of the transformer's blocks. The head sees few tokens, and stays exact."""
    for name, module in list(backbone.named_modules()):
        if isinstance(module, nn.Linear) and ".encoder." in name:
            backbone.set_submodule(name, Int8Linear(module))
        elif type(module).__name__ == "GELUTanh":
            # The exact function is five times as quick on a CPU, and differs by less than int8 rounds off.
            backbone.set_submodule(name, nn.GELU())
