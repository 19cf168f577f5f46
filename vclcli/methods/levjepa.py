"""LeVJEPA, which trains a video encoder with LeJEPA's loss on a few of each clip's tokens."""

import math
from collections.abc import Mapping
from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from vclcli.core.encoders.clip import ClipEncoder, EncoderOutput
from vclcli.core.losses.pairing import Pairing
from vclcli.core.sharding import BatchShard
from vclcli.data.loading.batches import Batch
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.options import ClipOptions, ContrastOptions


class LeVJepaOptions(ContrastOptions, ClipOptions):
    """The recipe keys of the method `levjepa`."""

    drop_ratio: float = Field(
        0.95, ge=0, lt=1, description="The fraction of each clip's tokens that training drops, at random."
    )
    local_clips: int = Field(
        10, ge=1, le=63, description="The number of small, local crops beside a sample's global clip."
    )
    local_scale: float = Field(
        3 / 7, gt=0, le=1, description="A local crop's height and width in pixels, as a fraction of `size`."
    )
    local_min_area: float = Field(
        0.02, gt=0, le=1, description="The smallest area of a local crop, as a fraction of its clip."
    )
    local_max_area: float = Field(0.4, gt=0, le=1, description="The largest such area.")


class LeVJepa(Method):
    """LeVJEPA (Kuhn et al. 2026) has no negatives, no teacher, no predictor and no stop-gradient.

    One encoder sees a global clip and several local crops, with most tokens of each dropped. Every embedding
    is drawn towards the global one, and SIGReg prevents collapse by keeping them normally distributed.

    Paper: <https://arxiv.org/abs/2608.27395>

    Departures: The global clip is flipped and colour-jittered like the others. A local crop is a square of a
    clip that has been cropped like the global one. The head has ReLU in place of GELU. The run delivers the
    encoder's last weights, where the authors score their moving average. SIGReg sees the whole batch, where
    theirs sees the two halves in turn. Without `--paper`, each crop comes from its own time in the video.
    """

    Options = LeVJepaOptions
    options: LeVJepaOptions
    recipe_defaults: ClassVar[Mapping[str, object]] = {"loss": "sigreg", "sampler": "same"}

    def __init__(self, encoder: ClipEncoder, options: LeVJepaOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        self.sampler = options.build_sampler(1 + options.local_clips)
        self.local_size = math.ceil(round(options.local_scale * run.size, 2))
        self.head = options.build_head(encoder.width)
        self.loss = options.build_loss()

    def step(self, batch: Batch) -> StepResult:
        num_samples, num_crops = len(batch.samples), len(batch.samples) * self.options.local_clips
        crops = self._crop(batch.clips[:, 1:].flatten(0, 1), num_crops, batch.shard)
        local = self._encode_few_tokens(crops, num_crops, batch.shard)
        # The global clips come last, because the encoder fits its statistics to the last that it was given.
        whole = self._encode_few_tokens(batch.clips[:, 0], num_samples, batch.shard)

        features = torch.cat(
            [whole.features[:, None], local.features.view(num_samples, -1, self.encoder.width)], 1
        )
        embeddings = self.head(features.flatten(0, 1)).unflatten(0, batch.shape).unbind(1)
        pairings = [Pairing.across(each, batch.samples, embeddings[0], batch.samples) for each in embeddings]
        loss = torch.stack([self.loss(pairing) for pairing in pairings]).mean()
        return StepResult(loss, whole.pooled, embeddings[0])

    def _crop(self, clips: Tensor, count: int, shard: BatchShard) -> Tensor:
        """Cuts a random square out of each of this process's clips (N, 3, T, H, W), of `count` in all."""
        draws = shard.select_local(torch.rand(count, 3, 1, device=clips.device))
        smallest, largest = self.options.local_min_area, self.options.local_max_area
        sides = (smallest + (largest - smallest) * draws[:, :1]).sqrt()
        centres = (2 * draws[:, 1:] - 1) * (1 - sides)
        transforms = torch.cat([sides * torch.eye(2, device=clips.device), centres], dim=2)
        points = affine_grid(
            transforms, [len(clips), 1, self.local_size, self.local_size], align_corners=False
        )
        crops = grid_sample(clips.flatten(1, 2), points, padding_mode="border", align_corners=False)
        return torch.unflatten(crops, 1, (3, -1))

    def _encode_few_tokens(self, clips: Tensor, count: int, shard: BatchShard) -> EncoderOutput:
        """Encodes a random subset of the tokens of this process's clips, of `count` in all."""
        num_tokens = math.prod(self.encoder.compute_grid(self.run.frames, clips.shape[-1]))
        num_kept = max(1, round(num_tokens * (1 - self.options.drop_ratio)))
        noise = shard.select_local(torch.rand(count, num_tokens, device=clips.device))
        return self.encoder.encode(clips, keep=noise.argsort(dim=1)[:, :num_kept])
