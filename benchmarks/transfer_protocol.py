"""The protocol of `transfer.py`: which clips train, query and are searched, and how vectors are scored."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from labelled_clips import read_clips
from numpy.typing import NDArray
from ucf10 import LAST_VALIDATION_GROUP, parse_group

import vclcli
from vclcli.data.build.footage import open_footage
from vclcli.data.store.prepared import PreparedData
from vclcli.data.store.samples import Samples
from vclcli.inference.evaluation.bootstrap import GroupBootstrap, Score
from vclcli.inference.search.index import EmbeddingIndex
from vclcli.inference.search.knn import Vectors, l2_normalize
from vclcli.inference.zero_shot import ZeroShotClassifier

LABELS_PER_CLASS = 5
_NUM_DRAWS = 50
_GRID_VALIDATION_VIDEOS = 200

Mask = NDArray[np.bool_]


class Fold(NamedTuple):
    """Masks of the clips that query, and of those that are searched and may lend their labels."""

    queries: Mask
    gallery: Mask


class TransferSet:
    """One of the labelled sets, with its prepared sets in `folder`.

    With `validation`, no test video is read. The queries are then groups 8 to 12 of ucf10, and the last 200
    training videos of grid, and training sees neither. room has only seven training recordings, so training
    sees them all, and each in turn queries the other six.

    Attributes:
        name: The set's name.
        clips: The path, start, end, label, split and group of each labelled clip.
        validation_folds: The folds that lie within the training side.
        folds: The folds that are scored.
    """

    def __init__(self, data: Path, name: str, folder: Path, *, validation: bool) -> None:
        clips = read_clips(data, name)
        clips["group"] = clips["path"]
        if name == "ucf10":
            clips["group"] = clips["label"] + clips["path"].map(parse_group).astype(str)
        self.name = name
        self.clips = clips[clips["split"] == "train"].reset_index(drop=True) if validation else clips
        self._labels = np.array(self.clips["label"], str)
        self._folder = folder / f"{name}-{'validation' if validation else 'test'}"
        self._folder.mkdir(parents=True, exist_ok=True)
        is_train = np.array(self.clips["split"] == "train")
        self.validation_folds = self._build_validation_folds(is_train)
        self.folds = self.validation_folds if validation else [Fold(~is_train, is_train)]

    @property
    def is_searched(self) -> Mask:
        """The clips that some fold searches. Their videos, whole, are what training sees."""
        return np.any([fold.gallery for fold in self.folds], axis=0)

    def prepare_training_videos(self) -> Path:
        """Prepares the training videos under a list that holds no label, and returns the prepared set."""
        paths = self.clips["path"][self.is_searched].unique()
        return self._prepare(pd.DataFrame({"path": paths, "split": "train"}), "training", segment=None)

    def list_samples(self) -> Samples:
        """Returns the sample of each clip, in the order of `clips`."""
        data = PreparedData.open(self._prepared_clips)
        return data.samples()[self._find_samples(data)]

    def embed(self, model: vclcli.VideoModel) -> Vectors:
        """Returns the model's vector of each clip. They are kept in its index, for the next call."""
        data = open_footage(self._prepared_clips, model)
        return EmbeddingIndex(model, data).vectors()[self._find_samples(data)]

    def score_recall(self, vectors: Vectors, folds: list[Fold] | None = None) -> Score:
        """Scores how often a query's nearest clip has its label."""
        is_correct = np.full(len(vectors), np.nan)
        for queries, gallery in folds or self.folds:
            nearest = (vectors[queries] @ vectors[gallery].T).argmax(axis=1)
            is_correct[queries] = self._labels[gallery][nearest] == self._labels[queries]
        return self._summarize(is_correct)

    def score_few_labels(self, vectors: Vectors) -> Score:
        """Scores the nearest class mean of five labelled clips a class, over 50 draws of those."""
        rng = np.random.default_rng(0)
        accuracy = np.full(len(vectors), np.nan)
        for queries, gallery in self.folds:
            classes = np.unique(self._labels[gallery])
            members = [np.flatnonzero(gallery & (self._labels == label)) for label in classes]
            draws = []
            for _ in range(_NUM_DRAWS):
                means = [vectors[rng.permutation(rows)[:LABELS_PER_CLASS]].mean(axis=0) for rows in members]
                nearest = (vectors[queries] @ l2_normalize(np.stack(means)).T).argmax(axis=1)
                draws.append(classes[nearest] == self._labels[queries])
            accuracy[queries] = np.mean(draws, axis=0)
        return self._summarize(accuracy)

    def score_zero_shot(self, model: vclcli.VideoModel, query_vectors: Vectors) -> Score:
        """Scores the names of the classes alone, on vectors of `is_query` in the space shared with text."""
        classes = np.unique(self._labels)
        probabilities = ZeroShotClassifier(model, classes.tolist()).compute_probabilities(query_vectors)
        is_correct = np.full(len(self._labels), np.nan)
        is_correct[self.is_query] = classes[probabilities.argmax(axis=1)] == self._labels[self.is_query]
        return self._summarize(is_correct)

    def score_largest_class(self) -> Score:
        """Scores always answering the class that is most common among the queries."""
        largest = self.clips["label"][self.is_query].mode()[0]
        return self._summarize(np.where(self.is_query, self._labels == largest, np.nan))

    @property
    def is_query(self) -> Mask:
        """The clips that query in some fold."""
        return np.any([fold.queries for fold in self.folds], axis=0)

    @cached_property
    def _prepared_clips(self) -> Path:
        return self._prepare(self.clips[["path", "start", "end", "split"]].dropna(axis=1), "clips", segment=0)

    def _prepare(self, table: pd.DataFrame, name: str, segment: float | None) -> Path:
        table.to_csv(self._folder / f"{name}.csv", index=False)
        return vclcli.prepare(self._folder / f"{name}.csv", self._folder / name, segment=segment).data

    def _find_samples(self, data: PreparedData) -> NDArray[np.int64]:
        samples = enumerate(data.samples())
        index_by_start = {(data.paths[each.video_index], round(each.start, 2)): i for i, each in samples}
        wanted = zip(self.clips["path"], self.clips["start"], strict=True)
        return np.array([index_by_start[path, round(start or 0, 2)] for path, start in wanted])

    def _build_validation_folds(self, is_train: Mask) -> list[Fold]:
        paths = self.clips["path"]
        if self.name == "ucf10":
            held_out = [paths.map(parse_group) <= LAST_VALIDATION_GROUP]
        elif self.name == "grid":
            held_out = [paths.isin(paths[is_train].unique()[-_GRID_VALIDATION_VIDEOS:])]
        else:
            held_out = [paths == path for path in paths[is_train].unique()]
        return [Fold(is_train & np.array(mask), is_train & ~np.array(mask)) for mask in held_out]

    def _summarize(self, accuracy: NDArray[np.float64]) -> Score:
        """Summarises each clip's accuracy, which is NaN unless the clip is a query."""
        is_query = ~np.isnan(accuracy)
        return GroupBootstrap(self.clips["group"][is_query].tolist()).score(accuracy[is_query])
