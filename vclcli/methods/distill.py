"""Teaches a small video network the space of a large model, on the user's own footage."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from vclcli.core.backbones.projected import ProjectedBackbone
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.data.loading.batches import Batch
from vclcli.data.loading.clips import ClipReader
from vclcli.data.loading.samplers.moments import RandomClipSampler
from vclcli.data.loading.sampling import IntArray
from vclcli.methods.base import FeatureExtractor, Method, Run, StepResult
from vclcli.methods.study import StudyOptions, count_studied, spread_evenly, study_samples
from vclcli.support.errors import require


class DistillOptions(StudyOptions):
    """The recipe keys of the method `distill`."""


class _StudiedSampler(RandomClipSampler):
    """Draws one clip of each sample that the teacher has embedded."""

    def __init__(self, studied: IntArray) -> None:
        super().__init__(clips=1)
        self.studied = studied

    def bind(self, reader: ClipReader) -> IntArray:
        super().bind(reader)
        return self.studied


class Distill(Method):
    """Trains a small network to give a frozen teacher's vectors, so that the teacher's words still find them.

    This method is vcl's own, and follows no paper.
    """

    Options = DistillOptions
    requires_pretrained = True
    learns_from_teacher = True
    targets: Tensor  # The teacher's unit vectors have shape (studied samples, width).

    def __init__(self, encoder: ClipEncoder, options: DistillOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        require(
            isinstance(encoder.backbone, ProjectedBackbone) and not list(encoder.pooling.parameters()),
            "The method distill needs a teacher as --weights, and pooling mean.",
        )
        self._set_targets(torch.zeros(count_studied(options, run, "targets"), encoder.width))

    def on_train_start(self, extract_features: FeatureExtractor) -> None:
        vectors = study_samples(partial(extract_features, nn.Identity()), len(self.targets), self.run)
        self._set_targets(normalize(vectors))
        assert isinstance(self.encoder.backbone, ProjectedBackbone)
        output = self.encoder.backbone.projection.output
        output.bias.copy_(self.targets.mean(dim=0))
        output.weight.mul_(0.03)

    def step(self, batch: Batch) -> StepResult:
        vectors = self.encoder.encode(batch.flat_clips).pooled
        rows = (batch.samples * len(self.targets) + self.run.samples - 1) // self.run.samples
        mean = self.targets.mean(dim=0)
        loss = (vectors - self.targets[rows]).square().sum(dim=1).mean() / self.targets.var(dim=0).sum()
        return StepResult(loss, vectors - mean)

    def _set_targets(self, targets: Tensor) -> None:
        self.register_buffer("targets", targets)
        self.sampler = _StudiedSampler(spread_evenly(len(targets), self.run.samples))
