"""The end-to-end scheme: one network encodes every clip, and the negatives are the rest of the batch."""

from typing import NamedTuple

from torch import Tensor, nn

from vclcli.core.encoders.clip import ClipEncoder


class Encoded(NamedTuple):
    pooled: Tensor  # (N, width), before standardising, which would hide a collapse
    projected: Tensor  # (N, D)


def encode_end_to_end(encoder: ClipEncoder, head: nn.Module, clips: Tensor) -> Encoded:
    """Encode `clips` (N, 3, T, H, W) in one pass, so that batch statistics cannot tell views apart."""
    pooled = encoder.pooled(clips)
    return Encoded(pooled, head(encoder.standardise(pooled)).float())
