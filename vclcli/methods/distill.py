"""Teaches a small video network the space of a large model, on the user's own footage."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from vclcli.core.backbones.pooling import MeanPooling
from vclcli.core.backbones.projected import ProjectedBackbone
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.losses.pairing import Pairing
from vclcli.core.projections.mlp import PerStreamHead
from vclcli.data.loading.batches import Batch
from vclcli.data.loading.sampling import spread_evenly
from vclcli.methods.base import FeatureExtractor, Method, Run, StepResult
from vclcli.methods.cross_modal import prepend_batch_norm
from vclcli.methods.options import ContrastOptions
from vclcli.methods.study import NeighbourOptions, StudiedSampler, count_studied, study_samples
from vclcli.support.errors import require


class DistillOptions(NeighbourOptions, ContrastOptions):
    """The recipe keys of the method `distill`."""


class Distill(Method):
    """Trains a small network to give a frozen teacher's vectors, so that the teacher's words still find them.

    The teacher embeds the footage once, before the first step. The student learns the direction in which each
    sample's vector lies from the mean of them all. Each of its streams also has a contrastive loss, in which
    the samples that the teacher puts nearest are positives, so that no stream can get by on recognising the
    few training scenes. This method is vcl's own, and follows no paper.
    """

    Options = DistillOptions
    options: DistillOptions
    requires_pretrained = True
    learns_from_teacher = True
    directions: Tensor  # The targets are unit vectors of shape (studied samples, width).

    def __init__(self, encoder: ClipEncoder, options: DistillOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        require(
            isinstance(encoder.backbone, ProjectedBackbone) and type(encoder.pooling) is MeanPooling,
            "The method distill needs a teacher as --weights, and pooling mean.",
        )
        inner = self._student.inner
        self.head = prepend_batch_norm(inner.width, PerStreamHead(inner.stream_widths, options.build_head))
        self.losses = nn.ModuleList(options.build_loss() for _ in inner.stream_widths)
        self._set_directions(torch.zeros(count_studied(options, run, "directions"), encoder.width))

    @property
    def _student(self) -> ProjectedBackbone:
        assert isinstance(self.encoder.backbone, ProjectedBackbone)
        return self.encoder.backbone

    def on_train_start(self, extract_features: FeatureExtractor) -> None:
        embed = partial(extract_features, nn.Identity())
        vectors = normalize(study_samples(embed, len(self.directions), self.run))
        sphere = self._student.projection
        sphere.centre.copy_(vectors.mean(dim=0))
        sphere.radius.copy_((vectors - sphere.centre).norm(dim=1).mean())
        self._set_directions(normalize(vectors - sphere.centre))

    def step(self, batch: Batch) -> StepResult:
        encoded = self.encoder.encode(batch.flat_clips, stages=[0])
        # This undoes `spread_evenly`, by a division that rounds up.
        rows = -(-batch.flat_samples * len(self.directions) // self.run.samples)
        targets = self.directions[rows]
        predicted = normalize(encoded.pooled - self._student.projection.centre)
        cosine = (predicted * targets).sum(dim=1).mean()

        count = self.options.count_neighbours(len(self.directions), at_least=1)
        neighbours = (targets @ self.directions.T).topk(count).indices
        is_near = (neighbours[:, :, None] == rows).any(dim=1) | (rows[:, None] == rows)
        positive = is_near & ~torch.eye(len(rows), dtype=torch.bool, device=rows.device)
        streams = self.head(self.encoder.pool(encoded.maps[0])).chunk(len(self.losses), dim=1)
        contrastive_losses = [
            loss(Pairing.marked(stream, stream, positive, ~is_near))
            for loss, stream in zip(self.losses, streams, strict=True)
        ]
        total = 1 - cosine + torch.stack(contrastive_losses).mean()
        return StepResult(total, predicted, metrics={"teacher_cosine": cosine})

    def _set_directions(self, directions: Tensor) -> None:
        self.register_buffer("directions", directions)
        self.sampler = StudiedSampler(spread_evenly(len(directions), self.run.samples), clips=2)
