"""The interface of a source of pretrained weights, and the settings that suit such weights."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from torch import Tensor

from vclcli.core.backbones import Normalization
from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.views import RgbView
from vclcli.methods.parts import INSTALLED_BACKBONES
from vclcli.support.errors import UsageError
from vclcli.support.reporting import log
from vclcli.training.networks import WeightInitializer
from vclcli.training.pretrained.state_dict import describe_mismatch, load_backbone_weights
from vclcli.training.pretrained.text_source import TextSource
from vclcli.training.recipes.run_settings import RunSettings

# Pretrained weights expect plain RGB input, and a low learning rate keeps what they have learned.
COMMON_SETTINGS = {"view": "rgb", "learning_rate": 0.0002, "read_size": None, "second_look": False}
IMAGE_MODEL_SETTINGS = COMMON_SETTINGS | {"frames": 4, "fps": 4, "test_clips": 4, "batch_size": 16}
VIDEO_MODEL_SETTINGS = COMMON_SETTINGS | {"frames": 16, "fps": 15, "test_clips": 5, "batch_size": 8}


class WeightProvider(ABC):
    """Pretrained weights from one kind of source. To add a source, subclass this and list it in `sources.py`.

    Args:
        name: The value of the recipe key `weights`.

    Attributes:
        own_keys: The keys for which the weights' values win even over a built-in recipe that was written for
            pretrained weights.
    """

    own_keys: ClassVar[tuple[str, ...]] = ()

    def __init__(self, name: str) -> None:
        self.name = name

    @classmethod
    @abstractmethod
    def accepts(cls, name: str) -> bool:
        """Checks that `name` has the form of this source's names."""

    @abstractmethod
    def default_settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the recipe values that suit the weights, in view of those that the user has `given`."""

    def frozen_settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the values that replace those of `default_settings` when the weights are not trained."""
        return {}

    @abstractmethod
    def load_tensors(self, settings: RunSettings) -> dict[str, Tensor]:
        """Returns the weights for the backbone in `settings`, under the keys that their library uses."""

    @abstractmethod
    def get_normalization(self, settings: RunSettings) -> Normalization:
        """Returns the input normalisation that the weights were trained with."""

    def find_text_source(self) -> TextSource | None:
        """Returns the text encoder that goes with the weights, if they have one."""
        return None

    def trained_on(self) -> list[str]:
        """Returns the content hashes of the weights' training videos, as far as they are known."""
        return []

    def build_initializer(self, settings: RunSettings) -> WeightInitializer:
        """Reads the weights once, and returns a function that loads them into an encoder."""
        tensors = self.load_tensors(settings)
        uninitialized_part = INSTALLED_BACKBONES[settings.backbone].uninitialized_part
        if uninitialized_part:
            log.info(
                "The weights are for the image model. The %s starts from random ones.", uninitialized_part
            )

        def initialize(encoder: ClipEncoder) -> None:
            mismatch = describe_mismatch(encoder.backbone, tensors)
            if mismatch:
                raise UsageError(
                    f"{self.name}: these weights do not fit the backbone {settings.backbone} ({mismatch}). "
                    "Set backbone, or image_model, to the one that they were trained in."
                )
            load_backbone_weights(encoder.backbone, tensors)
            if isinstance(encoder.view, RgbView):
                encoder.view.set_normalization(*self.get_normalization(settings))

        return initialize
