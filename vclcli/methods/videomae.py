"""VideoMAE, a masked autoencoder for video."""

import math

import torch
from pydantic import Field
from torch.nn.functional import mse_loss

from vclcli.core.backbones.tokens import cut_into_cells, select_tokens
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.masking import MaskedPredictionOptions, compute_maskable_grid, split_into_tubes

_STD_EPSILON = 1e-6


class VideoMaeOptions(MaskedPredictionOptions):
    """The recipe keys of the method `videomae`."""

    mask_ratio: float = Field(0.9, gt=0, lt=1, description="The fraction of each frame that is masked.")


class VideoMae(Method):
    """VideoMAE (Tong et al. 2022) reconstructs the pixels of a clip that is almost wholly masked.

    The mask is made of tubes: it covers the same places in every frame. The encoder sees only the visible
    cells. The loss is the squared error on the masked ones, each of which is standardised by itself.

    Paper: <https://arxiv.org/abs/2203.12602>

    Departures: The sinusoidal positions count time, row and column, where the authors' count the tokens in
    one row. A crop's area is drawn from a range, where they pick its sides from four scales.
    """

    Options = VideoMaeOptions
    options: VideoMaeOptions

    def __init__(self, encoder: ClipEncoder, options: VideoMaeOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        self.sampler = options.build_sampler(1)
        self.grid = t, h, w = compute_maskable_grid(encoder, run)
        self.cell_shape = math.ceil(run.frames / t), math.ceil(run.size / h), math.ceil(run.size / w)
        self.decoder = options.build_predictor(encoder.width, 3 * math.prod(self.cell_shape))

    def step(self, batch: Batch) -> StepResult:
        # Masks are drawn for the whole batch, so that they do not depend on the number of processes.
        noise = torch.rand(len(batch.samples), self.grid[1] * self.grid[2], device=batch.clips.device)
        order = batch.shard.select_local(noise).argsort(dim=1)
        visible, masked = split_into_tubes(order, 1 - self.options.mask_ratio, self.grid)

        inputs = self.encoder.view(batch.clips[:, 0])
        encoded = self.encoder.encode(inputs, keep=visible, return_tokens=True, gather=False, skip_view=True)
        predicted = self.decoder(encoded.tokens, visible, masked, self.grid)

        pixels = select_tokens(cut_into_cells(inputs, self.grid, self.cell_shape).flatten(2), masked)
        pixels = pixels.view(*masked.shape, 3, -1)
        std, mean = torch.std_mean(pixels, dim=-1, keepdim=True)
        targets = ((pixels - mean) / (std + _STD_EPSILON)).flatten(2)
        return StepResult(mse_loss(predicted, targets), encoded.pooled)
