"""Finds how runs differ: in the settings that take effect, in their initial weights and in their videos."""

from collections.abc import Sequence
from typing import Any

from vclcli.data.store.content import collect_digests
from vclcli.inference.model import VideoModel
from vclcli.methods.base import ENCODER_KEYS
from vclcli.support.workspace import CHECKPOINT_FILE
from vclcli.training.checkpoint import UNKNOWN_TRAINING_DATA
from vclcli.training.recipes.schema import DURATION_KEYS, MACHINE_KEYS

# A fair comparison of methods holds these keys equal. Pooling and normalisation are a part of the method.
_CONTROLLED_KEYS = (
    *[key for key in ENCODER_KEYS if key not in ("pooling", "norm")],
    "weights",
    "store_size",
    *DURATION_KEYS,
)


def diff_settings(models: Sequence[VideoModel]) -> list[dict[str, Any]]:
    """Returns, for each run, its settings that have another value in some run that also uses them."""
    all_settings = [get_effective_settings(model) for model in models]
    differing = _find_differing_keys(all_settings)
    return [
        {key: value for key, value in settings.items() if key in differing and value is not None}
        for settings in all_settings
    ]


def find_confounders(models: Sequence[VideoModel]) -> list[str]:
    """Returns the names of the differences that make a comparison of these runs unfair."""
    differing = _find_differing_keys([get_effective_settings(model) for model in models])
    confounders = []
    if _have_different_training_videos(models):
        confounders.append("their training videos")
    elif "samples" in differing:
        confounders.append("samples")
    return confounders + [key for key in _CONTROLLED_KEYS if key in differing]


def _find_differing_keys(all_settings: list[dict[str, Any]]) -> set[str]:
    values_by_key: dict[str, set[str]] = {}
    for settings in all_settings:
        for key, value in settings.items():
            values_by_key.setdefault(key, set()).add(repr(value))
    return {key for key, values in values_by_key.items() if len(values) > 1}


def get_effective_settings(model: VideoModel) -> dict[str, Any]:
    """Returns the recipe keys that affected a run, with a few facts about its data and its start."""
    training = model.training
    ignored = {*MACHINE_KEYS, *model.recipe.unused_keys()}
    ignored.add("paper")  # It only chooses the values of other keys.
    ignored.add("hf_config")  # The name of the weights says the same, and more briefly.
    ignored.discard("precision")
    if model.settings.norm == "batch":  # Batch norm then takes its statistics from one chunk at a time.
        ignored.discard("chunk_clips")
    if training.origin:  # The initial weights came from that run instead.
        ignored.add("weights")

    settings = {key: value for key, value in model.recipe.to_dict().items() if key not in ignored}
    settings["store_size"] = model.store_settings.size
    settings["read_size"] = model.settings.short_side
    if model.classes and training.from_scratch:
        settings["start"] = "scratch"
    elif model.classes:
        settings["start"] = training.origin.removesuffix(f"/{CHECKPOINT_FILE}") or None
    elif training.sample_count:
        settings["samples"] = training.sample_count
    return settings


def _have_different_training_videos(models: Sequence[VideoModel]) -> bool:
    """Compares the runs' training videos by content. A run that does not record them is left out."""
    recorded = [
        model.trained_on
        for model in models
        if model.trained_on and UNKNOWN_TRAINING_DATA not in model.trained_on
    ]
    for other in recorded[1:]:
        if not (_includes_videos(recorded[0], other) and _includes_videos(other, recorded[0])):
            return True
    return False


def _includes_videos(content_hashes: list[str], wanted: list[str]) -> bool:
    digests = collect_digests(content_hashes)
    return all(not digests.isdisjoint(collect_digests([content_hash])) for content_hash in wanted)
