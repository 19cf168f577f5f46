"""Fits a timeline's head to labelled steps, with the settings that cross-validation finds best."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from scipy.interpolate import interp1d
from sklearn.metrics import f1_score
from sklearn.utils.extmath import randomized_svd

from vclcli.data.loading.sampling import FloatArray, IntArray
from vclcli.inference.evaluation.logistic import build_zeroed_layer, fit_logistic_regression, measure_features
from vclcli.inference.timelines.activity import Look, measure_presence
from vclcli.inference.timelines.markov import count_transitions, smooth
from vclcli.inference.timelines.masks import Floats
from vclcli.inference.timelines.steps import STEP_SECONDS, Steps, gather_context
from vclcli.methods.timeline import NUM_ACTIVITY_FEATURES, NUM_COMPONENTS, NUM_CONTEXT_BINS, TimelineHead
from vclcli.support.reporting import progress_bar

# The labelled steps are learned in each of these looks, played at its speed.
SPEED_OF_LOOK: dict[Look, float] = {"as filmed": 1.0, "dark": 1.3, "faint": 0.75}
_MAX_ROWS = 30_000
_MAX_STATISTICS_STEPS = 20_000
_NUM_FOLDS = 5
_MIN_GAIN = 0.02  # A later setting must beat the first by this much in F1, since a few labels are noisy.
_NUM_FEATURES = NUM_ACTIVITY_FEATURES + NUM_COMPONENTS
_COLUMNS = {
    "activity": np.arange(NUM_ACTIVITY_FEATURES),
    "activity and embeddings": np.arange(_NUM_FEATURES),
    "embeddings": np.arange(NUM_ACTIVITY_FEATURES, _NUM_FEATURES),
}
_PENALTIES = (500.0, 50.0)  # Each is the factor on the squared weights, where the rows' losses are summed.
_PRESENCE_SHARE = 0.5  # A step with less than this of the least labelled activity is of no class.


class Smoothing(NamedTuple):
    """How the scores of the steps enter the hidden Markov model.

    Attributes:
        scale: How much of an observation a step counts as, since neighbours share most of their context.
        prior: The weight of the classes' log-frequencies, which makes a rare class need more evidence.
    """

    scale: float
    prior: float

    def apply(self, weight: Floats, bias: Floats, labels: Sequence[IntArray]) -> tuple[Floats, Floats]:
        """Returns the weights and biases to score with, given the known classes of the takes' steps."""
        sizes = np.bincount(np.concatenate(labels) + 1, minlength=len(bias) + 1)[1:]
        return self.scale * weight, self.scale * (bias + self.prior * np.log(sizes.clip(1)))


_SMOOTHINGS = (Smoothing(0.3, 0), Smoothing(0.6, 0.25), Smoothing(0.7, 0))


class LabelledTake(NamedTuple):
    """A take to learn from.

    Attributes:
        steps: Its N steps.
        looks: Their activity (N, A) in each look of `SPEED_OF_LOOK`.
        labels: The class of each (N,), or -1 where that is not known.
        file: The number of its file.
    """

    steps: Steps
    looks: Mapping[Look, Floats]
    labels: IntArray
    file: int


class Choice(NamedTuple):
    """The settings of a head, and their mean F1 over the classes on held-out steps, if any could be held."""

    features: str
    penalty: float
    smoothing: Smoothing
    f1: float | None


class _Rows(NamedTuple):
    """The contexts (M, bins, F) of labelled steps, their classes (M,), and their folds (M,)."""

    contexts: Floats
    labels: IntArray
    folds: IntArray


def fit_head(head: TimelineHead, takes: Sequence[LabelledTake]) -> Choice:
    """Fits a head on the CPU, and returns the settings that were chosen for it."""
    num_classes = len(head.transitions)
    mean, projection = _fit_projection(takes)
    features = [(take.steps.features - mean) @ projection for take in takes]
    folds = _assign_folds(takes)
    rows = _collect_rows(takes, folds, mean, projection, num_classes)
    choice = _cross_validate(rows, features, takes, folds, num_classes)

    columns = _COLUMNS[choice.features]
    labels = [take.labels for take in takes]
    weight, bias = choice.smoothing.apply(
        *_fit_likelihoods(rows, columns, choice.penalty, num_classes), labels
    )
    projection[:, np.setdiff1d(np.arange(_NUM_FEATURES), columns)] = 0
    presence = [measure_presence(take.steps.activity, STEP_SECONDS)[take.labels >= 0] for take in takes]
    values = {
        "mean": mean,
        "projection": projection,
        "linear.weight": weight,
        "linear.bias": bias,
        "transitions": count_transitions(labels, num_classes),
        "min_presence": _PRESENCE_SHARE * np.concatenate(presence).min(),
    }
    head.load_state_dict({key: torch.as_tensor(value) for key, value in values.items()})
    return choice


