"""Time-Contrastive Networks (TCN)."""

import math
from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.losses.pairing import Pairing
from vclcli.data.loading.batches import Batch
from vclcli.data.loading.clips import ClipReader
from vclcli.data.loading.samplers import Sampler
from vclcli.data.loading.samplers.base import select_long_samples
from vclcli.data.loading.samplers.cameras import MultiCameraSampler
from vclcli.data.loading.sampling import IntArray
from vclcli.methods.base import Method, Run, StepResult
from vclcli.methods.options import ContrastOptions
from vclcli.support.reporting import log, pluralize
from vclcli.support.settings import one_of

# This keeps a whole number of frames from being rounded down because of floating-point error.
_ROUNDING_TOLERANCE = 1e-6


class TcnOptions(ContrastOptions):
    """The recipe keys of the method `tcn`."""

    cameras: Annotated[str, one_of(("one", "several"))] = Field(
        "one",
        description="Where a clip's positive comes from: a nearby time in the same video (`one`), or the "
        "same time in another video of its `group` (`several`).",
    )
    moments: int = Field(
        4,
        ge=2,
        le=64,
        description="The number of timestamps that are drawn from each sample. Each gives an anchor and its "
        "positive.",
    )
    positive_seconds: float = Field(
        0.2,
        ge=0,
        le=3600,
        description="The largest gap, in seconds, between the starts of an anchor and its positive.",
    )
    negative_seconds: float = Field(
        0.4,
        ge=0,
        le=3600,
        description="The gap, in seconds, beyond which two clips of one video are negatives.",
    )

    def unused_keys(self) -> dict[str, str]:
        unused = super().unused_keys()
        if self.cameras == "several":
            unused["positive_seconds"] = "cameras is several"
        return unused


def _require_room_for_negatives(reader: ClipReader, negative_seconds: float) -> None:
    num_frames = reader.num_frames + math.floor(negative_seconds * reader.fps) + 1
    select_long_samples(reader, num_frames, "Telling distant clips apart", " or negative_seconds")


class SynchronisedPairSampler(MultiCameraSampler):
    """Draws pairs of clips that two cameras filmed at the same time."""

    def __init__(self, num_pairs: int, negative_seconds: float) -> None:
        super().__init__(2, num_pairs)
        self.negative_seconds = negative_seconds

    def bind(self, reader: ClipReader) -> IntArray:
        usable = super().bind(reader)
        _require_room_for_negatives(reader, self.negative_seconds)
        return usable


class NearbyPairSampler(Sampler):
    """Draws pairs of clips that start close together in one sample.

    Args:
        num_pairs: The number of pairs for each sample.
        positive_seconds: The largest gap between the starts of a pair's clips.
        negative_seconds: The gap that a sample must have room for, or it gives no negatives.
    """

    def __init__(self, num_pairs: int, positive_seconds: float, negative_seconds: float = 0.0) -> None:
        super().__init__(2 * num_pairs)
        self.positive_seconds = positive_seconds
        self.negative_seconds = negative_seconds

    def bind(self, reader: ClipReader) -> IntArray:
        _require_room_for_negatives(reader, self.negative_seconds)
        largest_gaps = (reader.num_starts - 1) / reader.fps
        num_too_short = int((largest_gaps <= self.negative_seconds).sum())
        if num_too_short > 0:
            log.warning(
                "Nothing is learned from %s too short for two clips %g s apart. Lower negative_seconds or "
                "frames, or prepare longer segments.",
                pluralize(num_too_short, "sample"),
                self.negative_seconds,
            )
        return super().bind(reader)

    def starts(self, choices: IntArray, rng: np.random.Generator) -> IntArray:
        max_gap = int(self.positive_seconds * self.reader.fps + _ROUNDING_TOLERANCE)
        anchors = rng.integers(choices[:, None], size=(len(choices), self.clips // 2))
        low = (anchors - max_gap).clip(min=0)
        high = (anchors + max_gap + 1).clip(max=choices[:, None])
        positives = rng.integers(low, high)
        return np.stack([anchors, positives], axis=2).reshape(len(choices), -1)


class Tcn(Method):
    """Time-Contrastive Networks (Sermanet et al. 2018) learn what changes over time within a video.

    A clip's positive is a clip close to it in time or, with several cameras, the same time in another camera.
    Its negatives are distant clips from the same camera. Other videos, and clips at a gap between the two
    limits, are ignored.

    Paper: <https://arxiv.org/abs/1704.06888>

    Departures: The paper's frames are clips here, unless `frames` is 1. The backbone is the recipe's, and has
    no spatial softmax. With `--paper`, it is all of Inception v3, from random weights, where the paper takes
    ImageNet's up to `Mixed_5d`. The batch and the length are vcl's.
    """

    Options = TcnOptions
    options: TcnOptions

    def __init__(self, encoder: ClipEncoder, options: TcnOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        if options.cameras == "several":
            self.sampler = SynchronisedPairSampler(options.moments, options.negative_seconds)
        else:
            self.sampler = NearbyPairSampler(
                options.moments, options.positive_seconds, options.negative_seconds
            )
        self.head = options.build_head(encoder.width)
        self.loss = options.build_loss()

    def step(self, batch: Batch) -> StepResult:
        encoded = self.encoder.encode(batch.flat_clips)
        projected = self.head(encoded.features)

        # Both samplers put the two clips of a positive pair next to each other.
        clip_indices = torch.arange(len(projected), device=projected.device)
        positive = Pairing.within(projected, clip_indices // 2).positive

        camera_ids = batch.flat_samples
        if self.options.cameras == "several":
            camera_ids = 2 * camera_ids + clip_indices % 2
        seconds = batch.seconds.flatten()
        is_distant = (seconds[:, None] - seconds).abs() > self.options.negative_seconds
        negative = (camera_ids[:, None] == camera_ids) & is_distant & ~positive

        loss = self.loss(Pairing.marked(projected, projected, positive, negative))
        return StepResult(loss, encoded.pooled, projected)
