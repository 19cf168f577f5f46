"""A stack of transformer blocks, and the positions of tokens on a grid, for a video ViT and its decoders."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from vclcli.core.backbones.tokens import Grid

_LONGEST_WAVELENGTH = 10_000


class Transformer(nn.Module):
    """Pre-norm blocks and a final layer norm, from tokens (N, L, width) to the same shape."""

    def __init__(self, width: int, depth: int, heads: int, mlp_ratio: float = 4) -> None:
        from timm.models.eva import EvaBlock  # At its defaults, it is a plain block that takes rotations.

        super().__init__()
        self.blocks = nn.ModuleList(EvaBlock(width, heads, mlp_ratio=mlp_ratio) for _ in range(depth))
        self.norm = nn.LayerNorm(width, eps=1e-6)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, tokens: Tensor, rotations: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        """Runs the blocks.

        Args:
            tokens: The tokens (N, L, width).
            rotations: The sines and then the cosines (N, 1, L - 1, 2 x width / heads) by which the queries
                and keys of all tokens but the first are turned.
            mask: What is added to the attention scores (N, 1, L, L).
        """
        for block in self.blocks:
            tokens = block(tokens, rope=rotations, attn_mask=mask)
        normalised: Tensor = self.norm(tokens)
        return normalised


def compute_position_angles(cells: Tensor, grid: Grid, count: int) -> Tensor:
    """Returns angles (N, K, count) for cells (N, K): a third each for time, row and column, then zeros."""
    _, height, width = grid
    coordinates = torch.stack([cells // (height * width), cells // width % height, cells % width], dim=-1)
    per_axis = count // 3
    frequencies = _LONGEST_WAVELENGTH ** -(torch.arange(per_axis, device=cells.device) / per_axis)
    return pad((coordinates[..., None] * frequencies).flatten(2), (0, count - 3 * per_axis))


def embed_positions(cells: Tensor, grid: Grid, width: int) -> Tensor:
    """Returns the fixed sinusoidal embeddings (N, K, width) of cells (N, K)."""
    angles = compute_position_angles(cells, grid, width // 2)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)
