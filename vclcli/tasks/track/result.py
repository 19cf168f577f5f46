"""What `track` returns, and how it is put together from the tracks and the ground truth."""

from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from vclcli.support.reporting import log
from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.io.inputs import SequenceInputs
from vclcli.tracking.metrics.scores import ScoreBreakdown, TrackingScores, evaluate_tracks


@dataclass(frozen=True)
class TrackedSequence:
    """The result for one sequence.

    Attributes:
        name: The sequence's name, from its file or folder.
        frames: The number of frames up to the last detection, from the start of the video or the stretch.
        detections: The number of detections that were read, of the chosen classes.
        tracks: The number of tracks.
        out: The file of its tracks.
        film: The video with its tracks drawn on it, or None if none was rendered.
        scores: Its scores by class, or under `all` for 2D boxes. It is empty without ground truth.
    """

    name: str
    frames: int
    detections: int
    tracks: int
    out: Path
    film: Path | None
    scores: dict[str, TrackingScores]


@dataclass(frozen=True)
class TrackingResult:
    """The result of `track`. The scores are over all sequences, and are None without ground truth.

    Attributes:
        out: The file of the tracks, or the folder of those files if there are several sequences.
        frames: The number of frames of all sequences.
        tracks: The number of tracks of all sequences.
        sequences: The result for each sequence.
        run: The folder of the run whose ReID embeddings were used, or None.
        hota: HOTA in per cent, as the mean over the classes.
        mota: MOTA in per cent, as the mean over the classes.
        idf1: IDF1 in per cent, as the mean over the classes.
        switches: The number of identity switches of all classes.
        samota: sAMOTA in per cent, as the mean over the classes. It is None for 2D boxes.
        classes: The scores of `car` and `pedestrian` in KITTI, or under `all` for 2D boxes.
    """

    out: Path
    frames: int
    tracks: int
    sequences: list[TrackedSequence]
    run: Path | None
    hota: float | None = None
    mota: float | None = None
    idf1: float | None = None
    switches: int | None = None
    samota: float | None = None
    classes: dict[str, TrackingScores] | None = None


@dataclass(frozen=True)
class SequenceOutput:
    """One sequence's inputs and tracks, with the files that they were written to."""

    inputs: SequenceInputs
    tracks: BoxTable
    result_path: Path
    film_path: Path | None


def build_result(outputs: list[SequenceOutput], run: Path | None) -> TrackingResult:
    """Counts the tracks, and scores those sequences that have ground truth."""
    scores = _score(outputs)
    sequences = [
        TrackedSequence(
            name=output.inputs.name,
            frames=len(output.inputs.sequence.frames),
            detections=len(output.inputs.detections),
            tracks=len(set(output.tracks.ids.tolist())),
            out=output.result_path,
            film=output.film_path,
            scores=scores.by_sequence.get(output.inputs.name, {}),
        )
        for output in outputs
    ]
    result = TrackingResult(
        out=sequences[0].out if len(sequences) == 1 else sequences[0].out.parent,
        frames=sum(sequence.frames for sequence in sequences),
        tracks=sum(sequence.tracks for sequence in sequences),
        sequences=sequences,
        run=run,
    )
    class_scores = list(scores.by_class.values())
    if not class_scores:
        return result
    samotas = [each.samota for each in class_scores if each.samota is not None]
    return replace(
        result,
        hota=_mean([each.hota for each in class_scores]),
        mota=_mean([each.mota for each in class_scores]),
        idf1=_mean([each.idf1 for each in class_scores]),
        switches=sum(each.switches for each in class_scores),
        samota=_mean(samotas) if samotas else None,
        classes=scores.by_class,
    )


def _score(outputs: list[SequenceOutput]) -> ScoreBreakdown:
    pairs = {}
    labels: set[str] = set()
    for output in outputs:
        labels.update(output.inputs.detections.labels)
        if output.inputs.ground_truth:
            pairs[output.inputs.name] = (output.tracks, output.inputs.ground_truth)
    if not pairs:
        return ScoreBreakdown(by_class={}, by_sequence={})
    scores = evaluate_tracks(pairs, labels)
    if not scores.by_class:
        log.warning("There are no scores, since KITTI scores only cars and pedestrians.")
    return scores


def _mean(values: list[float]) -> float:
    return round(fmean(values), 2)