def _fit_projection(takes: Sequence[LabelledTake]) -> tuple[Floats, Floats]:
    """Returns the mean and the projection that standardise the activity and half whiten the embeddings."""
    stride = 1 + sum(len(take.labels) for take in takes) // _MAX_STATISTICS_STEPS
    features = np.concatenate([take.steps.features[::stride] for take in takes])
    mean = features.mean(axis=0)
    activity, embeddings = np.split(features - mean, [NUM_ACTIVITY_FEATURES], axis=1)
    projection = np.zeros((len(mean), _NUM_FEATURES), np.float32)
    deviations = measure_features(torch.from_numpy(activity))[1].sqrt().numpy()
    projection[:NUM_ACTIVITY_FEATURES, :NUM_ACTIVITY_FEATURES] = np.diag(1 / deviations.clip(1e-6))

    _, singular_values, directions = randomized_svd(embeddings, NUM_COMPONENTS, random_state=0)
    components = directions.T / np.sqrt(singular_values + 1e-3 * singular_values[0] + 1e-9)
    # Both kinds of features get the same total variance, and so the same share of the penalty.
    components /= np.sqrt((embeddings @ components).var(axis=0).sum() / NUM_ACTIVITY_FEATURES + 1e-12)
    projection[NUM_ACTIVITY_FEATURES:, NUM_ACTIVITY_FEATURES:][:, : components.shape[1]] = components
    return mean, projection


def _assign_folds(takes: Sequence[LabelledTake]) -> list[IntArray]:
    """Returns the fold of each step. Recordings stay whole, unless there are too few of them."""
    files = sorted({take.file for take in takes})
    if len(files) >= 3:
        fold_of_file = {file: number % _NUM_FOLDS for number, file in enumerate(files)}
        return [np.full(len(take.labels), fold_of_file[take.file]) for take in takes]
    num_before = (np.concatenate([take.labels for take in takes]) >= 0).cumsum()
    folds = num_before * _NUM_FOLDS // (num_before[-1] + 1)
    return np.split(folds, np.cumsum([len(take.labels) for take in takes])[:-1])


def _collect_rows(
    takes: Sequence[LabelledTake],
    folds: Sequence[IntArray],
    mean: Floats,
    projection: Floats,
    num_classes: int,
) -> _Rows:
    """Gathers the labelled steps in every look. Only the classes that are too large are thinned out."""
    labels = np.concatenate([take.labels for take in takes])
    sizes = np.bincount(labels[labels >= 0], minlength=num_classes)
    shares = (_MAX_ROWS / len(SPEED_OF_LOOK) / num_classes / sizes.clip(1)).clip(max=1)
    rng = np.random.default_rng(0)
    parts = []
    for (look, speed), (take, own_folds) in product(SPEED_OF_LOOK.items(), zip(takes, folds, strict=True)):
        count = len(take.labels)
        places = ((np.arange(max(1, round(count / speed))) + 0.5) * speed - 0.5).clip(0, count - 1)
        nearest = places.round().astype(np.int64)
        own_labels = take.labels[nearest]
        chosen = np.flatnonzero((own_labels >= 0) & (rng.random(len(places)) < shares[own_labels]))
        if len(chosen) > 0:
            features = (take.steps._replace(activity=take.looks[look]).features - mean) @ projection
            retimed = interp1d(np.arange(count + 1), features[np.r_[:count, -1]], axis=0)(places)
            contexts = gather_context(retimed, chosen).reshape(len(chosen), NUM_CONTEXT_BINS, -1)
            parts.append((contexts, own_labels[chosen], own_folds[nearest[chosen]]))
    return _Rows(*map(np.concatenate, zip(*parts, strict=True)))


