"""Samplers that choose only when clips start."""

import numpy as np

from vclcli.data.clips import ClipReader
from vclcli.data.samplers.base import Sampler, long_enough
from vclcli.data.sampling import Integers
from vclcli.support.report import counted, log


class Anywhere(Sampler):
    """Independent starts."""

    def starts(self, choices: Integers, rng: np.random.Generator) -> Integers:
        return rng.integers(choices[:, None], size=(len(choices), self.clips))


class Same(Sampler):
    """One clip, augmented several times."""

    def starts(self, choices: Integers, rng: np.random.Generator) -> Integers:
        return self.repeated(rng.integers(choices))


class DecreasingGap(Sampler):
    """CVRL's two starts: the chance of a gap falls linearly with its length. Further clips lie between."""

    def starts(self, choices: Integers, rng: np.random.Generator) -> Integers:
        gaps = (choices * (1 - np.sqrt(1 - rng.random(len(choices))))).astype(np.int64)
        first = rng.integers(choices - gaps)
        offsets = gaps[:, None] * np.arange(self.clips) // max(1, self.clips - 1)
        return rng.permuted(first[:, None] + offsets, axis=1)


class Consecutive(Sampler):
    """Each clip begins where the last one ends. In a sample too short for that, they overlap."""

    same_crop = True

    def bind(self, reader: ClipReader) -> Integers:
        # In a shorter sample, all its clips would be the very same one.
        long_enough(reader, reader.frames + self.clips - 1, f"A run of {self.clips} different clips")
        needed = self.clips * reader.frames
        if short := int((reader.lengths < needed).sum()):
            log.info(
                "Consecutive clips overlap in %s shorter than %.1f s, which makes their task easier.",
                counted(short, "sample"),
                needed / reader.fps,
            )
        return super().bind(reader)

    def starts(self, choices: Integers, rng: np.random.Generator) -> Integers:
        strides = ((choices - 1) // max(1, self.clips - 1)).clip(max=self.reader.frames)
        first = rng.integers(choices - strides * (self.clips - 1))
        starts: Integers = first[:, None] + strides[:, None] * np.arange(self.clips)
        return starts
