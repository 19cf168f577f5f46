"""The values of the tracker's keys: vcl's own defaults, and four published baselines.

The baselines run on vcl's tracker, so their Kalman state is a box's centre and size, and only the centre
has a velocity.
"""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import ValidationError

from vclcli.support.errors import UsageError, format_suggestion, require
from vclcli.support.settings import describe_validation_error
from vclcli.tracking.settings import NO_LIMIT, TrackerConfig

DEFAULT_PRESET = "vcl"

# The kinds of object that have their own values. All but the first are 3D boxes.
BOXES_2D = "2D boxes"
CAR = "car"
PEDESTRIAN = "pedestrian"
CYCLIST = "cyclist"

# Any other class of 3D box is tracked as a car.
_KIND_OF_LABEL = {
    "pedestrian": PEDESTRIAN,
    "person": PEDESTRIAN,
    "person_sitting": PEDESTRIAN,
    "cyclist": CYCLIST,
}


class Preset(NamedTuple):
    """A table with a row for each key and a column for each kind. Other keys keep their defaults."""

    kinds: tuple[str, ...]
    rows: dict[str, tuple[object, ...]]

    def get_values(self, kind: str) -> dict[str, object]:
        """Returns one column of the table."""
        column = self.kinds.index(kind)
        return {key: row[column] for key, row in self.rows.items()}


# fmt: off
_VCL = Preset(
    kinds=(                 BOXES_2D, CAR,       PEDESTRIAN, CYCLIST),
    rows={
        "estimate_camera": (True,     False,     False,      False),
        "estimate_scores": (True,     False,     False,      False),

        "estimate_noise":  (True,     True,      True,       True),
        "jitter":          (3,        0.5,       1,          1),
        "wander":          (0.75,     1,         1,          1),
        "agility":         (0.5,      0.3,       1,          1),
        "size_wander":     (2.3,      1,         1,          1),
        "size_agility":    (0.25,     0,         0,          0),
        "score_noise":     (0.55,     0,         0,          0),
        "first_speed":     (0.12,     0.7,       0.3,        0.7),
        "tails":           (7,        4,         4,          4),

        "gate":            (15,       15,        15,         15),
        "least_overlap":   (0.01,     -NO_LIMIT, -NO_LIMIT,  -NO_LIMIT),
        "weak_overlap":    (0.3,      -NO_LIMIT, -NO_LIMIT,  -NO_LIMIT),
        "motion_weight":   (1,        1,         1,          1),
        "overlap_weight":  (4.5,      0,         0,          0),
        "age_cost":        (0.35,     0,         0,          0),
        "tentative_cost":  (4.5,      0,         0,          0),
        "most_cost":       (1.5,      8,         5,          8),
        "weak_cost":       (-1.5,     3,         3,          3),
        "leap":            (5,        0,         0,          0),

        "weak_score":      (0.1,      0,         0,          0),
        "strong_score":    (0.5,      0.98,      0.7,        0.7),
        "birth_score":     (0.5,      0.9,       0.3,        0.3),
        "far_bonus":       (0,        4,         2,          1),
        "neutral_score":   (0.35,     0.995,     0.9,        0.9),
        "most_logit":      (6,        11,        6,          6),
        "confirm":         (6,        2.5,       4,          4),
        "steady_hits":     (0,        8,         0,          0),
        "tentative_age":   (0,        2,         2,          2),
        "max_age":         (150,      15,        8,          8),
        "patience":        (4,        NO_LIMIT,  NO_LIMIT,   NO_LIMIT),

        "coast":           (60,       2,         0,          0),
        "coast_error":     (0.12,     NO_LIMIT,  NO_LIMIT,   NO_LIMIT),
        "follow":          (0,        0.25,      0.25,       0.25),
        "project":         (False,    True,      True,       True),
        "narrow":          (0,        0,         0.3,        0),

        "break_age":       (60,       5,         5,          5),
        "both_ways":       (True,     False,     False,      False),
        "join_gap":        (100,      20,        20,         20),
        "join_cost":       (-2,       5,         5,          5),
        "keep_score":      (0.5,      0.995,     0.92,       0.92),
        "least_length":    (6,        12,        6,          6),
        "smoothing":       (1,        3,         3,          3),
        "extend":          (2,        0,         0,          0),
    },
)

# SORT (Bewley et al. 2016). Paper: <https://arxiv.org/abs/1602.00763>
_SORT = Preset(
    kinds=(                BOXES_2D,),
    rows={
        "least_overlap":  (0.3,),
        "overlap_weight": (1,),
        "most_cost":      (1,),
        "min_hits":       (3,),
        "tentative_age":  (0,),
    },
)

# ByteTrack (Zhang et al. 2022). Paper: <https://arxiv.org/abs/2110.06864>
_BYTETRACK = Preset(
    kinds=(                BOXES_2D,),
    rows={
        "least_overlap":  (0.2,),
        "weak_overlap":   (0.5,),
        "overlap_weight": (1,),
        "most_cost":      (1,),
        "weak_cost":      (1,),
        "weak_score":     (0.1,),
        "strong_score":   (0.5,),
        "birth_score":    (0.6,),
        "min_hits":       (2,),
        "tentative_age":  (0,),
        "max_age":        (30,),
    },
)

