"""Pretrained weights that timm downloads by name, and the facts that timm records about its models."""

from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any

from torch import Tensor

from vclcli.core.backbones import DEFAULT_IMAGE_BACKBONE, Normalization, list_backbones
from vclcli.core.backbones.image_models import build_timm_model
from vclcli.methods.parts import INSTALLED_BACKBONES
from vclcli.support.errors import UsageError, VclError, first_line, require
from vclcli.training.pretrained.base import IMAGE_MODEL_SETTINGS, WeightProvider
from vclcli.training.recipes.run_settings import RunSettings

# These are crop sizes in pixels. A model that takes any size gets a small one, which is much faster. A model
# with a fixed input size gets that size, unless it is very large.
_FLEXIBLE_MODEL_SIZE = 112
_MAX_NATIVE_SIZE = 384
_LARGE_MODEL_SIZE = 224


class TimmProvider(WeightProvider):
    """The weights of an image model in timm's own list, such as `resnet18.a1_in1k`.

    Other names are refused, so that no other place on the network is ever asked for weights.
    """

    def __init__(self, name: str) -> None:
        import timm

        super().__init__(name)
        self._model = name.lower().removeprefix("timm/")
        tagged_names = timm.list_pretrained()
        known = {*tagged_names, *(_remove_tag(tagged) for tagged in tagged_names)}
        require(
            "/" not in self._model,
            f"{name}: no such file or folder. Give a model on the Hugging Face hub as hf:{name}.",
        )
        if self._model not in known:
            close = ", ".join(get_close_matches(self._model, known)) or "resnet18.a1_in1k"
            raise UsageError(f"{name}: no such file, and timm has no weights of this name. It has {close}.")

    @classmethod
    def accepts(cls, name: str) -> bool:
        return True  # A timm name has no form of its own, so this provider is asked last.

    def default_settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return suggest_image_model_settings(self._model)

    def load_tensors(self, settings: RunSettings) -> dict[str, Tensor]:
        backbone = INSTALLED_BACKBONES[settings.backbone]
        architecture = _remove_tag(self._model)
        if not backbone.uses_image_model or _remove_tag(settings.image_model) != architecture:
            raise UsageError(
                f"{self.name}: these weights need image_model {architecture}, and one of these as the "
                f"backbone: {', '.join(list_backbones('timm'))}."
            )
        # timm adapts the weights to the input size and to the number of input channels.
        size = backbone.image_model_size or settings.size
        stacked_frames = settings.frames if backbone.stacks_frames else 1
        try:
            return build_timm_model(self._model, size, stacked_frames, pretrained=True).state_dict()
        except Exception as error:  # The hub's client raises errors of many unrelated classes.
            raise VclError(
                f"{self.name}: the weights could not be fetched ({first_line(error)}). Check "
                "the network, or download them elsewhere and name the file."
            ) from error

    def get_normalization(self, settings: RunSettings) -> Normalization:
        return get_timm_normalization(self._model)


def suggest_image_model_settings(model: str) -> dict[str, Any]:
    """Returns the recipe values that suit the pretrained weights of a timm model."""
    return IMAGE_MODEL_SETTINGS | {
        "backbone": DEFAULT_IMAGE_BACKBONE,
        "image_model": _remove_tag(model),
        "size": _choose_size(model),
    }


def get_timm_normalization(model: str) -> Normalization:
    """Returns the input normalisation of a timm model. Without a tag, it is that of the default weights."""
    return Normalization(tuple(_get_config_value(model, "mean")), tuple(_get_config_value(model, "std")))


def _choose_size(model: str) -> int:
    if not _get_config_value(model, "fixed_input_size"):
        return _FLEXIBLE_MODEL_SIZE
    native_size: int = _get_config_value(model, "input_size")[-1]
    return native_size if native_size <= _MAX_NATIVE_SIZE else _LARGE_MODEL_SIZE


def _remove_tag(model: str) -> str:
    return model.partition(".")[0]


@cache
def _get_config_value(model: str, key: str) -> Any:
    import timm

    return timm.get_pretrained_cfg_value(model, key) if timm.is_model(model) else None
