"""NT-Xent (Chen et al. 2020)."""

import torch
from torch import Tensor


def nt_xent(similarities: Tensor, groups: Tensor, temperature: float) -> Tensor:
    """Cross-entropy of picking a clip of the same group from all other clips, averaged over such pairs.

    `similarities` is (N, N). `groups` (N,) says which video each clip is from; each occurs twice or more.
    """
    itself = torch.eye(len(groups), dtype=torch.bool, device=groups.device)
    log_chances = (similarities / temperature).masked_fill(itself, -torch.inf).log_softmax(dim=1)
    positive = (groups[:, None] == groups[None]) & ~itself
    return -(log_chances.masked_fill(~positive, 0).sum(dim=1) / positive.sum(dim=1)).mean()
