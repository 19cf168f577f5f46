"""Clips at their own pace and sped up."""

import math

import numpy as np

from vclcli.data.clips import ClipReader
from vclcli.data.samplers.base import Picks, Sampler, long_enough
from vclcli.data.sampling import Integers
from vclcli.support.report import counted, log

# A fixed pair of speeds could be told apart by the pattern of compression artefacts.
NORMAL, FAST = (1.0, 1.2), (1.7, 2.2)


class Speed(Sampler):
    """Clips take turns: normal, then fast. Frames are skipped, not blended."""

    def bind(self, reader: ClipReader) -> Integers:
        everything = super().bind(reader)
        needed = math.ceil(FAST[1] * (reader.frames - 1)) + 1
        usable, seconds = long_enough(reader, needed, "A sped-up clip"), needed / reader.fps
        if short := len(everything) - len(usable):
            log.info("Left out: %s shorter than a sped-up clip (%.1f s).", counted(short, "sample"), seconds)
        return usable

    def pick(self, samples: Integers, rng: np.random.Generator) -> Picks:
        low, high = np.resize([NORMAL, FAST], (self.clips, 2)).T
        speeds = rng.uniform(low, high, (len(samples), self.clips))
        spans = (speeds * (self.reader.frames - 1)).round().astype(np.int64)
        starts = rng.integers((self.reader.lengths[samples, None] - spans).clip(1))
        return Picks(self.repeated(samples), starts, speeds)
