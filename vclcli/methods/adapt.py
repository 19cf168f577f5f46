"""Adapts a frozen image model to the user's footage, with a head on it and a motion stream beside it."""

from functools import cached_property, partial
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from vclcli.core.backbones.image_motion import ImageMotionBackbone, ImageMotionStage, ImageStream
from vclcli.core.backbones.pooling import MeanPooling
from vclcli.core.backbones.timeline import STEP_STAGE
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.losses.base import LossConfig
from vclcli.core.losses.pairing import Pairing
from vclcli.core.losses.similarity import SIMILARITIES
from vclcli.core.losses.softmax import NtXentLoss
from vclcli.data.loading.batches import Batch
from vclcli.data.loading.clips import ClipReader
from vclcli.data.loading.samplers.base import ClipIndices, Sampler
from vclcli.data.loading.samplers.moments import NearMomentSampler, RandomClipSampler
from vclcli.data.loading.sampling import IntArray, spread_evenly
from vclcli.methods.base import FeatureExtractor, Method, Run, StepResult
from vclcli.methods.options import ContrastOptions
from vclcli.methods.study import NeighbourOptions, count_studied, study_samples
from vclcli.methods.sync import SyncObjective
from vclcli.support.errors import require
from vclcli.support.settings import one_of

PAIRS = ("videos", "motion", "moments", "sound")

_HEAD_TEMPERATURE = 0.5
_MOTION_BANK_MOMENTUM = 0.7
# These are the weights of appearance and of motion in finding a frame's neighbours, for each kind of pairs.
_NEIGHBOUR_WEIGHTS = {"videos": (1, 0.25), "motion": (0, 1), "moments": (1, 0), "sound": (0, 1)}


class AdaptOptions(NeighbourOptions, ContrastOptions):
    """The recipe keys of the method `adapt`."""

    pairs: Annotated[str, one_of(("auto", *PAIRS))] = Field(
        "videos",
        description="What counts as the same: two clips of a video (`videos`), the same where only their "
        "`motion` matters, near `moments` of a recording, or a frame and its `sound`. `auto` looks at the "
        "footage, and chooses. The keys that go with the pairs are set too, unless the recipe names "
        "its `motion_network`.",
    )
    studied_clips: int = Field(
        2, ge=1, le=100, description="The number of frames of each studied sample that are embedded."
    )


class CachedAppearanceSampler(Sampler):
    """Draws another sampler's clips, such that the last clip comes from a sample with cached features.

    If only some samples are cached, that takes one more clip. Sample `i` gets it from the cached sample at
    position `i % len(cached_samples)`.
    """

    def __init__(self, inner: Sampler) -> None:
        super().__init__(inner.clips)
        self.audio_seconds = inner.audio_seconds
        self.inner = inner

    def set_cached(self, num_cached: int, num_samples: int) -> None:
        """Notes how many evenly spread samples are cached."""
        self.cached_samples = spread_evenly(num_cached, num_samples)
        self.clips = self.inner.clips + (num_cached < num_samples)

    def bind(self, reader: ClipReader) -> IntArray:
        super().bind(reader)
        return self.inner.bind(reader)

    def sample_clips(self, samples: IntArray, rng: np.random.Generator) -> ClipIndices:
        own = self.inner.sample_clips(samples, rng)
        if self.clips == self.inner.clips:
            return own
        cached = self.cached_samples[own.sample_indices[:, :1] % len(self.cached_samples)]
        starts = rng.integers(self.reader.num_starts[cached])
        return ClipIndices(np.hstack([own.sample_indices, cached]), np.hstack([own.starts, starts]))


