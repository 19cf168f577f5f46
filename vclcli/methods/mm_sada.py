"""MM-SADA: a classifier of two streams, adapted from a labelled source domain to an unlabelled target."""

import math
from contextlib import nullcontext
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import batch_norm, cross_entropy

from vclcli.core.batch_norm import preserve_running_stats
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.views import VIEWS
from vclcli.data.loading.batches import Batch
from vclcli.data.loading.clips import ClipReader
from vclcli.data.loading.samplers.base import ClipIndices, Sampler
from vclcli.data.loading.sampling import IntArray
from vclcli.methods.base import Run, StepResult
from vclcli.methods.classify import ClassifierHead, ClassifierNetworks, Classify, LabelOptions
from vclcli.methods.networks import NetworkSpec
from vclcli.methods.options import NonNegative
from vclcli.support.settings import one_of

_BINARY_HEAD_WIDTH = 100
_SECOND_STAGE_SCALE = 0.2  # Once adaptation starts, the encoders' gradients are scaled by this.
# A batch holds two clips of a source sample and then two of a target sample, starting at these positions.
_SOURCE_CLIP = 0
_TARGET_CLIP = 2


class MmSadaOptions(LabelOptions):
    """The recipe keys of `mm_sada`."""

    second_view: Annotated[str, one_of(VIEWS)] = Field(
        "flow", description="The input representation of the second stream."
    )
    correspondence_weight: NonNegative = Field(
        5.0,
        description="The weight of the self-supervised loss, which asks whether the two streams saw the same "
        "sample.",
    )
    domain_weight: NonNegative = Field(
        1.0, description="The weight of the reversed gradient from the domain discriminators."
    )
    target_statistics: bool = Field(
        True,
        description="Whether the finished model keeps the batch norm statistics of the target domain, as in "
        "AdaBN. Otherwise it keeps the source's.",
    )
    adapt_after: float = Field(
        1 / 3, ge=0, lt=1, description="The fraction of the run after which adversarial training starts."
    )


def reverse_gradient(features: Tensor, strength: float) -> Tensor:
    """Returns the same values, with a gradient that is multiplied by `-strength`."""
    return features.detach() - strength * (features - features.detach())


class SourceTargetSampler(Sampler):
    """Draws two clips of a source sample, and then two of a random target sample."""

    def __init__(self, labelled: IntArray, unlabelled: IntArray) -> None:
        super().__init__(4)
        self.source = labelled
        self.target = unlabelled

    def bind(self, reader: ClipReader) -> IntArray:
        super().bind(reader)
        return self.source

    def sample_clips(self, samples: IntArray, rng: np.random.Generator) -> ClipIndices:
        distinct_targets = rng.choice(self.target, min(len(samples), len(self.target)), replace=False)
        targets = np.resize(distinct_targets, len(samples))
        sample_indices = np.stack([samples, samples, targets, targets], axis=1)
        return ClipIndices(sample_indices, rng.integers(self.reader.num_starts[sample_indices]))


class TwoStreamNetworks(ClassifierNetworks):
    """A classifier that sums the logits of an appearance stream and a motion stream."""

    def __init__(self, encoder: ClipEncoder, options: MmSadaOptions, spec: NetworkSpec) -> None:
        super().__init__(encoder, options, spec)
        self.second_encoder = spec.build_encoder(options.second_view)
        self.second_head = ClassifierHead(encoder.width, spec.num_classes, options)

    def streams(self) -> list[tuple[ClipEncoder, ClassifierHead]]:
        return [*super().streams(), (self.second_encoder, self.second_head)]


