"""MoCo's momentum encoder and queue (He et al., 2020).

Paper: <https://arxiv.org/abs/1911.05722>
"""

from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from vclcli.core.batch_norm import overwrite_running_stats, use_running_stats
from vclcli.core.encoders.clip import ClipEncoder


class MomentumEncoder(nn.Module):
    """A copy of a network whose weights are an exponential moving average (EMA) of the original's.

    Args:
        network: The network to copy, usually a `ClipEncoder` with or without a head.
        uses_running_stats: Whether the copy's batch norms use only the statistics of earlier batches.
            Otherwise a query could find its key in a queue by the batch statistics that the two share.
    """

    def __init__(self, network: nn.Module, uses_running_stats: bool) -> None:
        super().__init__()
        self.network = deepcopy(network).requires_grad_(False)
        self.uses_running_stats = uses_running_stats

    @torch.no_grad()
    def ema_update(self, network: nn.Module, momentum: float) -> None:
        """Moves the copy towards the network. Call it once in each step.

        Args:
            network: The network that was copied.
            momentum: The fraction of its own weights that the copy keeps, from 0 to 1.
        """
        torch._foreach_lerp_(list(self.network.parameters()), list(network.parameters()), 1 - momentum)

    @torch.no_grad()
    def init_running_stats(self, clips: Tensor) -> None:
        """Sets the running statistics. With `uses_running_stats`, call it in the run's first step.

        Args:
            clips: The first batch's clips (N, 3, T, H, W).
        """
        with overwrite_running_stats(self.network):
            self.network(clips)

    @torch.no_grad()
    def forward(self, clips: Tensor) -> Tensor:
        """Runs the copy, without gradients.

        Args:
            clips: Clips (N, 3, T, H, W) with values in [0, 1].

        Returns:
            Its output as unit vectors (N, D).
        """
        with self._batch_norm_context():
            keys: Tensor = self.network(clips)
        return normalize(keys.float(), dim=-1)

    @torch.no_grad()
    def encode_tokens(self, clips: Tensor, *, keep: Tensor | None = None, gather: bool = True) -> Tensor:
        """Returns the raw tokens (N, K, width) of the copy's `ClipEncoder`, with no head and no normalising.

        The arguments are those of `ClipEncoder.encode`.
        """
        encoder = next(module for module in self.network.modules() if isinstance(module, ClipEncoder))
        with self._batch_norm_context():
            tokens = encoder.encode(clips, keep=keep, return_tokens=True, gather=gather).tokens
        assert tokens is not None
        return tokens

    def _batch_norm_context(self) -> AbstractContextManager[None]:
        return use_running_stats(self.network) if self.uses_running_stats else nullcontext()


class FeatureQueue(nn.Module):
    """A first-in, first-out queue of unit vectors. It starts with random ones, whose sample is -1.

    Args:
        length: The number of vectors.
        size: Their dimension.

    Attributes:
        vectors: The unit vectors (length, size), newest first.
        samples: The index of the training sample that each came from (length,).
    """

    vectors: Tensor
    samples: Tensor

    def __init__(self, length: int, size: int) -> None:
        super().__init__()
        self.register_buffer("vectors", normalize(torch.randn(length, size)))
        self.register_buffer("samples", torch.full((length,), -1))

    def is_full_at(self, step: int, batch_size: int) -> bool:
        """Returns whether no random vector is left. It counts, since reading would make the host wait."""
        return step * batch_size >= len(self.samples)

    def enqueue(self, vectors: Tensor, samples: Tensor) -> None:
        """Adds vectors, and drops as many of the oldest.

        Args:
            vectors: Unit vectors (N, size).
            samples: The index of the training sample that each came from (N,).
        """
        length = len(self.samples)
        num_kept = max(0, length - len(samples))
        self.vectors = torch.cat([vectors.detach()[:length], self.vectors[:num_kept]])
        self.samples = torch.cat([samples[:length], self.samples[:num_kept]])
