"""Chooses the pairs, the network and the clips that suit the footage, and says why."""

from collections.abc import Mapping
from dataclasses import dataclass

from vclcli.data.survey import Survey
from vclcli.support.reporting import log
from vclcli.training.recipes.files import DEFAULT_RECIPE, find_recipe
from vclcli.training.recipes.schema import DURATION_KEYS

# The limits lie between the values of the kinds of footage in docs/benchmarks.md.
_MIN_SOUND_CORRELATION = 0.3
_MIN_STILL_SHARE = 0.75
_MIN_SEGMENT_SHARE = 0.5
_MIN_REPEATED_SHARE = 0.6
_MIN_DARK_SHARE = 0.2
_MIN_MOSTLY_DARK_SHARE = 0.5
_MAX_SMALL_AREA = 0.06
_MAX_FAST_SECONDS = 0.1
_MIN_SLOW_SECONDS = 0.7
_LARGE_SIZE = 64
_SHOWN_KEYS = (
    "pairs",
    "backbone",
    "motion_network",
    "view",
    "frames",
    "fps",
    "size",
    "motion_size",
    "crop_area",
    "time_order",
    "image_weight",
)

_RECIPE_OF_PAIRS = {"videos": DEFAULT_RECIPE, "motion": "motion", "moments": "moments", "sound": "sync"}
_LESSON_OF_PAIRS = {
    "videos": "two clips of one video count as the same, by their scene and their motion",
    "motion": "two clips of one video count as the same, by their motion alone",
    "moments": "only near moments count as the same, and vectors keep the order of time",
    "sound": "each frame is matched with its own sound, and vectors keep the order of time",
}
# `adapt` takes the keys of the small network from that network's own recipe, except for these.
_NOT_FOR_ADAPT = (
    "method",
    "backbone",
    "size",
    "read_size",
    "sampler",
    "second_look",
    "test_crop",
    *DURATION_KEYS,
)
_ADAPT_SETTINGS: dict[str, dict[str, object]] = {
    "videos": {},
    "motion": {"motion_weight": 1, "image_weight": 0, "head_weight": 0.7},
    "moments": {"motion_weight": 1, "image_weight": 0, "head_weight": 1, "studied_clips": 6, "test_clips": 6},
    "sound": {"motion_weight": 1, "image_weight": 0, "head_weight": 0.2},
}


@dataclass(frozen=True)
class Choice:
    """The recipe values that suit the footage.

    Attributes:
        pairs: The kind of pairs, as the key `pairs` of `adapt` names them.
        values: The recipe's keys and values.
        findings: What was seen in the footage, each in a few words.
    """

    pairs: str
    values: dict[str, object]
    findings: list[str]

    @property
    def recipe_name(self) -> str:
        """The built-in recipe that trains a small network on these pairs."""
        return _RECIPE_OF_PAIRS[self.pairs]


def choose_small_network(
    survey: Survey, pairs: str | None = None, larger_network: Mapping[str, object] | None = None
) -> Choice:
    """Returns a whole recipe for a network that starts from random weights.

    Args:
        survey: What the footage is like.
        pairs: The kind of pairs, or None to choose it too.
        larger_network: The keys of a network that the machine can afford. They apply only to the pairs
            `videos`, since that network sees the scene.
    """
    found_pairs, findings = _choose_pairs(survey)
    pairs = pairs or found_pairs
    values: dict[str, object] = dict(find_recipe(_RECIPE_OF_PAIRS[pairs]).values())
    if pairs == "videos":
        values |= larger_network or {}
    if survey.dark_share >= _MIN_DARK_SHARE:
        findings.append(f"{survey.dark_share:.0%} of it is dark")
        values["view"] = "brightened"
    if survey.change_seconds is None:
        return Choice(pairs, values, findings)

    if survey.moving_area <= _MAX_SMALL_AREA and int(str(values["size"])) < _LARGE_SIZE:
        findings.append("what moves is small")
        values |= {"size": _LARGE_SIZE, "read_size": _LARGE_SIZE * 5 // 4}
    fps = float(str(values["fps"]))
    if pairs != "sound" and survey.change_seconds <= _MAX_FAST_SECONDS:
        findings.append("things move fast")
        fps *= 2
    elif pairs != "sound" and survey.change_seconds >= _MIN_SLOW_SECONDS:
        findings.append("things move slowly")
        fps /= 2
    # A clip should fit into a sample, and should not repeat frames.
    fps = min(max(fps, int(str(values["frames"])) / survey.seconds), survey.fps)
    return Choice(pairs, values | {"fps": max(round(fps, 2), 0.01)}, findings)


def choose_adaptation(survey: Survey, pairs: str | None = None) -> Choice:
    """Returns the values that replace those of the recipe `adapt`, as `choose_small_network` does."""
    small = choose_small_network(survey, pairs)
    values = {key: value for key, value in small.values.items() if key not in _NOT_FOR_ADAPT}
    network = "motion" if small.pairs == "videos" else small.values["backbone"]
    values |= {"pairs": small.pairs, "motion_network": network, "motion_size": small.values["size"]}
    return Choice(small.pairs, values | _ADAPT_SETTINGS[small.pairs], small.findings)


def log_choice(choice: Choice, used: dict[str, object], hint: str) -> None:
    """Tells the user what was seen, what follows from it, and how to choose otherwise.

    Args:
        choice: The choice.
        used: The values of the resolved recipe, in which the user's own have replaced those of the choice.
        hint: The sentence that says how to choose other pairs.
    """
    keys = [key for key in _SHOWN_KEYS if key in choice.values]
    log.info("In this footage, %s.", "; ".join(choice.findings))
    log.info(
        "So %s: %s. --set changes any of these. %s",
        _LESSON_OF_PAIRS[choice.pairs],
        " ".join(f"{key}={used[key]}" for key in keys),
        hint,
    )


def _choose_pairs(survey: Survey) -> tuple[str, list[str]]:
    """Returns the kind of pairs, and the findings that decided it."""
    if survey.change_seconds is None:
        return "videos", ["nothing moves"]
    if (survey.sound_correlation or 0) >= _MIN_SOUND_CORRELATION:
        return "sound", ["the sound follows the picture"]
    sound = [] if survey.sound_correlation is None else ["the sound does not follow the picture"]
    is_still = survey.still_share >= _MIN_STILL_SHARE
    if is_still and survey.segment_share >= _MIN_SEGMENT_SHARE:
        return "moments", ["the camera stands still", "the recordings are long", *sound]
    if is_still and survey.repeated_share >= _MIN_REPEATED_SHARE:
        return "motion", ["the camera stands still", "the same scenes come again", *sound]
    if survey.dark_share >= _MIN_MOSTLY_DARK_SHARE:  # Noise then also hides whether the camera is still.
        return "motion", ["little of the scene can be seen", *sound]
    return "videos", ["the scenes vary" if is_still else "cameras move", *sound]
