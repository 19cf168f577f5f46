"""V-JEPA, the video joint-embedding predictive architecture."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import l1_loss, layer_norm

from vclcli.core.backbones.tokens import Grid, select_tokens
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.encoders.momentum import MomentumEncoder
from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.masking import MaskedPredictionOptions, compute_maskable_grid, split_into_tubes
from vclcli.methods.options import EmaOptions


class BlockMask(NamedTuple):
    """A mask that is a union of rectangles, each of which covers the fraction `area` of a frame."""

    num_blocks: int
    area: float


MASKS = (BlockMask(8, 0.15), BlockMask(2, 0.7))
_MIN_ASPECT, _MAX_ASPECT = 0.75, 1.5
_DRAWS_TO_MEASURE = 1000


class VJepaOptions(EmaOptions, MaskedPredictionOptions):
    """The recipe keys of the method `vjepa`."""


class VJepa(Method):
    """V-JEPA (Bardes et al. 2024) predicts the features of a clip's masked blocks, and not their pixels.

    Each clip is masked twice, by eight small blocks and by two large ones, which span all its frames. From
    the visible tokens, a predictor must give those that an EMA copy of the encoder computes from the whole
    clip. The loss is the L1 distance.

    Paper: <https://arxiv.org/abs/2404.08471>

    Departures: Every clip shows as many cells as the blocks leave on average, where the authors cut all masks
    of a batch down to the shortest. The two masks share one mask token. The run delivers the encoder, where
    they score its EMA copy. Their schedules are laid out for a run that is a quarter longer, and cut.
    """

    Options = VJepaOptions
    options: VJepaOptions

    def __init__(self, encoder: ClipEncoder, options: VJepaOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        self.sampler = options.build_sampler(1)
        self.grid = compute_maskable_grid(encoder, run)
        self.teacher = MomentumEncoder(encoder, uses_running_stats=False)
        self.predictor = options.build_predictor(encoder.width, encoder.width)
        covers = [draw_blocks(mask, self.grid, _DRAWS_TO_MEASURE, torch.device("cpu")) for mask in MASKS]
        self.visible_shares = [float((cover == 0).float().mean()) for cover in covers]

    def step(self, batch: Batch) -> StepResult:
        clips = batch.clips[:, 0]
        self.teacher.ema_update(self.encoder, self.options.compute_momentum(self.run.progress))
        targets = layer_norm(self.teacher.encode_tokens(clips, gather=False).float(), [self.encoder.width])
        losses = []
        for mask, visible_share in zip(MASKS, self.visible_shares, strict=True):
            # Masks are drawn for the whole batch, so that they do not depend on the number of processes.
            cover = draw_blocks(mask, self.grid, len(batch.samples), clips.device)
            order = batch.shard.select_local(cover + torch.rand_like(cover)).argsort(dim=1)
            visible, masked = split_into_tubes(order, visible_share, self.grid)
            encoded = self.encoder.encode(clips, keep=visible, return_tokens=True, gather=False)
            predicted = self.predictor(encoded.tokens, visible, masked, self.grid)
            losses.append(l1_loss(predicted, select_tokens(targets, masked)))
        return StepResult(torch.stack(losses).mean(), encoded.pooled)


def draw_blocks(mask: BlockMask, grid: Grid, num_clips: int, device: torch.device) -> Tensor:
    """Places each clip's blocks at random, and returns how many cover each cell of a frame (N, h x w)."""
    _, height, width = grid
    aspects = torch.empty(num_clips, 1, 1, device=device).uniform_(_MIN_ASPECT, _MAX_ASPECT).sqrt()
    side = math.sqrt(mask.area * height * width)

    def draw_spans(extents: Tensor, length: int) -> Tensor:
        extents = extents.round().clamp(1, length)
        starts = (torch.rand(num_clips, mask.num_blocks, 1, device=device) * (length - extents + 1)).floor()
        positions = torch.arange(length, device=device)
        return (positions >= starts) & (positions < starts + extents)

    rows, columns = draw_spans(side * aspects, height), draw_spans(side / aspects, width)
    return (rows[..., None] & columns[:, :, None]).float().sum(dim=1).flatten(1)
