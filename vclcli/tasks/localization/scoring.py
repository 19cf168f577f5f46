"""Scores a run against boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from vclcli.data.layouts.find import gather
from vclcli.data.store import StoreSettings
from vclcli.support.errors import VclError, explained
from vclcli.support.files import StrPath, absolute, several
from vclcli.support.report import first_few, log, progress
from vclcli.tasks.localization.ciou import RULE, Figures, area_of, centre_area, figures, overlap
from vclcli.tasks.localization.listener import Listener
from vclcli.tasks.localization.truth import SIDE, read_truth
from vclcli.tasks.loose import store_loose
from vclcli.tasks.retrieval.scoring import warn_of_leak

_BOXED_AT = 5.0  # seconds into VGG-SS's clips of 10


@dataclass(frozen=True)
class LocalizationScore:
    ciou: float
    auc: float
    centre_prior: Figures
    whole_picture: Figures
    annotated: int
    present: int  # of those, the videos that were scored
    silent: int  # of those, the ones with no source, which count as misses
    rule: str
    checkpoint: Path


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
    overlaps, silent = [], 0
    centre, whole = centre_area(), np.ones((SIDE, SIDE), bool)
    with TemporaryDirectory(prefix="vcl-") as store:
        stored = store_loose(sorted(paths.values()), Path(store), StoreSettings(listener.settings.size))
        warn_of_leak(listener.checkpoint, [video.samples(n)[0] for n, video in enumerate(stored)], "cIoU")
        with progress("Scoring") as show:
            for done, video in enumerate(stored, 1):
                seconds = video.header.source.seconds
                moved = video.header.frames > 1 and seconds > _BOXED_AT
                (heat,) = listener.heats(video.entry, [_BOXED_AT if moved else seconds / 2])
                silent += heat is None
                area = ~whole if heat is None else area_of(heat.at_size(SIDE, SIDE))
                wanted = boxes[video.path.stem].map()
                overlaps.append([overlap(each, wanted) for each in (area, centre, whole)])
                show(done / len(stored), f"{done:,} of {len(stored):,} videos")
    ours, *baselines = map(figures, zip(*overlaps, strict=True))
    return LocalizationScore(
        ours.ciou,
        ours.auc,
        centre_prior=baselines[0],
        whole_picture=baselines[1],
        annotated=len(boxes),
        present=len(stored),
        silent=silent,
        rule=f"at {_BOXED_AT:g} s, or in the middle of a still or a shorter video; {RULE}",
        checkpoint=listener.checkpoint.path,
    )
