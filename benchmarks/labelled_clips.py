"""The labelled clips of ucf10, grid and room, and the scores of a frozen model's vectors on them."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from ucf10 import LAST_TEST_GROUP, parse_group

import vclcli
from vclcli.data.build.footage import open_footage
from vclcli.inference.search.index import EmbeddingIndex
from vclcli.inference.search.knn import Vectors
from vclcli.inference.zero_shot import ZeroShotClassifier
from vclcli.training.device import tune_for_throughput

SETS = ("ucf10", "grid", "room")
_LISTS = {"grid": "digits.csv", "room": "actions.csv"}


class Scores(NamedTuple):
    """Scores on the test clips, in per cent. A model that knows no text has no zero-shot score."""

    zero_shot: float | None
    recall: float


def read_clips(data: Path, name: str) -> pd.DataFrame:
    """Returns the path, start, end, label and split of each clip. A whole file has no start and no end."""
    if name in _LISTS:
        clips = pd.read_csv(data / name / _LISTS[name])
        clips["path"] = [str(data.absolute() / name / path) for path in clips["path"]]
        return clips[clips["split"].isin(["train", "test"])].reset_index(drop=True)
    paths = sorted((data.absolute() / "ucf10/videos").glob("*/*.mp4"))
    return pd.DataFrame(
        {
            "path": [str(path) for path in paths],
            "start": None,
            "end": None,
            "label": [path.parent.name for path in paths],
            "split": ["test" if parse_group(path.name) <= LAST_TEST_GROUP else "train" for path in paths],
        }
    )


def embed_clips(model: vclcli.VideoModel, clips: pd.DataFrame, folder: Path) -> Vectors:
    """Returns vcl's vector of each clip: of whole files from their folder, of ranges from a prepared set."""
    tune_for_throughput(model.device)
    if clips["end"].isna().all():
        data = open_footage(os.path.commonpath(list(clips["path"])), model)
        row_of_path = {path: row for row, path in enumerate(data.paths)}
        return EmbeddingIndex(model, data).vectors()[[row_of_path[path] for path in clips["path"]]]

    folder.mkdir(parents=True, exist_ok=True)
    clips.to_csv(folder / "clips.csv", index=False)
    prepared = vclcli.prepare(folder / "clips.csv", folder / "data", segment=0)
    data = open_footage(prepared.data, model)
    samples = data.samples()
    by_start = {(data.paths[each.video_index], round(each.start, 2)): each for each in samples}
    wanted = zip(clips["path"], clips["start"], strict=True)
    return model.embed_samples([by_start[path, round(start, 2)] for path, start in wanted])


def score_vectors(model: vclcli.VideoModel, clips: pd.DataFrame, vectors: Vectors) -> Scores:
    """Classifies the test clips by the names of the classes, and lets them query the training clips."""
    labels = np.array(clips["label"], str)
    is_test = np.array(clips["split"] == "test")
    nearest = (vectors[is_test] @ vectors[~is_test].T).argmax(axis=1)
    recall = 100 * float(np.mean(labels[~is_test][nearest] == labels[is_test]))
    if "text" not in model.abilities:
        return Scores(None, recall)
    classes = np.unique(labels)
    probabilities = ZeroShotClassifier(model, classes.tolist()).compute_probabilities(vectors[is_test])
    return Scores(100 * float(np.mean(classes[probabilities.argmax(axis=1)] == labels[is_test])), recall)


def score_largest_class(clips: pd.DataFrame) -> float:
    """Returns the percentage of the test clips that are of their most common class."""
    return 100 * float(clips["label"][clips["split"] == "test"].value_counts(normalize=True).max())
