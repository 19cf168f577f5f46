"""Computes the probability of each class all along a recording, with any classifier."""

from typing import NamedTuple

import numpy as np

from vclcli.data.loading.sampling import FloatArray
from vclcli.data.store.samples import Samples
from vclcli.inference.model import VideoModel
from vclcli.inference.search.spans import divide_into_windows
from vclcli.inference.timelines.activity import measure_presence
from vclcli.inference.timelines.markov import smooth
from vclcli.inference.timelines.steps import STEP_SECONDS, Steps, describe_steps, gather_context
from vclcli.methods.timeline import TimelineHead, TimelineNetworks

_MIN_WINDOW_SECONDS = 2.0
_STEPS_AT_ONCE = 4096


class ScoredWindows(NamedTuple):
    """N successive windows of one take.

    Attributes:
        starts: Their starts, in seconds.
        ends: Their ends, in seconds.
        probabilities: Their class probabilities (N, classes). A row of zeros says that nothing is going on.
        is_smooth: Whether each row has taken its neighbours into account already.
    """

    starts: FloatArray
    ends: FloatArray
    probabilities: FloatArray
    is_smooth: bool = False

    def average(self, starts: FloatArray, ends: FloatArray) -> FloatArray:
        """Returns the mean probabilities (M, classes) of M stretches, each of which overlaps the windows."""
        times = np.r_[self.starts[0], self.ends]
        sums = np.pad((self.probabilities * np.diff(times)[:, None]).cumsum(axis=0), ((1, 0), (0, 0)))
        starts, ends = starts.clip(times[0], times[-1]), ends.clip(times[0], times[-1])
        totals = [np.interp(ends, times, own) - np.interp(starts, times, own) for own in sums.T]
        means: FloatArray = np.stack(totals, axis=1) / (ends - starts).clip(1e-9)[:, None]
        return means

    def crop(self, start: float, end: float) -> "ScoredWindows":
        """Returns what lies between two times. It may hold no window."""
        kept = (self.ends > start) & (self.starts < end)
        starts, ends = self.starts[kept].clip(start), self.ends[kept].clip(max=end)
        return ScoredWindows(starts, ends, self.probabilities[kept], self.is_smooth)


def has_timeline_head(model: VideoModel) -> bool:
    """Returns whether a classifier has learned from the course of long recordings."""
    return isinstance(model.networks, TimelineNetworks)


def choose_window_seconds(model: VideoModel) -> float:
    """Returns the length of the windows in which a classifier of clips reads a recording."""
    return max(_MIN_WINDOW_SECONDS, round(model.settings.frames / model.settings.fps))


def score_takes(model: VideoModel, takes: Samples) -> list[ScoredWindows]:
    """Scores each take by the model's timeline head, or else window by window as clips."""
    if isinstance(model.networks, TimelineNetworks):
        head = model.networks.timeline
        return [_score_steps(head, own) for own in describe_steps(model, takes, embeds=head.uses_embeddings)]
    spans, windows = divide_into_windows(takes, choose_window_seconds(model), 0)
    bounds = spans.takes.searchsorted(np.arange(1, len(takes)))
    columns = (spans.starts, spans.ends, model.classify_samples(windows))
    return list(map(ScoredWindows, *(np.split(column, bounds) for column in columns)))


def _score_steps(head: TimelineHead, steps: Steps) -> ScoredWindows:
    values = {key: tensor.cpu().numpy() for key, tensor in head.state_dict().items()}
    features = (steps.features - values["mean"]) @ values["projection"]
    parts = np.array_split(np.arange(len(features)), 1 + len(features) // _STEPS_AT_ONCE)
    scores = np.concatenate([gather_context(features, part) @ values["linear.weight"].T for part in parts])
    probabilities = smooth((scores + values["linear.bias"]).astype(np.float64), values["transitions"])
    probabilities[measure_presence(steps.activity, STEP_SECONDS) < values["min_presence"]] = 0
    return ScoredWindows(steps.starts, steps.ends, probabilities, is_smooth=True)
