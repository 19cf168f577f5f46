"""The evaluation split, which keeps the videos that a model was trained on out of its scores.

Every score is computed through `EvaluationSplit`, so that no scorer can overlook such a leak.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Self, TypeVar

import numpy as np

from vclcli.data.loading.sampling import IntArray
from vclcli.data.store.content import collect_digests
from vclcli.data.store.entry_format import extract_source_key
from vclcli.data.store.prepared import PreparedData
from vclcli.inference.model import VideoModel
from vclcli.support.reporting import log, pluralize
from vclcli.training.checkpoint import UNKNOWN_TRAINING_DATA

_Score = TypeVar("_Score")


class EvaluationSplit:
    """Splits the videos to be scored into those that a model has seen in training and those that it has not.

    It warns the user if any were seen, or if the model cannot tell.

    Args:
        model: The model to be scored.
        videos: The content hash and the entry key of each video.
        gallery: The content hashes of the videos that these are compared with. A video that has a copy among
            them would find itself, so it counts as seen.

    Attributes:
        unseen: The indices in `videos` of the videos that give a true score.
        seen: The indices of the other videos.
    """

    def __init__(
        self, model: VideoModel, videos: Sequence[tuple[str, str]], gallery: Iterable[str] = ()
    ) -> None:
        is_seen = _find_seen(model, videos, gallery)
        self.unseen = np.flatnonzero(~is_seen)
        self.seen = np.flatnonzero(is_seen)
        _warn_if_training_videos_are_unknown(model)
        if len(self.seen) > 0:
            _warn_of_seen_videos(model, len(self.seen), len(videos))

    @classmethod
    def from_rows(
        cls,
        model: VideoModel,
        data: PreparedData,
        rows: Sequence[int],
        gallery: Sequence[int] = (),
    ) -> Self:
        """Splits the videos in these rows of a manifest. `gallery` holds manifest rows as well."""
        return cls(model, _identify(data, rows), data.get_content_hashes(gallery))

    def score_unseen_and_seen(
        self, measure: Callable[[IntArray], _Score]
    ) -> tuple[_Score | None, _Score | None]:
        """Returns `measure(unseen)` and `measure(seen)`, with None for a part that has no videos."""
        unseen_score = measure(self.unseen) if len(self.unseen) > 0 else None
        seen_score = measure(self.seen) if len(self.seen) > 0 else None
        return unseen_score, seen_score


def get_eval_rows(data: PreparedData) -> list[int]:
    """Returns the manifest rows of the labelled test videos, or else those of the labelled val videos."""
    return data.get_labelled_rows("test") or data.get_labelled_rows("val")


def list_unseen_rows(model: VideoModel, data: PreparedData, rows: Sequence[int]) -> list[int]:
    """Returns the rows that give a true score, for a second score of videos that have been warned of."""
    return list(compress(rows, ~_find_seen(model, _identify(data, rows), ())))


def _identify(data: PreparedData, rows: Sequence[int]) -> list[tuple[str, str]]:
    return list(zip(data.get_content_hashes(rows), [data.entry_keys[row] for row in rows], strict=True))


def _find_seen(model: VideoModel, videos: Sequence[tuple[str, str]], gallery: Iterable[str]) -> np.ndarray:
    known = collect_digests([*model.trained_on, *gallery])
    # A run of vcl 0.1 may know a video only by the source key in its entry key.
    digests = (collect_digests([content_hash, extract_source_key(key)]) for content_hash, key in videos)
    return np.array([not known.isdisjoint(own) for own in digests], bool)


def _warn_if_training_videos_are_unknown(model: VideoModel) -> None:
    if UNKNOWN_TRAINING_DATA in model.trained_on:
        log.warning(
            "%s comes from an export that does not record its training videos, so any of these may be "
            "among them. Export its run again.",
            model.path.parent,
        )
    elif any("-" not in recorded for recorded in model.trained_on):  # Only a content hash holds a hyphen.
        log.warning(
            "%s goes back to a run of vcl 0.1 whose set has moved or changed. It knows its training "
            "videos by name, size and time alone, so copies of them may be among these.",
            model.path.parent,
        )


def _warn_of_seen_videos(model: VideoModel, num_seen: int, num_videos: int) -> None:
    verb = "is" if num_seen == 1 else "are"
    message = (
        f"{num_seen:,} of the {pluralize(num_videos, 'video')} to be scored {verb} among the training "
        f"videos, and {verb} scored apart."
    )
    if num_seen == num_videos:
        message += " For a true score, test on videos that it has never seen."
    log.warning("%s: %s", model.path.parent, message)
