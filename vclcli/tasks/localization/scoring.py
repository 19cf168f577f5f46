"""Scores a run against boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vclcli.data.content import content_of
from vclcli.data.layouts.find import gather
from vclcli.data.sampling import Integers
from vclcli.data.store import StoreSettings
from vclcli.support.errors import VclError, explained
from vclcli.support.files import StrPath, absolute, several
from vclcli.support.report import first_few, log, progress
from vclcli.support.temporary import scratch_folder
from vclcli.tasks.evaluation import Evaluation
from vclcli.tasks.localization.ciou import RULE, Figures, area_of, centre_area, figures, overlap
from vclcli.tasks.localization.listener import Listener
from vclcli.tasks.localization.truth import SIDE, read_truth
from vclcli.tasks.loose import store_loose

_BOXED_AT = 5.0  # seconds into VGG-SS's clips of 10
_NO_SCORES: dict[str, Any] = {
    **dict.fromkeys(["ciou", "auc", "centre_prior", "whole_picture"]),
    **{"present": 0, "silent": 0},
}


@dataclass(frozen=True)
class Scores:
    ciou: float
    auc: float
    centre_prior: Figures
    whole_picture: Figures
    present: int
    silent: int


@dataclass(frozen=True)
class LocalizationScore:
    """Scores are of the videos that the model has never seen, and None if there are none."""

    ciou: float | None
    auc: float | None
    centre_prior: Figures | None
    whole_picture: Figures | None
    annotated: int
    present: int  # of those, the videos that were scored
    silent: int  # of those, the ones with no source, which count as misses
    rule: str
    checkpoint: Path
    seen_in_training: Scores | None


@explained
def score_localization(
    videos: StrPath | Sequence[StrPath],
    truth: StrPath,
    checkpoint: StrPath | None = None,
    *,
    device: str = "auto",
) -> LocalizationScore:
    """cIoU and AUC on those of the videos that have boxes in `truth`, which is VGG-SS JSON or Flickr XML."""
    boxes, named = read_truth(absolute(truth)), several(videos)
    listener = Listener(checkpoint, device)
    found, missing = gather(map(absolute, named))
    paths = {path.stem: path for path in reversed(found.videos) if path.stem in boxes}
    if missing:
        log.warning("No such file: %s", first_few(missing))
    if not paths:
        raise VclError(
            f"{truth}: none of its videos was named. Their files must be called {first_few([*boxes])}."
        )
    overlaps, silent = [], []
    centre, whole = centre_area(), np.ones((SIDE, SIDE), bool)
    with scratch_folder() as store:
        stored = store_loose(sorted(paths.values()), store, StoreSettings(listener.settings.size))
        known_as = [(content_of(video.path, video.entry), video.entry.stem) for video in stored]
        with progress("Scoring") as show:
            for done, video in enumerate(stored, 1):
                seconds = video.header.source.seconds
                moved = video.header.frames > 1 and seconds > _BOXED_AT
                (heat,) = listener.heats(video.entry, [_BOXED_AT if moved else seconds / 2])
                silent.append(heat is None)
                area = ~whole if heat is None else area_of(heat.at_size(SIDE, SIDE))
                wanted = boxes[video.path.stem].map()
                overlaps.append([overlap(each, wanted) for each in (area, centre, whole)])
                show(done / len(stored), f"{done:,} of {len(stored):,} videos")

    def measure(places: Integers) -> Scores:
        ours, *baselines = map(figures, zip(*(overlaps[place] for place in places), strict=True))
        return Scores(
            ours.ciou,
            ours.auc,
            baselines[0],
            baselines[1],
            len(places),
            sum(silent[place] for place in places),
        )

    unseen, seen = Evaluation(listener.checkpoint, known_as).scores(measure)
    return LocalizationScore(
        **(vars(unseen) if unseen else _NO_SCORES),
        annotated=len(boxes),
        rule=f"at {_BOXED_AT:g} s, or in the middle of a still or a shorter video; {RULE}",
        checkpoint=listener.checkpoint.path,
        seen_in_training=seen,
    )
