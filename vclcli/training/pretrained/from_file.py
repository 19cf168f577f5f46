"""Pretrained weights in a local file, of a torchvision video network or of a timm image model."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vclcli.core.backbones import Normalization, list_backbones
from vclcli.core.backbones.base import BackboneSpec
from vclcli.methods.parts import INSTALLED_BACKBONES
from vclcli.support.errors import UsageError
from vclcli.support.files import absolute_path
from vclcli.training.pretrained.base import VIDEO_MODEL_SETTINGS, WeightProvider
from vclcli.training.pretrained.files import WEIGHT_SUFFIXES, read_state_dict, read_trained_on
from vclcli.training.pretrained.from_timm import get_timm_normalization, suggest_image_model_settings
from vclcli.training.pretrained.state_dict import describe_mismatch
from vclcli.training.recipes.run_settings import DEFAULT_IMAGE_MODEL, RunSettings

# The Hugging Face cache names a model this many levels up: models--timm--NAME/snapshots/REVISION/FILE.
_HUB_CACHE_DEPTH = 4
# The shapes of a video network's weights do not depend on the clip, so any clip serves to compare them.
_ANY_CLIP = BackboneSpec(16, 112)


class FileProvider(WeightProvider):
    """A state dict on disk. A video network is recognised by its keys; an image model must be named."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._path = absolute_path(name)

    @classmethod
    def accepts(cls, name: str) -> bool:
        path = absolute_path(name)
        return path.exists() or path.suffix.lower() in WEIGHT_SUFFIXES

    def default_settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        backbone = str(given.get("backbone", "")).lower()
        if backbone in list_backbones("timm") or ("image_model" in given and not backbone):
            return suggest_image_model_settings(str(given.get("image_model", DEFAULT_IMAGE_MODEL)).lower())
        backbone = backbone or self._recognise_backbone()
        settings = VIDEO_MODEL_SETTINGS | {"backbone": backbone}
        if backbone in INSTALLED_BACKBONES:  # An unknown name is refused when the recipe is resolved.
            settings["size"] = INSTALLED_BACKBONES[backbone].pretrained_size
        return settings

    def load_tensors(self, settings: RunSettings) -> dict[str, Tensor]:
        return self._tensors

    def get_normalization(self, settings: RunSettings) -> Normalization:
        backbone = INSTALLED_BACKBONES[settings.backbone]
        if backbone.uses_image_model:
            return self._find_image_model_normalization(settings.image_model)
        return backbone.normalization

    def trained_on(self) -> list[str]:
        return read_trained_on(self._path)

    @cached_property
    def _tensors(self) -> dict[str, Tensor]:
        return read_state_dict(self._path)

    def _recognise_backbone(self) -> str:
        tensors = self._tensors
        candidates = list_backbones("torchvision")
        for name in candidates:
            with torch.device("meta"):
                backbone = INSTALLED_BACKBONES[name](_ANY_CLIP)
            if not describe_mismatch(backbone, tensors):
                return name
        raise UsageError(
            f"{self.name}: these weights fit none of {', '.join(candidates)}. If they are a timm model's, "
            "add --set image_model=NAME. If transformers saved them, name their folder."
        )

    def _find_image_model_normalization(self, model: str) -> Normalization:
        """Finds the normalisation, which a state dict does not record and which may depend on the tag."""
        import timm

        tagged_names = timm.list_pretrained(f"{model}.*")
        if len({get_timm_normalization(name) for name in tagged_names}) <= 1:
            return get_timm_normalization(model)  # All tags agree, or `model` has a tag already.
        configured = _read_configured_normalization(self._path.with_name("config.json"), model)
        if configured:
            return configured
        path_end = "/".join(self._path.parts[-_HUB_CACHE_DEPTH:]).lower()
        names_in_path = [name for name in tagged_names if name in path_end]
        if names_in_path:
            return get_timm_normalization(max(names_in_path, key=len))
        tags = ", ".join(name.partition(".")[2] for name in tagged_names)
        raise UsageError(
            f"{self.name}: the weights of {model} differ in how they normalise colours, and this file does "
            f"not say which it holds. Give its tag, as in --set image_model={tagged_names[0]}. The tags are: "
            f"{tags}."
        )


def _read_configured_normalization(path: Path, model: str) -> Normalization | None:
    """Reads the `config.json` that timm saves beside a model's weights, if there is one for this model."""
    try:
        config = json.loads(path.read_bytes())
        architecture = config["architecture"]
        mean = tuple(float(value) for value in config["pretrained_cfg"]["mean"])
        std = tuple(float(value) for value in config["pretrained_cfg"]["std"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    if architecture != model or len(mean) != 3 or len(std) != 3:
        return None
    return Normalization(mean, std)