class MmSada(Classify, TwoStreamNetworks):
    """Multi-modal self-supervised adversarial domain adaptation (Munro and Damen 2020).

    An RGB stream and a motion stream learn the source's classes. In both domains they also learn whether
    their two clips come from the same sample. After `adapt_after`, each stream is trained against a domain
    discriminator too. Each domain is normalised by its own batch statistics, and the finished model keeps
    the target's.

    Paper: <https://arxiv.org/abs/2001.09691>

    Departures: mismatched pairs are made by shifting features along the batch, so the class loss keeps every
    clip. The backbone is the recipe's, which is S3D with `--paper`, where the paper uses I3D from Kinetics.
    """

    Options = MmSadaOptions
    Networks = TwoStreamNetworks
    needs_target = True
    inherited_keys = tuple(key for key in Classify.inherited_keys if key != "view")
    options: MmSadaOptions

    def __init__(self, encoder: ClipEncoder, options: MmSadaOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        labels = np.array(run.labels)
        self.sampler = SourceTargetSampler(np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0))
        self.discriminators = nn.ModuleList(_build_binary_head(encoder.width) for _ in self.streams())
        self.correspondence = _build_binary_head(2 * encoder.width)

    def step(self, batch: Batch) -> StepResult:
        options = self.options
        is_second_stage = self.run.progress >= options.adapt_after
        is_adversarial = is_second_stage and options.domain_weight > 0
        uses_correspondence = options.correspondence_weight > 0

        logits, source = self._classify_domain(
            batch, _SOURCE_CLIP, update_stats=not options.target_statistics
        )
        monitored_features = source[0]
        loss = self.classification_loss(logits, batch.samples)
        metrics = {"class_loss": loss.detach()}
        domain_loss = loss.new_zeros(())

        if is_adversarial or uses_correspondence or options.target_statistics:
            with torch.set_grad_enabled(is_adversarial or uses_correspondence):
                _, target = self._classify_domain(batch, _TARGET_CLIP, update_stats=options.target_statistics)
            source = [_standardize(features) for features in source]
            target = [_standardize(features) for features in target]
            if uses_correspondence:
                correspondence = (self.correspondence_loss(*source) + self.correspondence_loss(*target)) / 2
                loss = loss + options.correspondence_weight * correspondence
                metrics["correspondence_loss"] = correspondence.detach()
            if is_adversarial:
                domain_loss = self.domain_loss(source, target)
                metrics["domain_loss"] = domain_loss.detach()

        if is_second_stage:
            loss = _SECOND_STAGE_SCALE * loss + domain_loss
        return StepResult(loss, monitored_features, metrics=metrics)

    def correspondence_loss(self, appearance: Tensor, motion: Tensor) -> Tensor:
        """Returns the loss of telling matched pairs of the streams' features (B, width) from mismatched."""
        matched = torch.cat([appearance, motion], dim=1)
        mismatched = torch.cat([appearance, motion.roll(1, 0)], dim=1)
        return _compute_binary_loss(self.correspondence, matched, mismatched)

    def domain_loss(self, source: list[Tensor], target: list[Tensor]) -> Tensor:
        """Returns the discriminators' summed loss, from each stream's features (B, width) in each domain."""
        options = self.options
        stage_progress = (self.run.progress - options.adapt_after) / (1 - options.adapt_after)
        ramp = 2 / (1 + math.exp(-10 * stage_progress)) - 1  # This is DANN's schedule, from 0 to nearly 1.
        strength = _SECOND_STAGE_SCALE * options.domain_weight * ramp
        losses = []
        for discriminator, in_source, in_target in zip(self.discriminators, source, target, strict=True):
            reversed_source = reverse_gradient(in_source, strength)
            reversed_target = reverse_gradient(in_target, strength)
            losses.append(_compute_binary_loss(discriminator, reversed_source, reversed_target))
        return torch.stack(losses).sum()

    def _classify_domain(
        self, batch: Batch, first_clip: int, *, update_stats: bool
    ) -> tuple[Tensor, list[Tensor]]:
        # The streams see different clips of a sample. They would otherwise match them by their crop.
        clips = [batch.clips[:, first_clip], batch.to_second_view().clips[:, first_clip + 1]]
        with nullcontext() if update_stats else preserve_running_stats(self):
            return self.classify(clips)


def _build_binary_head(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, _BINARY_HEAD_WIDTH), nn.ReLU(), nn.Linear(_BINARY_HEAD_WIDTH, 2))


def _compute_binary_loss(head: nn.Module, first: Tensor, second: Tensor) -> Tensor:
    """Returns the cross-entropy with the rows of `first` in class 0, and those of `second` in class 1."""
    targets = torch.arange(2, device=first.device).repeat_interleave(len(first))
    return cross_entropy(head(torch.cat([first, second])).float(), targets)


def _standardize(features: Tensor) -> Tensor:
    return batch_norm(features, None, None, training=True)
