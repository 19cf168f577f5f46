"""Temporal Contrastive Learning of video Representations (TCLR)."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from vclcli.core.backbones.adaptive_pooling import adaptive_avg_pool
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.losses.pairing import Pairing
from vclcli.data.loading.batches import Batch
from vclcli.data.loading.clips import ClipReader
from vclcli.data.loading.samplers.base import ClipIndices, Sampler
from vclcli.data.loading.samplers.moments import ConsecutiveClipSampler
from vclcli.data.loading.sampling import IntArray
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.options import ContrastOptions, NonNegative
from vclcli.support.errors import require


class TclrOptions(ContrastOptions):
    """The recipe keys of the method `tclr`."""

    segments: int = Field(
        4, ge=2, le=16, description="The number of consecutive local clips that the global clip spans."
    )
    temporal_weight: NonNegative = Field(
        1.0,
        description="The weight of the local-local and global-local losses. The instance loss has weight 1.",
    )
    shared_head: bool = Field(
        False,
        description="Whether the global clips' time slices go through the same projection head as whole "
        "clips, as in the paper. The backbone's last feature map must then have `segments` time steps.",
    )


class TclrSampler(Sampler):
    """Draws a sparse global clip twice, then the consecutive local clips that it spans, then those again."""

    def __init__(self, num_segments: int) -> None:
        super().__init__(2 + 2 * num_segments)
        self._local_sampler = ConsecutiveClipSampler(num_segments)

    def bind(self, reader: ClipReader) -> IntArray:
        self._local_sampler.bind(reader)
        return super().bind(reader)

    def sample_clips(self, samples: IntArray, rng: np.random.Generator) -> ClipIndices:
        local_starts = self._local_sampler.sample_clips(samples, rng).starts
        starts = np.hstack([local_starts[:, :1], local_starts[:, :1], local_starts, local_starts])
        # The global clip plays just fast enough to cover all the local clips.
        speeds = np.ones((len(samples), self.clips))
        speeds[:, :2] += (local_starts[:, -1:] - local_starts[:, :1]) / self.reader.num_frames
        return ClipIndices(self.repeat_per_clip(samples), starts, speeds)


class Tclr(Method):
    """TCLR (Dave et al. 2022) adds two temporal losses to instance discrimination.

    A sparse global clip spans several consecutive local clips. The instance loss tells a video from other
    videos. The local-local loss tells a local clip from the other local clips of its video. In the
    global-local loss, each time slice of the global clip's feature map must pick the local clip that it
    covers.
    The run logs the terms, before weighting, as `instance_loss`, `local_local_loss` and `global_local_loss`.

    Paper: <https://arxiv.org/abs/2101.07974>

    Departures: The instance loss takes one random pair of local clips in a step, where the authors' code sums
    over all. Each term is a mean, where they sum some. Without `shared_head`, which `--paper` sets, the
    slices come from the last stage that has enough time steps, through a head of their own. No batch norm
    follows the head. The augmentation only comes near theirs, and erases nothing. The learning rate drops at
    fixed times, and not when the loss levels off.
    """

    Options = TclrOptions
    options: TclrOptions

    def __init__(self, encoder: ClipEncoder, options: TclrOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        stage_shapes = encoder.backbone.compute_stage_shapes(run.frames, run.size)  # (C, t, h, w) each
        long_stages = [stage for stage, shape in enumerate(stage_shapes) if shape[1] >= options.segments]
        require(
            len(long_stages) > 0,
            f"No feature map has {options.segments} time steps. Raise frames, or lower segments.",
        )
        self.stage = long_stages[-1]
        require(
            not options.shared_head or self.stage == len(stage_shapes) - 1,
            f"With shared_head, the last feature map needs {options.segments} time steps. Raise frames, or "
            "set shared_head to false.",
        )
        self.sampler = TclrSampler(options.segments)
        self.head = options.build_head(encoder.width)
        if not options.shared_head:
            self.slice_head = options.build_head(stage_shapes[self.stage][0])
        self.instance_loss = options.build_loss()
        self.local_loss = options.build_loss()
        self.global_loss = options.build_loss()

    def step(self, batch: Batch) -> StepResult:
        encoded = self.encoder.encode(batch.flat_clips, [self.stage])
        projected = self.head(encoded.features).unflatten(0, batch.shape)
        global_clips = projected[:, :2]
        local = projected[:, 2:].unflatten(1, (2, -1))  # (B, 2, segments, D)
        slices = self._embed_time_slices(encoded.maps[0].unflatten(0, batch.shape)[:, :2])

        # The instance loss has one term for the global clips, and one for two local clips at random.
        chosen = torch.rand(2 * self.options.segments, device=local.device).argsort()[:2]
        pairs = (global_clips, projected[:, 2:][:, chosen])
        videos = batch.samples.repeat_interleave(2)
        instance_loss = torch.stack(
            [self.instance_loss(Pairing.within(each.flatten(0, 1), videos)) for each in pairs]
        ).mean()
        local_loss = self.local_loss(_pair_local_clips(local))
        # Each global clip is set against each set of local clips, in both directions.
        slices, local = slices.repeat_interleave(2, dim=1), local.repeat(1, 2, 1, 1)
        directions = (_pair_across(slices, local), _pair_across(local, slices))
        global_loss = torch.stack([self.global_loss(pairing) for pairing in directions]).mean()

        loss = instance_loss + self.options.temporal_weight * (local_loss + global_loss)
        metrics = {
            "instance_loss": instance_loss.detach(),
            "local_local_loss": local_loss.detach(),
            "global_local_loss": global_loss.detach(),
        }
        return StepResult(loss, encoded.pooled, global_clips[:, 0], metrics)

    def _embed_time_slices(self, global_maps: Tensor) -> Tensor:
        """Pools the global clips' feature maps (B, 2, C, t, h, w) into embeddings (B, 2, segments, D)."""
        num_segments = self.options.segments
        features = adaptive_avg_pool(global_maps.flatten(0, 1).float().mean(dim=(3, 4)), [num_segments])
        head = self.head if self.options.shared_head else self.slice_head
        return torch.unflatten(head(features.mT.flatten(0, 1)), 0, (-1, 2, num_segments))


def _pair_local_clips(local: Tensor) -> Pairing:
    """Pairs the two embeddings of each segment (B, 2, segments, D), against the video's other segments."""
    embeddings = local.transpose(1, 2).flatten(0, 2)
    segments = torch.arange(len(embeddings), device=embeddings.device) // 2
    return _keep_within(Pairing.within(embeddings, segments), segments // local.shape[2])


def _pair_across(anchors: Tensor, candidates: Tensor) -> Pairing:
    """Pairs two tensors (B, sets, segments, D) by segment, against the same set's other candidates."""
    segments = torch.arange(anchors.shape[:3].numel(), device=anchors.device)
    pairing = Pairing.across(anchors.flatten(0, 2), segments, candidates.flatten(0, 2), segments)
    return _keep_within(pairing, segments // anchors.shape[2])


def _keep_within(pairing: Pairing, sets: Tensor) -> Pairing:
    """Drops the negatives that lie in another set than their anchor. `sets` (N,) holds for both sides."""

    def compute_masks(rows: slice, columns: slice) -> tuple[Tensor, Tensor]:
        positive, negative = pairing.mask_fn(rows, columns)
        return positive, negative & (sets[rows, None] == sets[columns])

    return Pairing(pairing.anchors, pairing.candidates, compute_masks)
