"""What the methods that predict masked cells share: their predictor's keys, and masks that span time."""

import torch
from pydantic import Field, ValidationInfo, field_validator
from torch import Tensor

from vclcli.core.backbones.tokens import Grid
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.projections.token_predictor import TokenPredictor
from vclcli.methods.base import Run
from vclcli.methods.options import ClipOptions
from vclcli.support.errors import require


class MaskedPredictionOptions(ClipOptions):
    """The recipe keys of the transformer that predicts masked cells."""

    predictor_width: int = Field(
        384,
        ge=6,
        le=16384,
        multiple_of=2,
        description="The dimension of the transformer that predicts the masked cells, which VideoMAE calls "
        "the decoder.",
    )
    predictor_layers: int = Field(4, ge=1, le=64, description="The number of that transformer's blocks.")
    predictor_heads: int = Field(
        6, ge=1, le=256, validate_default=True, description="The number of its attention heads."
    )

    @field_validator("predictor_heads")
    @classmethod
    def _check_divides_width(cls, heads: int, info: ValidationInfo) -> int:
        if info.data.get("predictor_width", heads) % heads:
            raise ValueError("it must divide predictor_width")
        return heads

    def build_predictor(self, inputs: int, outputs: int) -> TokenPredictor:
        """Builds a predictor from tokens of dimension `inputs` to predictions of dimension `outputs`."""
        return TokenPredictor(
            inputs, outputs, self.predictor_width, self.predictor_layers, self.predictor_heads
        )


def compute_maskable_grid(encoder: ClipEncoder, run: Run) -> Grid:
    """Returns the backbone's grid of cells, and refuses one in which a frame cannot be masked in part."""
    grid = encoder.compute_grid(run.frames, run.size)
    require(
        grid[1] * grid[2] > 1,
        "This backbone gives one token for a whole frame, so nothing is left to mask. Raise size, or choose "
        "a backbone such as vit_mini.",
    )
    return grid


def split_into_tubes(order: Tensor, visible_share: float, grid: Grid) -> tuple[Tensor, Tensor]:
    """Masks the same places in every frame, so that no masked cell can be copied from another frame.

    Args:
        order: For each clip, a frame's cells (N, h x w), from the first to show to the first to mask.
        visible_share: The fraction of the cells to show. At least one is shown, and at least one is masked.
        grid: The number of cells (t, h, w).

    Returns:
        The visible cells (N, K) and the masked cells (N, M) of the whole grid.
    """
    per_frame = order.shape[1]
    num_visible = per_frame - min(max(1, int((1 - visible_share) * per_frame + 1e-6)), per_frame - 1)
    cells = order[:, None] + per_frame * torch.arange(grid[0], device=order.device)[:, None]
    return cells[:, :, :num_visible].flatten(1), cells[:, :, num_visible:].flatten(1)
