"""Adapts a frozen image model to the user's footage, by what moves in it."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from vclcli.core.backbones.streams import MOTION_SIDE, Streams, TwoStreams
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.pairing import Pairing
from vclcli.core.projections.pooling import Mean
from vclcli.data.batches import Batch
from vclcli.data.samplers.base import Picks, Sampler
from vclcli.data.sampling import Integers
from vclcli.methods.base import Method, Run, StepResult, Survey
from vclcli.methods.options import ContrastOptions, Count
from vclcli.support.errors import require


class AdaptOptions(ContrastOptions):
    studied: Count = 2048


class WithStudied(Sampler):
    """Two clips of a sample. In a set too large to study whole, then one of a sample that was studied."""

    def __init__(self, studied: Integers, samples: int) -> None:
        super().__init__(2 if len(studied) == samples else 3)
        self.studied = studied

    def pick(self, samples: Integers, rng: np.random.Generator) -> Picks:
        numbers = self.repeated(samples)
        numbers[:, -1] = self.studied[samples % len(self.studied)]
        return Picks(numbers, rng.integers(self.reader.choices[numbers]))


class Adapt(Method):
    """The image model looks at the footage once. Training is then of the motion stream alone, on small clips.

    Beside it, the encoder gathers how the image model's features vary in this footage, and which motion goes
    with them.
    """

    Options = AdaptOptions
    needs_weights = True
    training_clips: ClassVar[dict[str, int]] = {"size": MOTION_SIDE, "read_size": MOTION_SIDE * 5 // 4}
    sampler: WithStudied
    appearances: Tensor  # (studied, the image model's width)

    def __init__(self, encoder: ClipEncoder, options: AdaptOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        require(
            isinstance(encoder.backbone, TwoStreams) and type(encoder.pooling) is Mean,
            "The method adapt needs backbone image_motion, and pooling mean.",
        )
        count = min(options.studied, run.samples)
        self.sampler = WithStudied(np.arange(count) * run.samples // count, run.samples)
        self.motion = ClipEncoder(encoder.view, self._streams.motion, encoder.pooling)
        self.head = options.build_head(self.motion.width)
        self.loss = options.build_loss()
        self.register_buffer("appearances", torch.zeros(count, encoder.width - self.motion.width))

    @property
    def _streams(self) -> Streams:
        assert isinstance(self.encoder.backbone, TwoStreams)
        return self.encoder.backbone.both

    def watched(self) -> ClipEncoder:
        return self.motion

    def study(self, survey: Survey) -> None:
        def appearance(clips: Tensor) -> Tensor:
            return self.encoder.pool(self._streams.of_appearance(self.encoder.view(clips)))

        self.appearances.copy_(survey(appearance, self.sampler.studied))

    def step(self, batch: Batch) -> StepResult:
        encoded = self.motion.encode(batch.flat_clips)
        moving = encoded.pooled.detach().unflatten(0, batch.shape)[:, -1]
        self.encoder.standardise(
            torch.cat([moving, self.appearances[batch.samples % len(self.appearances)]], dim=1)
        )
        projected = self.head(encoded.features.unflatten(0, batch.shape)[:, :2].flatten(0, 1))
        loss = self.loss(Pairing.within(projected, batch.samples.repeat_interleave(2)))
        return StepResult(loss, encoded.pooled, projected)
