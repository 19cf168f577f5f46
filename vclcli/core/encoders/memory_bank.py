"""The memory bank of instance discrimination (Wu et al., 2018).

Paper: <https://arxiv.org/abs/1805.01978>
"""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from vclcli.core.losses.pairing import Pairing


class MemoryBank(nn.Module):
    """Keeps one unit vector for each training sample in `rows` (samples, size). They start at random.

    Args:
        samples: The number of training samples.
        size: The dimension of a vector.
        momentum: The weight of a row's old value in an update, from 0 to 1.
        negatives: The number of rows that `build_pairing` draws as negatives.
    """

    rows: Tensor

    def __init__(self, samples: int, size: int, momentum: float, negatives: int = 0) -> None:
        super().__init__()
        self.momentum = momentum
        self.num_negatives = negatives
        self.register_buffer("rows", normalize(torch.randn(samples, size)))

    def build_pairing(self, anchors: Tensor, samples: Tensor) -> Pairing:
        """Pairs each anchor with its sample's row, against random rows that all anchors share.

        Args:
            anchors: Embeddings (N, size).
            samples: The index of each anchor's training sample (N,).

        Returns:
            A pairing of unit vectors, for any loss.
        """
        num_rows = len(self.rows)
        if self.num_negatives < num_rows:
            negatives = torch.randint(num_rows, (self.num_negatives,), device=samples.device)
        else:
            negatives = torch.arange(num_rows, device=samples.device)
        positions = torch.arange(len(samples), device=samples.device)
        pairing = Pairing.across(normalize(anchors.float()), positions, self.rows[samples], positions)
        pairing = replace(pairing, population_size=num_rows)
        return pairing.with_negatives(self.rows[negatives], samples, negatives)

    @torch.no_grad()
    def update(self, vectors: Tensor, samples: Tensor) -> None:
        """Blends new vectors into some rows.

        Args:
            vectors: Embeddings (B x clips, size), ordered sample by sample.
            samples: The indices of B different training samples.
        """
        mean = normalize(vectors.float()).unflatten(0, (len(samples), -1)).mean(dim=1)
        self.rows[samples] = normalize(mean.lerp(self.rows[samples], self.momentum))
