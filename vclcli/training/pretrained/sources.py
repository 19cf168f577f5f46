"""Finds the provider of the weights that a recipe names."""

from collections.abc import Collection

from vclcli.support.reporting import log
from vclcli.training.pretrained.base import WeightProvider
from vclcli.training.pretrained.from_file import FileProvider
from vclcli.training.pretrained.from_hf import HfProvider
from vclcli.training.pretrained.from_timm import TimmProvider
from vclcli.training.recipes.run_settings import RunSettings

# The first provider that accepts a name is used. TimmProvider accepts every name, so it must stay last.
PROVIDERS: tuple[type[WeightProvider], ...] = (HfProvider, FileProvider, TimmProvider)


def open_weights(name: str) -> WeightProvider:
    """Returns the provider for a value of the recipe key `weights`."""
    return next(provider(name) for provider in PROVIDERS if provider.accepts(name))


def log_chosen_settings(name: str, settings: RunSettings, keys: Collection[str]) -> None:
    """Tells the user the values of the `keys` that were chosen to suit the named weights."""
    values = settings.model_dump()
    chosen = [f"{key}={values[key]}" for key in keys if values[key] and key != "hf_config"]
    if chosen:
        log.info("For %s: %s.", name, ", ".join(chosen))
