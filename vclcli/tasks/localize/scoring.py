"""Scores a model's sound localization against annotated boxes, beside two baselines that ignore the audio."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vclcli.data.build.layouts.find import scan_paths
from vclcli.data.build.loose import DecodedVideo, decode_to_store
from vclcli.data.loading.sampling import IntArray
from vclcli.data.store.entry_format import StoreSettings
from vclcli.inference.evaluation.ciou import (
    SCORING_RULE,
    CiouScores,
    build_centre_prior_mask,
    compute_ciou,
    summarize_ciou,
    threshold_at_median,
)
from vclcli.inference.evaluation.sound_source_boxes import EVAL_SIZE, GroundTruthBoxes, read_ground_truth
from vclcli.inference.evaluation.split import EvaluationSplit
from vclcli.inference.loading import open_model
from vclcli.inference.model import VideoModel
from vclcli.media.gaps import Span
from vclcli.support.errors import VclError, require, translate_os_errors
from vclcli.support.files import StrPath, absolute_path, as_path_list
from vclcli.support.reporting import format_truncated_list, log, pluralize, progress_bar
from vclcli.support.temporary import temporary_folder
from vclcli.support.times import TimeRange, parse_time_range

_ANNOTATED_SECOND = 5.0  # VGG-SS annotates the middle frame of its 10-second clips.


@dataclass(frozen=True)
class LocalizationSubsetScore:
    """The localization scores on some of the annotated videos.

    Attributes:
        ciou: The videos whose consensus IoU with the annotated boxes is at least 0.5, in per cent.
        auc: The mean of that figure over IoU thresholds from 0 to 1, in per cent.
        centre_prior: The scores of always predicting the half of the frame that is nearest its centre.
        whole_picture: The scores of always predicting the whole frame.
        present: The number of videos that these scores are of.
        silent: The number of those videos that are silent at the scored frame. They count as misses.
    """

    ciou: float
    auc: float
    centre_prior: CiouScores
    whole_picture: CiouScores
    present: int
    silent: int


@dataclass(frozen=True)
class LocalizationScore:
    """The localization scores on the annotated videos that the model has never seen.

    The scores are None if there is no such video.

    Attributes:
        ciou: The videos whose consensus IoU with the annotated boxes is at least 0.5, in per cent.
        auc: The mean of that figure over IoU thresholds from 0 to 1, in per cent.
        centre_prior: The scores of always predicting the half of the frame that is nearest its centre.
        whole_picture: The scores of always predicting the whole frame.
        annotated: The number of videos that have boxes in the ground truth.
        present: The number of those videos that were given and are unseen, and that the scores are of.
        silent: The number of scored videos that are silent at the scored frame. They count as misses.
        rule: A description of which frame was scored, and how.
        checkpoint: The file of the model that was scored.
        seen_in_training: The scores on annotated videos that were also among the training videos, which are
            no true scores. It is None if there are none.
    """

    ciou: float | None
    auc: float | None
    centre_prior: CiouScores | None
    whole_picture: CiouScores | None
    annotated: int
    present: int
    silent: int
    rule: str
    checkpoint: Path
    seen_in_training: LocalizationSubsetScore | None


class _VideoIous(NamedTuple):
    """One video's consensus IoU for the model and for each baseline."""

    model: float
    centre_prior: float
    whole_picture: float
    is_silent: bool


