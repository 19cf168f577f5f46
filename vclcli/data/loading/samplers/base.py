"""The base class of samplers, which choose the clips of each sample in a batch."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from vclcli.data.loading.clips import ClipReader
from vclcli.data.loading.sampling import FloatArray, IntArray
from vclcli.support.errors import require
from vclcli.support.settings import Settings

MIN_USABLE_SAMPLES = 2  # With fewer, a sample has nothing to be contrasted with.


class ClipIndices(NamedTuple):
    """Says where to cut V clips for each of B samples.

    Attributes:
        sample_indices: The sample that each clip is cut from (B, V). The first column is the batch's own
            samples, and the others may differ from it, as the recordings of other cameras do.
        starts: The first frame of each clip within its sample (B, V), at the recipe's frame rate.
        speeds: The playback speed of each clip (B, V), or `None` for normal speed.
        boxes: A square for each clip to be cropped within (B, V, 3), or `None` for the whole frame. It holds
            the centre's y and x as fractions of the height and width, and the side as one of the short side.
        texts: The sentences that go with each sample, or `None`.
    """

    sample_indices: IntArray
    starts: IntArray
    speeds: FloatArray | None = None
    boxes: FloatArray | None = None
    texts: list[list[str]] | None = None


def select_long_samples(reader: ClipReader, frames: int, task: str, fix: str = "") -> IntArray:
    """Returns the indices of the samples that are long enough, and refuses data that has fewer than two.

    Args:
        reader: The reader of the training samples.
        frames: The number of frames that a sample needs, at the recipe's frame rate.
        task: What needs them. It begins the error message.
        fix: Other keys that could be lowered. It follows "Lower frames" in the error message.
    """
    indices = np.flatnonzero(reader.sample_lengths >= frames)
    require(
        len(indices) >= MIN_USABLE_SAMPLES,
        f"{task} takes at least {MIN_USABLE_SAMPLES} samples of {frames / reader.fps:.1f} s, and half of "
        f"them last at most {np.median(reader.sample_lengths) / reader.fps:.1f} s. Lower frames{fix}, raise "
        "fps, or prepare longer samples.",
    )
    return indices


class Sampler:
    """Base class of samplers, which choose the clips of each sample in a batch.

    Most samplers override only `starts`. For a run to resume exactly, take all randomness from the `rng` that
    is passed in, and keep no state from one batch to the next.

    Args:
        clips: The number of clips V to draw from each sample.

    Attributes:
        same_crop: Whether all the clips of a sample get the same crop and flip. It is false by default.
        audio_seconds: The length of the audio that comes with each clip, in seconds. It is 0 by default.
        Options: The class that declares the recipe keys that this sampler adds, if any.
        options: The values of those keys. They are set after `__init__`.
        reader: The reader of the training samples, which `bind` sets. Its `fps` is the recipe's frame rate,
            its `num_frames` the length of a clip, and its `sample_lengths` that of each sample, in frames.
    """

    Options: ClassVar[type[Settings] | None] = None
    options: Any = None
    same_crop = False
    audio_seconds = 0.0
    reader: ClipReader

    def __init__(self, clips: int = 2) -> None:
        self.clips = clips

    def bind(self, reader: ClipReader) -> IntArray:
        """Attaches the sampler to the training samples. It is called once, before training.

        Override it to leave out samples that do not suit the sampler, and call the base class's first.

        Args:
            reader: The reader of the training samples.

        Returns:
            The indices of the samples that batches are drawn from. By default, these are all of them.
        """
        self.reader = reader
        return np.arange(len(reader.samples))

    def sample_clips(self, samples: IntArray, rng: np.random.Generator) -> ClipIndices:
        """Chooses the clips of a batch. Override it to choose more than their starts.

        Args:
            samples: The indices of the batch's samples, of shape (B,).
            rng: The only source of randomness to use. It is seeded by the run's seed and the step.

        Returns:
            The sample and the first frame of each clip. By default, a sample's clips are all cut from that
            sample, at the frames that `starts` returns.
        """
        starts = self.starts(self.reader.num_starts[samples], rng)
        return ClipIndices(self.repeat_per_clip(samples), starts)

    def starts(self, choices: IntArray, rng: np.random.Generator) -> IntArray:
        """Chooses the frame at which each clip starts.

        Args:
            choices: The number of possible starts in each sample, of shape (B,). Each is at least 1.
            rng: The only source of randomness to use. It is seeded by the run's seed and the step.

        Returns:
            Integers of shape (B, V). Those of sample `b` lie between 0 and `choices[b] - 1`.
        """
        raise NotImplementedError

    def sample_masks(self, indices: ClipIndices, rng: np.random.Generator) -> dict[str, IntArray]:
        """Draws the token masks of a batch, which a method finds in `Batch.masks`. The default draws none.

        Args:
            indices: The clips that `sample_clips` chose. The shape of `indices.starts` is (B, V).
            rng: The only source of randomness to use. It is seeded by the run's seed and the step.

        Returns:
            Integer arrays of shape (B, V, K), under names of your choice. Each holds K indices into the
            backbone's flattened grid of tokens for every clip.
        """
        return {}

    def repeat_per_clip(self, values: IntArray) -> IntArray:
        """Repeats a value of each sample for each of its clips.

        Args:
            values: An array of shape (B,).

        Returns:
            An array of shape (B, V).
        """
        return values[:, None].repeat(self.clips, axis=1)
