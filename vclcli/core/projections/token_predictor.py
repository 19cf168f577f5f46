"""The narrow transformer that predicts a clip's masked cells from its visible tokens."""

import torch
from torch import Tensor, nn

from vclcli.core.backbones.tokens import Grid
from vclcli.core.backbones.transformer import Transformer, embed_positions


class TokenPredictor(nn.Module):
    """VideoMAE's decoder, and V-JEPA's predictor. A masked cell enters as a learned token at its position.

    Args:
        inputs: The dimension of the encoder's tokens.
        outputs: The dimension of a prediction.
        width: The dimension of its own tokens.
        depth: The number of blocks.
        heads: The number of attention heads.
    """

    def __init__(self, inputs: int, outputs: int, width: int, depth: int, heads: int) -> None:
        super().__init__()
        self.narrow = nn.Linear(inputs, width)
        self.mask_token = nn.Parameter(torch.zeros(width))
        self.transformer = Transformer(width, depth, heads)
        self.output = nn.Linear(width, outputs)

    def forward(self, tokens: Tensor, visible: Tensor, masked: Tensor, grid: Grid) -> Tensor:
        """Predicts the cells `masked` (N, M) from the tokens (N, K, inputs) of those `visible` (N, K)."""
        sequence = torch.cat([self.narrow(tokens), self.mask_token.expand(*masked.shape, -1)], dim=1)
        positions = embed_positions(torch.cat([visible, masked], dim=1), grid, len(self.mask_token))
        predictions: Tensor = self.output(self.transformer(sequence + positions)[:, visible.shape[1] :])
        return predictions.float()
