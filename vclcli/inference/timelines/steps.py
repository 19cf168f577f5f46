"""Divides takes into steps of half a second, and computes the features from which a timeline is read."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vclcli.data.loading.sampling import FloatArray, IntArray
from vclcli.data.store.samples import Samples
from vclcli.inference.model import VideoModel
from vclcli.inference.search.spans import divide_into_windows
from vclcli.inference.timelines.activity import Look, describe_activity
from vclcli.inference.timelines.masks import Floats
from vclcli.methods.timeline import CONTEXT_EDGES
from vclcli.support.machine import available_cpu_count
from vclcli.support.reporting import progress_bar
from vclcli.support.threads import map_in_threads

STEP_SECONDS = 0.5
CONTEXT_SECONDS = CONTEXT_EDGES[-1] * STEP_SECONDS
_EMBEDDING_SECONDS = 1.0  # The encoder costs far more than the activity, so it serves two steps at a time.


class Steps(NamedTuple):
    """The N steps of a take: their times in seconds, their activity (N, A) and their embeddings (N, D)."""

    starts: FloatArray
    ends: FloatArray
    activity: Floats
    embeddings: Floats

    @property
    def features(self) -> Floats:
        """The activity and the embeddings side by side (N, A + D)."""
        return np.concatenate([self.activity, self.embeddings], axis=1)


def describe_steps(model: VideoModel, takes: Samples, *, embeds: bool) -> list[Steps]:
    """Returns the steps of each take. Their embeddings are zeros, unless it `embeds`."""
    spans, _ = divide_into_windows(takes, STEP_SECONDS, 0)
    bounds = spans.takes.searchsorted(np.arange(1, len(takes)))
    starts, ends = np.split(spans.starts, bounds), np.split(spans.ends, bounds)
    centres = np.split((spans.starts + spans.ends) / 2, bounds)

    activity = describe_takes(takes, centres, "as filmed")
    if embeds:
        windows, clips = divide_into_windows(takes, _EMBEDDING_SECONDS, model.clip_seconds)
        vectors = model.embed_samples(clips, as_windows=True)
        embeddings = []
        for take, own_centres in enumerate(centres):
            first, stop = windows.takes.searchsorted([take, take + 1])
            embeddings.append(vectors[first + windows.ends[first : stop - 1].searchsorted(own_centres)])
    else:
        embeddings = [np.broadcast_to(np.float32(0), (len(own), model.encoder.width)) for own in centres]
    return list(map(Steps, starts, ends, activity, embeddings))


def describe_takes(takes: Samples, times: list[FloatArray], look: Look) -> list[Floats]:
    """Returns the activity (N, A) of each take at its times (N,), which is measured on every core."""

    def describe(take: int) -> Floats:
        return describe_activity(takes[take], times[take], look)

    activity = []
    with progress_bar(f"Measuring activity ({look})") as show:
        for own in map_in_threads(describe, range(len(takes)), available_cpu_count()):
            activity.append(own)
            show(len(activity) / len(takes), f"{len(activity):,} of {len(takes):,} recordings")
    return activity


def gather_context(features: Floats, steps: IntArray) -> Floats:
    """Returns the context (M, bins x F) of some steps (M,), given the features (N, F) of all in a take.

    It holds a step's own features, and their means over ever longer times before and after it. The first and
    the last step stand for the time beyond the take.
    """
    reach = CONTEXT_EDGES[-1]
    first, stop = int(steps.min()) - reach, int(steps.max()) + reach
    sums = features.take(np.arange(first, stop), axis=0, mode="clip").cumsum(axis=0, dtype=np.float64)
    at = steps - first
    bins = [features[steps]]
    for near, far in pairwise(CONTEXT_EDGES):
        bins.append((sums[at + far - 1] - sums[at + near - 1]) / (far - near))
        bins.append((sums[at - near] - sums[at - far]) / (far - near))
    return np.concatenate(bins, axis=1, dtype=np.float32)
