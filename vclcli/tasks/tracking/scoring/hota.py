"""HOTA, MOTA, IDF1 and identity switches, by TrackEval."""

import contextlib
import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from vclcli.support.errors import VclError
from vclcli.tasks.tracking.association.spaces import PICTURE
from vclcli.tasks.tracking.files.write import result_text
from vclcli.tasks.tracking.scoring.samota import samota
from vclcli.tasks.tracking.scoring.truth import Truth
from vclcli.tasks.tracking.table import Boxes

_QUIET = {"PRINT_CONFIG": False}
_KITTI_CLASSES = ("Car", "Pedestrian")
_KITTI_LABELS = (*_KITTI_CLASSES, "Van", "Person", "Dontcare")


@dataclass(frozen=True)
class TrackScores:
    """In per cent, but for the count of switches."""

    hota: float
    mota: float
    idf1: float
    switches: int
    samota: float | None = None


@dataclass(frozen=True)
class Scored:
    by_class: dict[str, TrackScores]
    by_sequence: dict[str, dict[str, TrackScores]]


def load_trackeval() -> Any:
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # it prints what it lacks for other benchmarks
            import trackeval
    except ImportError as error:
        raise VclError("--truth needs the extra `track`. In vcl's folder: pip install '.[track]'") from error
    return trackeval


def score(pairs: Mapping[str, tuple[Boxes, Truth]], labels: set[str]) -> Scored:
    """The tracks and the truth of each sequence. In KITTI, each of `labels` is scored apart."""
    trackeval = load_trackeval()
    metrics = [
        trackeval.metrics.HOTA(),
        trackeval.metrics.CLEAR(dict(_QUIET)),
        trackeval.metrics.Identity(dict(_QUIET)),
    ]
    flat = next(iter(pairs.values()))[1].boxes.space is PICTURE
    classes = [""] if flat else [label for label in _KITTI_CLASSES if label in labels or not labels]
    results: dict[str, dict[str, list[Any]]] = {label: {} for label in classes}
    for name, (tracks, truth) in pairs.items():
        with TemporaryDirectory(prefix="vcl-") as folder:
            dataset = _dataset(trackeval, Path(folder), name, tracks, truth)
            raw = dataset.get_raw_seq_data("vcl", "sequence")
        for label in classes:
            data = dataset.get_preprocessed_seq_data(raw, label.lower() or "pedestrian")
            results[label][name] = [metric.eval_sequence(data) for metric in metrics]
    by_class = {}
    for label, each in results.items():
        parts = [
            metric.combine_sequences({name: each[name][n] for name in each})
            for n, metric in enumerate(metrics)
        ]
        by_class[label.lower() or "all"] = replace(
            _figures(parts), samota=None if flat else samota(pairs.values(), label)
        )
    by_sequence = {
        name: {label.lower() or "all": _figures(results[label][name]) for label in classes} for name in pairs
    }
    return Scored(by_class, by_sequence)


def _figures(parts: list[Any]) -> TrackScores:
    hota, clear, identity = parts
    shares = (np.mean(hota["HOTA"]), clear["MOTA"], identity["IDF1"])
    hota, mota, idf1 = (round(100 * float(each), 2) for each in shares)
    return TrackScores(hota, mota, idf1, int(clear["IDSW"]))


def _dataset(trackeval: Any, folder: Path, name: str, tracks: Boxes, truth: Truth) -> Any:
    """TrackEval reads its own layout. Frames without any box change no score, and are left out."""
    frames = np.union1d(tracks.frames, truth.boxes.frames)
    flat, length = tracks.space is PICTURE, max(1, len(frames))
    known = np.ones(len(truth.boxes), bool) if flat else np.isin(truth.boxes.labels, _KITTI_LABELS)
    for path, boxes, extra in (
        ("vcl/data", tracks if flat else tracks[np.isin(tracks.labels, _KITTI_CLASSES)], None),
        ("label_02", truth.boxes[known], truth.extra[known]),
    ):
        (folder / path).mkdir(parents=True)
        text = result_text(replace(boxes, frames=frames.searchsorted(boxes.frames)), extra)
        (folder / path / "sequence.txt").write_text(text, "utf-8")
    config = _QUIET | {"GT_FOLDER": str(folder), "TRACKERS_FOLDER": str(folder), "TRACKERS_TO_EVAL": ["vcl"]}
    if not flat:
        (folder / "evaluate_tracking.seqmap.training").write_text(f"sequence,empty,0,{length}\n")
        return trackeval.datasets.Kitti2DBox(config)
    benchmark = "MOT15" if not truth.has_classes else "MOT20" if name.upper().startswith("MOT20") else "MOT17"
    layout = {"GT_LOC_FORMAT": "{gt_folder}/label_02/{seq}.txt", "SKIP_SPLIT_FOL": True}
    return trackeval.datasets.MotChallenge2DBox(
        config | layout | {"BENCHMARK": benchmark, "SEQ_INFO": {"sequence": length}}
    )