def _fit_likelihoods(
    rows: _Rows, columns: IntArray, penalty: float, num_classes: int
) -> tuple[Floats, Floats]:
    """Returns the weights (classes, bins x F) and the biases of log-likelihoods."""
    contexts = torch.from_numpy(rows.contexts[:, :, columns]).flatten(1)
    sizes = torch.from_numpy(np.bincount(rows.labels, minlength=num_classes)).float()
    class_weights = sizes.clamp(min=1) ** -0.5
    linear = build_zeroed_layer(contexts, num_classes)
    labels = torch.from_numpy(rows.labels)
    fit_logistic_regression(linear, contexts, labels, class_weights, penalty / len(contexts))

    weight = np.zeros((num_classes, NUM_CONTEXT_BINS, _NUM_FEATURES), np.float32)
    weight[:, :, columns] = linear.weight.detach().view(num_classes, NUM_CONTEXT_BINS, -1).numpy()
    # The transitions say how common each class is, so the share that it had in the fit is taken out.
    bias = linear.bias.detach() - (sizes.clamp(min=1) * class_weights).log()
    return weight.reshape(num_classes, -1), bias.numpy()


def _cross_validate(
    rows: _Rows,
    features: Sequence[Floats],
    takes: Sequence[LabelledTake],
    folds: Sequence[IntArray],
    num_classes: int,
) -> Choice:
    """Tries each setting on the steps of each fold, with what the other folds teach."""
    settings = list(product(_COLUMNS, _PENALTIES))
    truth: list[IntArray] = []
    predicted: dict[tuple[str, float, Smoothing], list[IntArray]] = {}
    with progress_bar("Choosing settings") as show:
        for fold in range(_NUM_FOLDS):
            training = _Rows(*(column[rows.folds != fold] for column in rows))
            held_out = [(own == fold) & (take.labels >= 0) for take, own in zip(takes, folds, strict=True)]
            if len(np.unique(training.labels)) < 2 or not any(mask.any() for mask in held_out):
                continue
            known = [np.where(mask, -1, take.labels) for take, mask in zip(takes, held_out, strict=True)]
            transitions = count_transitions(known, num_classes)
            tests = [
                _cut_test(*each) for each in zip(features, takes, held_out, strict=True) if each[2].any()
            ]
            truth += [labels[labels >= 0] for _, labels in tests]
            for number, (name, penalty) in enumerate(settings, 1):
                fitted = _fit_likelihoods(training, _COLUMNS[name], penalty, num_classes)
                for smoothing in _SMOOTHINGS:
                    classes = _classify_tests(tests, *smoothing.apply(*fitted, known), transitions)
                    predicted.setdefault((name, penalty, smoothing), []).append(classes)
                show((fold + number / len(settings)) / _NUM_FOLDS, f"fold {fold + 1} of {_NUM_FOLDS}")
    if not truth:
        return Choice("activity and embeddings", _PENALTIES[0], _SMOOTHINGS[0], None)
    choices = [
        Choice(*setting, float(f1_score(np.concatenate(truth), np.concatenate(own), average="macro")))
        for setting, own in predicted.items()
    ]
    best = max(choices, key=lambda choice: choice.f1 or 0)
    return best if (best.f1 or 0) > (choices[0].f1 or 0) + _MIN_GAIN else choices[0]


def _classify_tests(
    tests: Sequence[tuple[Floats, IntArray]], weight: Floats, bias: Floats, transitions: FloatArray
) -> IntArray:
    """Returns the likeliest class of every held-out step, given what `_cut_test` gave for each take."""
    classes = []
    for contexts, labels in tests:
        scores = (contexts @ weight.T + bias).astype(np.float64)
        classes.append(smooth(scores, transitions).argmax(axis=1)[labels >= 0])
    return np.concatenate(classes)


def _cut_test(features: Floats, take: LabelledTake, is_held_out: np.ndarray) -> tuple[Floats, IntArray]:
    """Returns the contexts and the held-out labels of the part of a take that holds those labels."""
    first, last = np.flatnonzero(is_held_out)[[0, -1]]
    steps = np.arange(first, last + 1)
    return gather_context(features, steps), np.where(is_held_out, take.labels, -1)[steps]
