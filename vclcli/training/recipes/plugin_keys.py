"""Finds the recipe keys that losses, samplers and augmentations from other packages add."""

from collections.abc import Mapping
from typing import Any

from vclcli.data.augment.plugins import AUGMENTATIONS
from vclcli.data.loading.samplers import SAMPLERS
from vclcli.methods.parts import INSTALLED_LOSSES
from vclcli.support.settings import Settings

_REGISTRY_OF_KEY: dict[str, Mapping[str, Any]] = {
    "loss": INSTALLED_LOSSES,
    "text_loss": INSTALLED_LOSSES,
    "sampler": SAMPLERS,
    "augment": AUGMENTATIONS,
}


def list_plugin_options(values: Mapping[str, Any]) -> list[type[Settings]]:
    """Returns the class `Options` of each part that a recipe's values name, if it has one."""
    parts = []
    for key, registry in _REGISTRY_OF_KEY.items():
        parts += [registry[name] for name in str(values.get(key)).lower().split() if name in registry]
    return list(dict.fromkeys(part.Options for part in parts if part.Options))
