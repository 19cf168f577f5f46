"""Makes copies of frozen transformers that run several times as fast on a CPU, at a lower precision."""

import copy
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from vclcli.core.backbones.hf_families import import_transformers
from vclcli.core.backbones.hf_models import HfBackbone
from vclcli.core.int8 import Int8Linear, has_int8_kernels
from vclcli.training.device import has_native_bfloat16
from vclcli.training.recipes.run_settings import RunSettings

_MIN_WIDTH = 256  # A narrower network gains no speed.
_TOKENS_PER_PASS = 1000  # The activations of so few tokens stay in the processor's caches.
_BFLOAT16_ATTENTION = "vcl_bfloat16"
_MAX_SCORES = 2**22  # Attention takes one head at a time, unless all heads together have no more scores.


_Encoder = TypeVar("_Encoder", bound=nn.Module)


def may_use_fast_copies(settings: RunSettings, device: torch.device) -> bool:
    """Checks that the encoder holds a transformer, runs on a CPU, and was not given a precision."""
    return device.type == "cpu" and bool(settings.hf_config) and settings.precision == "auto"


def _find_transformers(encoder: nn.Module) -> list[HfBackbone]:
    return [module for module in encoder.modules() if isinstance(module, HfBackbone)]


class FastEncoder:
    """Maps clips (N, 3, T, H, W) to nearly the features (N, width) of an encoder in eval mode."""

    def __init__(self, encoder: Any) -> None:
        self.width: int = encoder.width
        # The copy shares the tensors, and only replaces some of its layers.
        shared = {id(tensor): tensor for tensor in encoder.parameters()}
        self._encoder = copy.deepcopy(encoder, shared)
        (self._transformer,) = _find_transformers(self._encoder)
        net = self._transformer.net
        _replace_slow_layers(net)
        if has_native_bfloat16(torch.device("cpu")):
            import_transformers().AttentionInterface.register(_BFLOAT16_ATTENTION, _attend_in_bfloat16)
            net.set_attn_implementation(_BFLOAT16_ATTENTION)

    def __call__(self, clips: Tensor) -> Tensor:
        is_whole_clip = self._transformer is getattr(self._encoder, "backbone", None)
        frames = clips.shape[2] if is_whole_clip else 1
        num_tokens = torch.Size(self._transformer.compute_grid(frames, *clips.shape[3:])).numel()
        return torch.cat(
            [self._encoder(part) for part in clips.split(max(1, _TOKENS_PER_PASS // num_tokens))]
        )


class _Copy(NamedTuple):
    weight_versions: list[tuple[int, int]]
    encoder: FastEncoder


class FastCopies:
    """Keeps a `FastEncoder` for each encoder, and makes it anew if the user has trained the encoder since."""

    def __init__(self) -> None:
        self._copies: WeakKeyDictionary[nn.Module, _Copy] = WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()  # Packed weights cannot be pickled.

    def get(self, encoder: _Encoder) -> _Encoder | FastEncoder:
        """Returns the fast copy of an encoder in eval mode, or the encoder itself if none would be faster."""
        if not (has_int8_kernels() and any(each.width >= _MIN_WIDTH for each in _find_transformers(encoder))):
            return encoder
        # A tensor that was made in inference mode counts no versions, and cannot be trained either.
        versions = [
            (each.data_ptr(), 0 if each.is_inference() else each._version) for each in encoder.parameters()
        ]
        if encoder not in self._copies or self._copies[encoder].weight_versions != versions:
            self._copies[encoder] = _Copy(versions, FastEncoder(encoder))
        return self._copies[encoder].encoder


class AttentionPooling(nn.Module):
    """Does what `nn.MultiheadAttention` does for one query, as in SigLIP's head, without projecting tokens.

    The keys' projection is applied to the query instead, and the values' to the weighted means of the tokens.
    The keys' bias adds the same to every score, so the softmax removes it.
    """

    def __init__(self, attention: nn.MultiheadAttention) -> None:
        super().__init__()
        self.attention = attention

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, None]:
        """Maps a query (N, 1, D), and keys and values (N, L, D), to (N, 1, D) and no attention weights."""
        by_head = (3, self.attention.num_heads, self.attention.head_dim)
        query_weight, key_weight, value_weight = self.attention.in_proj_weight.unflatten(0, by_head)
        query_bias, _, value_bias = self.attention.in_proj_bias.unflatten(0, by_head)
        queries = torch.einsum("nd,hed->nhe", query[:, 0], query_weight) + query_bias
        scores = torch.einsum("nhe,hed->nhd", queries, key_weight) @ key.mT * self.attention.head_dim**-0.5
        pooled = torch.einsum("nhd,hed->nhe", scores.softmax(dim=-1) @ value, value_weight) + value_bias
        return self.attention.out_proj(pooled.flatten(1))[:, None], None


def _replace_slow_layers(net: nn.Module) -> None:
    """Makes the transformer's blocks multiply in int8. Any head stays exact."""
    for name, module in list(net.named_modules()):
        if isinstance(module, nn.Linear) and "encoder" in name.split("."):
            net.set_submodule(name, Int8Linear(module))
        elif type(module).__name__ == "GELUTanh":
            # The exact function is five times as quick on a CPU, and differs by less than int8 rounds off.
            net.set_submodule(name, nn.GELU())
        elif isinstance(module, nn.MultiheadAttention) and name.endswith("head.attention"):
            net.set_submodule(name, AttentionPooling(module))


def _attend_in_bfloat16(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, *_: object, scaling: float, **__: object
) -> tuple[Tensor, None]:
    """Attends by two matrix products, which beat torch's fused kernel on a CPU. It takes no mask.

    As `transformers` asks, the inputs have the shape (N, heads, L, D), and the result (N, L, heads, D).
    """
    step = query.shape[1] if query.shape[:3].numel() * key.shape[2] <= _MAX_SCORES else 1
    inputs = [each.to(torch.bfloat16, memory_format=torch.contiguous_format) for each in (query, key, value)]
    inputs[0].mul_(scaling)
    parts = []
    for queries, keys, values in zip(*(each.split(step, dim=1) for each in inputs), strict=True):
        parts.append(((queries @ keys.mT).softmax(dim=-1) @ values).transpose(1, 2))
    return torch.cat(parts, dim=2).float(), None
