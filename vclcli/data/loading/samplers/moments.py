"""Samplers that choose the times at which clips start."""

import numpy as np

from vclcli.data.loading.clips import ClipReader
from vclcli.data.loading.samplers.base import ClipIndices, Sampler, select_long_samples
from vclcli.data.loading.sampling import IntArray
from vclcli.support.reporting import log, pluralize

_MAX_GAP_IN_CLIPS = 3
_MOMENTS_PER_RECORDING = 16


class RandomClipSampler(Sampler):
    """Draws the start of each clip independently and uniformly."""

    def starts(self, choices: IntArray, rng: np.random.Generator) -> IntArray:
        return rng.integers(choices[:, None], size=(len(choices), self.clips))


class SameClipSampler(Sampler):
    """Draws one start for all the clips of a sample, so that they differ only in their augmentation."""

    def starts(self, choices: IntArray, rng: np.random.Generator) -> IntArray:
        return self.repeat_per_clip(rng.integers(choices))


class DecreasingGapSampler(Sampler):
    """Draws two starts, and the probability of the gap between them falls linearly with its length.

    Any further clips are spread evenly between the two, and the order is shuffled. This is the sampler of
    CVRL (Qian et al. 2021, https://arxiv.org/abs/2008.03800).
    """

    def starts(self, choices: IntArray, rng: np.random.Generator) -> IntArray:
        gap_fractions = 1 - np.sqrt(1 - rng.random(len(choices)))  # This is the inverse of the CDF.
        gaps = (choices * gap_fractions).astype(np.int64)
        first_starts = rng.integers(choices - gaps)
        offsets = gaps[:, None] * np.arange(self.clips) // max(1, self.clips - 1)
        return rng.permuted(first_starts[:, None] + offsets, axis=1)


class ConsecutiveClipSampler(Sampler):
    """Starts each clip where the one before it ends. In a sample that is too short for that, they overlap."""

    same_crop = True

    def bind(self, reader: ClipReader) -> IntArray:
        # In a sample that is shorter than this, all the clips would be the same.
        min_frames = reader.num_frames + self.clips - 1
        select_long_samples(reader, min_frames, f"A run of {self.clips} different clips")
        frames_without_overlap = self.clips * reader.num_frames
        num_short = int((reader.sample_lengths < frames_without_overlap).sum())
        if num_short:
            log.info(
                "Consecutive clips overlap in %s shorter than %.1f s, which makes their task easier.",
                pluralize(num_short, "sample"),
                frames_without_overlap / reader.fps,
            )
        return super().bind(reader)

    def starts(self, choices: IntArray, rng: np.random.Generator) -> IntArray:
        strides = ((choices - 1) // max(1, self.clips - 1)).clip(max=self.reader.num_frames)
        first_starts = rng.integers(choices - strides * (self.clips - 1))
        starts: IntArray = first_starts[:, None] + strides[:, None] * np.arange(self.clips)
        return starts


class NearMomentSampler(Sampler):
    """Draws clips at most three lengths apart, and puts other moments of their recording beside them.

    It suits a scene that never changes. Two far moments of one recording then have no more in common than
    two recordings do, and a network that had only other recordings to tell apart would learn their light.
    """

    def bind(self, reader: ClipReader) -> IntArray:
        self._by_video = reader.samples.video_indices.argsort(kind="stable")
        self._sorted_videos = reader.samples.video_indices[self._by_video]
        return super().bind(reader)

    def sample_clips(self, samples: IntArray, rng: np.random.Generator) -> ClipIndices:
        samples = samples.copy()
        for first in range(0, len(samples), _MOMENTS_PER_RECORDING):
            video = self.reader.samples.video_indices[samples[first]]
            low, high = self._sorted_videos.searchsorted([video, video + 1])
            others = np.setdiff1d(self._by_video[low:high], samples)
            replaced = samples[first + 1 : first + _MOMENTS_PER_RECORDING][: len(others)]
            replaced[:] = rng.choice(others, len(replaced), replace=False)
        return super().sample_clips(samples, rng)

    def starts(self, choices: IntArray, rng: np.random.Generator) -> IntArray:
        reaches = np.minimum(choices, _MAX_GAP_IN_CLIPS * self.reader.num_frames + 1)
        first_starts = rng.integers(choices - reaches + 1)
        starts: IntArray = first_starts[:, None] + rng.integers(
            reaches[:, None], size=(len(choices), self.clips)
        )
        return starts