# AB3DMOT (Weng et al. 2020). Paper: <https://arxiv.org/abs/1907.03961>
_AB3DMOT = Preset(
    kinds=(                CAR,         PEDESTRIAN, CYCLIST),
    rows={
        "matching":       ("hungarian", "greedy",   "hungarian"),
        "overlap":        ("giou",      "giou",     "centre"),
        "least_overlap":  (-0.2,        -0.4,       -2),
        "overlap_weight": (1,           1,          1),
        "min_hits":       (3,           1,          3),
        "max_age":        (1,           3,          3),
        "coast":          (1,           3,          3),
    },
)

# Greedy matching by Mahalanobis distance (Chiu et al. 2020). Paper: <https://arxiv.org/abs/2001.05673>
_MAHALANOBIS = Preset(
    kinds=(                BOXES_2D, CAR,      PEDESTRIAN, CYCLIST),
    rows={
        "estimate_noise": (True,     True,     True,       True),
        "first_speed":    (0.05,     1,        1,          1),
        "matching":       ("greedy", "greedy", "greedy",   "greedy"),
        "gate":           (11,       11,       11,         11),
        "motion_weight":  (1,        1,        1,          1),
        "min_hits":       (3,        3,        3,          3),
    },
)
# fmt: on

PRESETS = {
    DEFAULT_PRESET: _VCL,
    "sort": _SORT,
    "bytetrack": _BYTETRACK,
    "ab3dmot": _AB3DMOT,
    "mahalanobis": _MAHALANOBIS,
}

# The default 3D thresholds suit a detector that is often almost certain, as PointRCNN is. The overrides
# apply as long as no detection reaches this score.
HIGH_CONFIDENCE_SCORE = 0.998
LOW_CONFIDENCE_OVERRIDES: dict[str, object] = {
    "strong_score": 0.4,
    "birth_score": 0.2,
    "far_bonus": 0.5,
    "neutral_score": 0.4,
    "confirm": 1.5,
    "steady_hits": 0,
    "keep_score": 0.4,
}

# A user who sets one of these means the scores as the detector gave them.
_SCORE_KEYS = (
    "weak_score",
    "strong_score",
    "birth_score",
    "neutral_score",
    "keep_score",
    "most_logit",
    "confirm",
)


def list_preset_values() -> dict[str, dict[str, dict[str, object]]]:
    """Returns the value of every key, defaults included, as `values[preset][kind][key]`."""
    values: dict[str, dict[str, dict[str, object]]] = {}
    for name, preset in PRESETS.items():
        values[name] = {
            kind: TrackerConfig.model_validate(preset.get_values(kind)).model_dump() for kind in preset.kinds
        }
    return values


def is_default_preset(preset: str) -> bool:
    """Returns whether a preset's name, in any letter case, is that of vcl's own tracker."""
    return preset.lower() == DEFAULT_PRESET


def resolve_tracker_config(preset: str, label: str | None, overrides: Mapping[str, object]) -> TrackerConfig:
    """Builds the settings for one class from a preset and the user's overrides.

    Args:
        preset: A name in `PRESETS`, in any letter case.
        label: The class of 3D boxes, or None for 2D boxes.
        overrides: Values that replace the preset's.
    """
    name = preset.lower()
    require(name in PRESETS, f"--preset {preset}: no such name. {format_suggestion(name, PRESETS)}")
    kind = BOXES_2D if label is None else _KIND_OF_LABEL.get(label.lower(), CAR)
    if kind not in PRESETS[name].kinds:
        suitable = ", ".join(other for other in PRESETS if kind in PRESETS[other].kinds)
        raise UsageError(f"--preset {preset} is not for these boxes. Choose from: {suitable}.")
    for key in overrides:
        if key not in TrackerConfig.model_fields:
            suggestion = format_suggestion(key, TrackerConfig.model_fields)
            raise UsageError(f"The tracker has no key '{key}'. {suggestion}")
    values = PRESETS[name].get_values(kind)
    try:
        config = TrackerConfig.model_validate(values | dict(overrides))
    except ValidationError as error:
        _, message = describe_validation_error(error, overrides)
        raise UsageError(message) from None
    waived = _list_waived_exceptions(TrackerConfig.model_validate(values), config)
    if overrides.keys() & _SCORE_KEYS:
        waived.append("estimate_scores")
    turned_off = {key: TrackerConfig.model_fields[key].default for key in waived if key not in overrides}
    return config.model_copy(update=turned_off)


def _list_waived_exceptions(preset: TrackerConfig, chosen: TrackerConfig) -> list[str]:
    """Returns the keys that would make an exception to a limit which the user has tightened."""
    keys = []
    if chosen.least_overlap > preset.least_overlap or chosen.gate < preset.gate:
        keys.append("leap")
    if any(getattr(chosen, key) > getattr(preset, key) for key in ("confirm", "neutral_score", "keep_score")):
        keys.append("steady_hits")
    return keys
