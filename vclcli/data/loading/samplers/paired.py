"""Samples one clip together with its audio and its text."""

import numpy as np

from vclcli.data.loading.clips import ClipReader
from vclcli.data.loading.samplers.base import MIN_USABLE_SAMPLES, ClipIndices, Sampler
from vclcli.data.loading.sampling import IntArray
from vclcli.data.store.samples import Sample, Samples
from vclcli.support.errors import UsageError
from vclcli.support.reporting import log, pluralize

_DATA_WITH_MODALITY = {
    "audio": "videos with an audio track, or pictures with an audio file of the same name",
    "text": "videos with subtitles, narrated videos with --transcribe, or a list with a caption column",
}


class MultimodalSampler(Sampler):
    """Draws one clip from each sample that has audio or text. With text, the clip lies at a random cue.

    Args:
        sound_seconds: The length of the audio that comes with a clip, in seconds. With 0, none does.
        bag: The number of nearest cues that come with a clip, as in MIL-NCE. With 0, none does.
    """

    def __init__(self, sound_seconds: float, bag: int) -> None:
        super().__init__(clips=1)
        self.audio_seconds = sound_seconds
        self.bag_size = bag

    def bind(self, reader: ClipReader) -> IntArray:
        super().bind(reader)
        usable, gaps = require_modalities(
            reader.samples, needs_audio=bool(self.audio_seconds), needs_text=bool(self.bag_size)
        )
        if gaps:
            log.warning("%s. Training uses %s.", gaps, pluralize(len(usable), "sample"))
        return usable

    def sample_clips(self, samples: IntArray, rng: np.random.Generator) -> ClipIndices:
        num_starts = self.reader.num_starts[samples]
        starts = rng.integers(num_starts)
        bags: list[list[str]] = [[] for _ in samples]
        for row, index in enumerate(samples):
            sample = self.reader.samples[index]
            if self.bag_size and sample.cues:
                start, bags[row] = self._sample_at_cue(sample, rng)
                starts[row] = min(max(start, 0), num_starts[row] - 1)
        return ClipIndices(self.repeat_per_clip(samples), self.repeat_per_clip(starts), texts=bags)

    def _sample_at_cue(self, sample: Sample, rng: np.random.Generator) -> tuple[int, list[str]]:
        """Returns the start of a clip that is centred within a random cue, and the nearest cues' texts."""
        # The shuffle both picks the cue and breaks ties among cues that are equally near.
        cues = [sample.cues[index] for index in rng.permutation(len(sample.cues))]
        time = rng.uniform(cues[0].start, cues[0].end)
        start = round((time - sample.start) * self.reader.fps - (self.reader.num_frames - 1) / 2)
        cues.sort(key=lambda cue: max(cue.start - time, time - cue.end, 0))
        return start, [cue.text for cue in cues[: self.bag_size]]


def require_modalities(samples: Samples, *, needs_audio: bool, needs_text: bool) -> tuple[IntArray, str]:
    """Refuses a set in which too few samples have any of the needed modalities.

    Returns:
        The indices of the samples that have one, and a sentence about the others, or "" if there are none.
    """
    presence = {}
    if needs_audio:
        presence["audio"] = [sample.has_audio for sample in samples]
    if needs_text:
        presence["text"] = [bool(sample.cues) for sample in samples]
    usable = np.flatnonzero(np.any(list(presence.values()), axis=0))
    gaps = _describe_missing_modalities(samples, presence)
    if len(usable) < MIN_USABLE_SAMPLES:
        modalities = " or ".join(presence)
        suitable_data = "; or ".join(_DATA_WITH_MODALITY[modality] for modality in presence)
        raise UsageError(
            f"This recipe needs at least {MIN_USABLE_SAMPLES} samples with {modalities}, and {gaps}. "
            f"Prepare {suitable_data}."
        )
    return usable, gaps


def _describe_missing_modalities(samples: Samples, presence: dict[str, list[bool]]) -> str:
    """Says how many videos lack each modality, given which samples have it. It is empty if none does."""
    num_videos = len(np.unique(samples.video_indices))
    clauses = []
    for modality, is_present in presence.items():
        count = num_videos - len(np.unique(samples.video_indices[is_present]))
        if count:
            verb = "has" if count == 1 else "have"
            clauses.append(f"{count:,} of {pluralize(num_videos, 'training video')} {verb} no {modality}")
    return "; ".join(clauses)