class Adapt(Method):
    """Trains a head on a frozen image model's cached features, and a small motion stream beside it.

    The image model runs over the footage once, before the first step. The motion stream then learns on small
    clips, from the pairs that `pairs` names. The head learns to draw each cached frame towards its nearest
    neighbours, as in NNCLR (Dwibedi et al. 2021, <https://arxiv.org/abs/2104.14548>). Those are found by
    appearance and motion together, by motion alone where scenes repeat, and in long recordings by how a frame
    differs from its recording's usual picture. So the head keeps what tells actions apart, and drops what
    tells scenes apart.

    Along the way the encoder gathers the statistics with which it standardises and whitens the streams. The
    image model itself never changes, so a text encoder that went with it still does. This method is vcl's
    own, and follows no paper.
    """

    Options = AdaptOptions
    options: AdaptOptions
    requires_pretrained = True
    sampler: CachedAppearanceSampler
    appearances: Tensor  # Each cached sample's mean image features have shape (samples, image width).
    frames: Tensor  # With a head, those of its frames have shape (samples, studied_clips, image width).
    motion_bank: Tensor  # With a head, its recent motion features have shape (samples, motion width).

    def __init__(self, encoder: ClipEncoder, options: AdaptOptions, run: Run) -> None:
        super().__init__(encoder, options, run)
        require(
            isinstance(encoder.backbone, ImageMotionBackbone) and type(encoder.pooling) is MeanPooling,
            "The method adapt needs backbone image_motion, and pooling mean.",
        )
        assert options.pairs in PAIRS, "the plan replaces auto"
        size = self._streams.motion_size
        self.train_size_overrides = {"size": size, "read_size": size * 5 // 4}
        self.num_extraction_clips = options.studied_clips
        self.motion = ClipEncoder(encoder.view, self._streams.motion, encoder.pooling)
        if options.pairs == "sound":
            self.sync = SyncObjective(self.motion, options, run)
            self.sampler = CachedAppearanceSampler(self.sync.sampler)
        else:
            self.head = options.build_head(self.motion.width)
            self.loss = options.build_loss()
            sampler_class = NearMomentSampler if options.pairs == "moments" else RandomClipSampler
            self.sampler = CachedAppearanceSampler(sampler_class())
        self.neighbour_loss = NtXentLoss(SIMILARITIES["cosine"](0), LossConfig(temperature=_HEAD_TEMPERATURE))
        num_cached = count_studied(options, run, "appearances")
        self._set_cache(torch.zeros(num_cached, options.studied_clips, self._streams.image_width))

    @property
    def _streams(self) -> ImageMotionStage:
        assert isinstance(self.encoder.backbone, ImageMotionBackbone)
        return self.encoder.backbone.both

    def monitored_encoder(self) -> ClipEncoder:
        return self.motion

    def on_train_start(self, extract_features: FeatureExtractor) -> None:
        embed = partial(extract_features, ImageStream(self.encoder.view, self._streams), per_clip=True)
        frames = study_samples(embed, len(self.appearances), self.run)
        self._set_cache(frames)
        if self._streams.head is not None:
            self._streams.head.fit_standardization(frames.flatten(0, 1))

    def step(self, batch: Batch) -> StepResult:
        if self.options.pairs == "sound":
            encoded = self.motion.encode(batch.flat_clips, stages=[STEP_STAGE])
            loss, projected = self.sync(encoded.maps[0], batch.audio), None
        else:
            encoded = self.motion.encode(batch.flat_clips)
            projected = self.head(encoded.features.unflatten(0, batch.shape)[:, :2].flatten(0, 1))
            loss = self.loss(Pairing.within(projected, batch.samples.repeat_interleave(2)))

        # Each sample's last clip and its cached features give the statistics of the whole encoder.
        rows = batch.samples % len(self.appearances)
        streams = [encoded.pooled.detach().unflatten(0, batch.shape)[:, -1], self.appearances[rows]]
        if self._streams.head is not None:
            self._remember_motion(rows, encoded.features.detach().unflatten(0, batch.shape)[:, -1])
            pairs = self._streams.head(self._draw_neighbour_pairs(rows)).float()
            loss = loss + self.neighbour_loss(Pairing.within(pairs, rows.repeat(2)))
            streams.append(pairs[: len(rows)].detach())
        self.encoder.standardise(torch.cat(streams, dim=1))
        return StepResult(loss, encoded.pooled, projected)

    def _set_cache(self, frames: Tensor) -> None:
        self.register_buffer("appearances", frames.mean(dim=1))
        if self._streams.head is not None:
            self.register_buffer("frames", frames)
            self.register_buffer("motion_bank", frames.new_zeros(len(frames), self.motion.width))
        self.sampler.set_cached(len(frames), self.run.samples)

    def _remember_motion(self, rows: Tensor, features: Tensor) -> None:
        mixed = self.motion_bank[rows].lerp(normalize(features.float()), 1 - _MOTION_BANK_MOMENTUM)
        self.motion_bank[rows] = normalize(mixed)

    @cached_property
    def _appearance_keys(self) -> Tensor:
        """The unit vectors (samples, studied_clips, image width) by which frames are alike in appearance."""
        assert self._streams.head is not None
        frames = self._streams.head.standardise(self.frames)
        means = frames.mean(dim=1, keepdim=True)
        if self.options.pairs != "moments":
            return normalize(means, dim=2).expand_as(frames).contiguous()
        videos = self.sampler.reader.samples.video_indices[self.sampler.cached_samples]
        for video in np.unique(videos):
            own = torch.from_numpy(np.flatnonzero(videos == video)).to(frames.device)
            frames[own] -= means[own].mean(dim=0)
        return normalize(frames, dim=2)

    @torch.no_grad()
    def _draw_neighbour_pairs(self, rows: Tensor) -> Tensor:
        """Returns the features (2 B, image width) of a frame of B cached samples, and then of neighbours."""
        num_clips = self.frames.shape[1]
        own = rows * num_clips + torch.randint_like(rows, num_clips)
        keys = self._appearance_keys.flatten(0, 1)
        appearance_weight, motion_weight = _NEIGHBOUR_WEIGHTS[self.options.pairs]
        by_motion = (self.motion_bank[rows] @ self.motion_bank.T).repeat_interleave(num_clips, dim=1)
        similarities = appearance_weight * (keys[own] @ keys.T) + motion_weight * by_motion
        count = self.options.count_neighbours(len(keys), at_least=num_clips + 1)
        nearest = similarities.topk(count).indices
        neighbours = nearest.gather(1, torch.randint_like(rows, count)[:, None])[:, 0]
        return self.frames.flatten(0, 1)[torch.cat([own, neighbours])]
