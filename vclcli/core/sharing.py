"""One batch across several processes.

Each process runs the costly networks on its own samples, and then all hold every sample's features. So all
work out the same loss, and their banks, queues and codes stay equal with no further talk.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, distributed, nn

from vclcli.core.shared_norm import SharedStatistics


@dataclass(frozen=True)
class Share:
    """One process's part of `total` samples. A sample may have any number of rows, one after another."""

    total: int = 1
    rank: int = 0
    ranks: int = 1
    group: Any = None  # torch's process group for the tensors' device

    @property
    def bounds(self) -> list[int]:
        return [self.total * rank // self.ranks for rank in range(self.ranks + 1)]

    def rows(self, count: int) -> slice:
        """This process's, among the `count` rows of all samples."""
        first, last = (bound * count // self.total for bound in self.bounds[self.rank : self.rank + 2])
        return slice(first, last)

    def own(self, rows: Tensor) -> Tensor:
        return rows[self.rows(len(rows))]

    def gathered(self, own: Tensor) -> Tensor:
        """The rows of all processes. Their gradient flows back."""
        rows: Tensor = own if self.ranks == 1 else _Gather.apply(own, self)
        return rows

    @contextmanager
    def as_one_batch(self, device: torch.device, *, statistics: bool = True) -> Iterator[None]:
        """For a network on this process's rows. Its dropout leaves the others' chance in step."""
        if self.ranks == 1:
            yield
            return
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(torch.initial_seed() + 1 + self.rank)
            if statistics:
                with SharedStatistics(self.group):
                    yield
            else:
                yield


class Shared(nn.Module):
    """A part that must know how the batch is divided. The loop sets both attributes."""

    share = Share()
    chunk = 0  # the most rows whose activations are held at once


def from_first_process(values: Tensor, share: Share) -> None:
    """For results that two machines may round differently."""
    if share.ranks > 1:
        distributed.broadcast(values, 0, share.group)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, own: Tensor, share: Share) -> Tensor:
        context.share = share
        samples = [last - first for first, last in pairwise(share.bounds)]
        counts = [count * len(own) // samples[share.rank] for count in samples]
        padded = own.new_zeros(max(counts), *own.shape[1:])
        padded[: len(own)] = own
        parts = [torch.empty_like(padded) for _ in counts]
        distributed.all_gather(parts, padded, share.group)
        return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        # Every process has the whole gradient. Their parts must add up, but will be averaged.
        return context.share.own(gradient) * context.share.ranks, None