@translate_os_errors
def score_localization(
    videos: StrPath | Sequence[StrPath],
    truth: StrPath,
    checkpoint: StrPath | None = None,
    *,
    at: TimeRange | None = None,
    device: str = "auto",
) -> LocalizationScore:
    """Scores sound localization against annotated boxes, by cIoU and AUC.

    One frame of each video is scored: the one at 5 seconds, or the middle of a still or a shorter video.

    Args:
        videos: Video files, or folders to search for them. Those whose names are in `truth` are scored.
        truth: VGG-SS's JSON file, or a folder of XML files from Flickr-SoundNet or in Pascal VOC's format.
        checkpoint: A run that has learned to localize. By default it is the workspace's newest such run.
        at: The only stretch of each video that the model gets, as in `localize`. A video whose annotated
            frame lies outside it is not scored.
        device: The device to run on, such as `cpu` or `cuda`. With `auto`, a GPU is used if there is one.

    Returns:
        The model's scores, beside those of two baselines that ignore the audio.
    """
    within = None if at is None else parse_time_range(at)
    boxes = read_ground_truth(absolute_path(truth))
    paths = [absolute_path(path) for path in as_path_list(videos)]
    model = open_model(checkpoint, ability="localization", device=device)
    annotated_paths = _find_annotated_videos(paths, boxes)
    if not annotated_paths:
        raise VclError(
            f"{truth}: none of its videos was named. Their files must be called "
            f"{format_truncated_list(list(boxes))}."
        )

    with temporary_folder() as store:
        decoded = decode_to_store(annotated_paths, store, StoreSettings(model.settings.size), within=within)
        if within:
            decoded = _select_with_scored_frame(decoded, within)
        identities = [(video.compute_content_hash(), video.key) for video in decoded]
        ious = _compute_ious(model, decoded, boxes)

    def summarize_subset(indices: IntArray) -> LocalizationSubsetScore:
        return _summarize([ious[index] for index in indices])

    on_unseen, on_seen = EvaluationSplit(model, identities).score_unseen_and_seen(summarize_subset)
    return LocalizationScore(
        ciou=on_unseen.ciou if on_unseen else None,
        auc=on_unseen.auc if on_unseen else None,
        centre_prior=on_unseen.centre_prior if on_unseen else None,
        whole_picture=on_unseen.whole_picture if on_unseen else None,
        annotated=len(boxes),
        present=on_unseen.present if on_unseen else 0,
        silent=on_unseen.silent if on_unseen else 0,
        rule=f"at {_ANNOTATED_SECOND:g} s, or in the middle of a still or a shorter video; {SCORING_RULE}",
        checkpoint=model.path,
        seen_in_training=on_seen,
    )


def _find_annotated_videos(paths: list[Path], boxes: dict[str, GroundTruthBoxes]) -> list[Path]:
    """Returns the videos that have boxes, sorted. Of several files with one stem, the first is taken."""
    found, missing = scan_paths(paths)
    if missing:
        log.warning("No such file: %s", format_truncated_list(missing))
    path_of_stem: dict[str, Path] = {}
    for path in found.videos:
        if path.stem in boxes:
            path_of_stem.setdefault(path.stem, path)
    return sorted(path_of_stem.values())


def _compute_ious(
    model: VideoModel, videos: list[DecodedVideo], boxes: dict[str, GroundTruthBoxes]
) -> list[_VideoIous]:
    centre_mask = build_centre_prior_mask()
    whole_mask = np.ones((EVAL_SIZE, EVAL_SIZE), bool)
    ious = []
    with progress_bar("Scoring") as show:
        for done, video in enumerate(videos, 1):
            consensus = boxes[video.path.stem].consensus_map()
            (heatmap,) = model.sound_heatmaps(video, [choose_scored_time(video)])
            model_iou = 0.0
            if heatmap is not None:
                model_iou = compute_ciou(
                    threshold_at_median(heatmap.upsample(EVAL_SIZE, EVAL_SIZE)), consensus
                )
            ious.append(
                _VideoIous(
                    model=model_iou,
                    centre_prior=compute_ciou(centre_mask, consensus),
                    whole_picture=compute_ciou(whole_mask, consensus),
                    is_silent=heatmap is None,
                )
            )
            show(done / len(videos), f"{done:,} of {len(videos):,} videos")
    return ious


def choose_scored_time(video: DecodedVideo) -> float:
    """Returns the time in seconds of the frame that a video's boxes belong to."""
    header = video.header
    if header.source.frames == 1:  # A still shows the annotated picture at any time.
        return header.gaps.to_source_time(header.picture_seconds / 2)
    return header.source.seconds / 2 if header.source.seconds <= _ANNOTATED_SECOND else _ANNOTATED_SECOND


def _select_with_scored_frame(videos: list[DecodedVideo], within: Span) -> list[DecodedVideo]:
    """Returns the videos whose annotated frame lies in a stretch. Their boxes say nothing about any other."""
    start, end = within
    selected = [video for video in videos if start <= choose_scored_time(video) < end]
    require(
        bool(selected),
        f"--at: the annotated frame is not in that stretch. It is at {_ANNOTATED_SECOND:g} s, or in the "
        "middle of a shorter video.",
    )
    if len(selected) < len(videos):
        count = pluralize(len(videos) - len(selected), "video")
        log.warning("Not scored, since the annotated frame is not in that stretch: %s.", count)
    return selected


def _summarize(ious: list[_VideoIous]) -> LocalizationSubsetScore:
    model_scores = summarize_ciou([video.model for video in ious])
    return LocalizationSubsetScore(
        ciou=model_scores.ciou,
        auc=model_scores.auc,
        centre_prior=summarize_ciou([video.centre_prior for video in ious]),
        whole_picture=summarize_ciou([video.whole_picture for video in ious]),
        present=len(ious),
        silent=sum(video.is_silent for video in ious),
    )
