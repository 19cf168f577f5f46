"""Names the class of videos, and of each stretch of a long one."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from vclcli.data.segments import LONG_SECONDS, MIN_SEGMENT
from vclcli.support.errors import explained, require
from vclcli.support.files import StrPath, absolute, several
from vclcli.support.temporary import scratch_folder
from vclcli.tasks.classification.classifier import Classifier
from vclcli.tasks.classification.timeline import stretches
from vclcli.tasks.inputs import find_run
from vclcli.tasks.loose import store_loose
from vclcli.tasks.retrieval.neighbours import check_ks
from vclcli.tasks.stored import open_checkpoint
from vclcli.training.device import choose_device

_LEAST_WINDOW = 2.0


@dataclass(frozen=True)
class Prediction:
    path: str
    start: float
    end: float
    rank: int
    label: str
    score: float  # per cent


@explained
def predict(
    videos: StrPath | Sequence[StrPath],
    checkpoint: StrPath | None = None,
    *,
    k: int = 1,
    window: float | None = None,
    device: str = "auto",
) -> list[Prediction]:
    """The `k` likeliest classes. Long videos get a timeline; with a `window` all do, and with 0 none."""
    check_ks([k])
    require(
        not window or MIN_SEGMENT <= window < math.inf, f"--window must be 0, or {MIN_SEGMENT} s or more."
    )
    named = several(videos)
    state = open_checkpoint(find_run(checkpoint, "finetune", fix="Run `vcl finetune`, or give --checkpoint."))
    classifier, settings = Classifier(state, choose_device(device)), state.recipe.run
    usual = max(_LEAST_WINDOW, round(settings.frames / settings.fps))
    with scratch_folder() as store:
        stored = store_loose([*map(absolute, named)], store, state.store_settings)
        samples = []
        for number, video in enumerate(stored):
            unasked = usual * (video.header.source.seconds > LONG_SECONDS)
            # Without a timeline, segments still see to it that all of a long video counts.
            samples += video.samples(number, None if window == 0 else window or unasked)
        scores = classifier.probabilities(samples)

    as_typed = {absolute(name): os.fspath(name) for name in named}
    rows = []
    for number, group in groupby(range(len(samples)), lambda place: samples[place].video):
        places, path = list(group), stored[number].path
        for stretch in [slice(None)] if window == 0 else stretches(scores[places]):
            inside = places[stretch]
            mean, span = scores[inside].mean(axis=0), (samples[inside[0]].start, samples[inside[-1]].end)
            rows += [
                Prediction(
                    as_typed.get(path, str(path)),
                    *span,
                    rank,
                    state.classes[best],
                    round(100 * float(mean[best]), 2),
                )
                for rank, best in enumerate(np.argsort(-mean, kind="stable")[:k], 1)
            ]
    return rows
