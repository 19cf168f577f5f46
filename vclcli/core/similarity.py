"""How alike two sets of vectors are."""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import normalize

Similarity = Callable[[Tensor, Tensor], Tensor]


def cosine(left: Tensor, right: Tensor) -> Tensor:
    """(N, D) and (M, D) to (N, M)."""
    return normalize(left, dim=1) @ normalize(right, dim=1).T


SIMILARITIES: dict[str, Similarity] = {"cosine": cosine}
