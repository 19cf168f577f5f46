"""Classifies vectors by the names of the classes alone, with a model that has learned from text."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from vclcli.data.loading.sampling import FloatArray
from vclcli.inference.model import VideoModel
from vclcli.inference.search.knn import Vectors
from vclcli.support.errors import require
from vclcli.support.files import split_lone_name

MAX_CLASSES = 10_000
# A pretrained model has seen captions, and a bare name is an unusual one.
_TEMPLATE = "a video of {}."
_TRAINED_LOGIT_SCALE = 1 / 0.07  # This is CLIP's starting value, for a run, which learns none.
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")


def parse_classes(classes: str | Sequence[str]) -> list[str]:
    """Checks the names of the classes, and returns them without repeats. A lone name is split at commas."""
    names = split_lone_name([classes] if isinstance(classes, str) else classes)
    require(all(name.strip() for name in names), "One of the --classes is empty. Give each a name.")
    distinct: dict[str, str] = {}
    for name in names:
        distinct.setdefault(to_words(name).casefold(), name.strip())
    require(
        len(distinct) >= 2,
        "Give two or more --classes to choose between. To find one thing, use `vcl retrieve --text`.",
    )
    require(len(distinct) <= MAX_CLASSES, f"Give at most {MAX_CLASSES:,} --classes.")
    return list(distinct.values())


def to_words(name: str) -> str:
    """Returns a name such as `WalkingWithDog` or `push_ups` with spaces between its words."""
    if " " not in name.strip():
        name = _CAMEL_CASE_BREAK.sub(" ", name)
    return " ".join(name.replace("_", " ").split())


class ZeroShotClassifier:
    """Compares the vectors of samples with those of the classes' names."""

    def __init__(self, model: VideoModel, classes: Sequence[str]) -> None:
        phrases = [to_words(name) for name in classes]
        model.check_words(phrases)
        tower = model.text_tower
        self._vectors = model.embed_sentences([_TEMPLATE.format(each) if tower else each for each in phrases])
        self._logit_scale = tower.logit_scale if tower else _TRAINED_LOGIT_SCALE

    def compute_probabilities(self, vectors: Vectors) -> FloatArray:
        """Returns the probabilities (N, classes) of unit vectors (N, D) in the space shared with text."""
        logits = self._logit_scale * (vectors @ self._vectors.T).astype(np.float64)
        probabilities: FloatArray = softmax(logits, axis=1)
        return probabilities
