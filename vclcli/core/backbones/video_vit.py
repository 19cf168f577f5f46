"""A vision transformer on space-time patches, which spends nothing on the tokens that a mask drops.

Paper: <https://arxiv.org/abs/2103.15691>
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from vclcli.core.backbones.base import Backbone, BackboneOutput, BackboneSpec
from vclcli.core.backbones.tokens import Grid, cut_into_cells, select_tokens
from vclcli.core.backbones.transformer import Transformer, compute_position_angles, embed_positions


class VitShape(NamedTuple):
    """The architecture of a video ViT.

    Attributes:
        width: The dimension of a token.
        depth: The number of blocks.
        heads: The number of attention heads.
        patch: The frames, height and width of a patch.
        mlp_ratio: The hidden dimension of a block's MLP, as a multiple of `width`.
        is_causal: Whether it is LeVJEPA's variant. Positions are then rotary, no token attends to a later
            frame, and the pooled vector is a class token, which sees every patch and which no patch sees.
            Otherwise positions are sinusoids that are added to the tokens, and the pooled vector is their
            mean, as in VideoMAE and V-JEPA.
    """

    width: int
    depth: int
    heads: int
    patch: Grid = (2, 16, 16)
    mlp_ratio: float = 4
    is_causal: bool = False


class VideoVit(Backbone):
    """Takes clips of any size, since no weight depends on the number of tokens."""

    has_patch_cells = True

    def __init__(self, shape: VitShape, spec: BackboneSpec) -> None:
        super().__init__(shape.width)
        self.shape = shape
        self.patches = nn.Linear(3 * math.prod(shape.patch), shape.width)
        self.transformer = Transformer(shape.width, shape.depth, shape.heads, shape.mlp_ratio)
        if shape.is_causal:
            self.class_token = nn.Parameter(0.02 * torch.randn(shape.width))

    def compute_grid(self, frames: int, height: int, width: int) -> Grid:
        t, h, w = self.shape.patch
        return math.ceil(frames / t), math.ceil(height / h), math.ceil(width / w)

    def forward_features(self, clips: Tensor, keep: Tensor | None = None) -> BackboneOutput:
        grid = self.compute_grid(*clips.shape[2:])
        patches = cut_into_cells(clips, grid, self.shape.patch).flatten(2)
        if keep is None:
            cells = torch.arange(math.prod(grid), device=clips.device)[None]
        else:
            cells, patches = keep, select_tokens(patches, keep)
        tokens = self.patches(patches)
        if self.shape.is_causal:
            tokens = self._encode_causally(tokens, cells, grid)
            return BackboneOutput(tokens[:, 1:], grid, tokens[:, 0])
        tokens = self.transformer(tokens + embed_positions(cells, grid, self.width))
        return BackboneOutput(tokens, grid, tokens.mean(dim=1))

    def _encode_causally(self, tokens: Tensor, cells: Tensor, grid: Grid) -> Tensor:
        """Returns the class token and then the others (N, 1 + K, width). `cells` is (N, K) or (1, K)."""
        angles = compute_position_angles(cells, grid, self.width // self.shape.heads // 2)
        angles = angles.repeat_interleave(2, dim=-1)[:, None]  # One angle turns two channels of every head.
        # The class token counts as later than every frame.
        times = pad(cells // (grid[1] * grid[2]), (1, 0), value=grid[0])
        mask = torch.where(times[:, None, :, None] >= times[:, None, None, :], 0.0, -torch.inf)
        tokens = torch.cat([self.class_token.expand(tokens.shape[0], 1, -1), tokens], dim=1)
        encoded: Tensor = self.transformer(tokens, torch.cat([angles.sin(), angles.cos()], dim=-1), mask)
        return encoded
