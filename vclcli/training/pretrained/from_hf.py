"""Pretrained weights in the format of `transformers`, with the preprocessing and the clips that suit them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from torch import Tensor

from vclcli.core.backbones import Normalization
from vclcli.core.backbones.hf_families import FAMILIES, format_config
from vclcli.core.backbones.hf_models import extract_weights
from vclcli.support.errors import require
from vclcli.support.files import absolute_path
from vclcli.training.pretrained.base import COMMON_SETTINGS, WeightProvider
from vclcli.training.pretrained.hf_folder import CONFIG_FILE, HF_PREFIX, HfFolder
from vclcli.training.pretrained.text_source import TextSource
from vclcli.training.recipes.run_settings import RunSettings

_LEARNING_RATE = 0.00002  # A transformer forgets at the rate that suits a CNN.
_IMAGE_SETTINGS = {"backbone": "hf_image", "frames": 1, "fps": 4, "test_clips": 3, "batch_size": 16}
_FROZEN_FPS = 25  # Without training, a high rate costs nothing, and lets a short sample give all its frames.
_MIN_CHANGE = 0.1
# Both VideoMAE and V-JEPA 2 are evaluated on clips that span 64 frames of a video at 30 fps.
_CLIP_SECONDS = 64 / 30
_MAX_TEST_CLIPS = 3
_MAX_TEST_FRAMES = 48
_BICUBIC = 3  # This is the filter's number in Pillow.
# DINOv2's configuration gives the size that it was last trained at, and its class of processor is BiT's.
_DINOV2_PREPROCESSING = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_DINOV2_MAX_SIZE = 224


class HfProvider(WeightProvider):
    """A model of one of the `FAMILIES`, by `hf:` and its name on the hub, or in a folder.

    Attributes:
        folder: The model's files.
    """

    own_keys = ("size", "read_size")

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.folder = HfFolder(name)
        self._family = FAMILIES[self.folder.vision_config.model_type]

    @classmethod
    def accepts(cls, name: str) -> bool:
        return name.lower().startswith(HF_PREFIX) or (absolute_path(name) / CONFIG_FILE).is_file()

    def default_settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        settings = COMMON_SETTINGS | {"learning_rate": _LEARNING_RATE}
        settings |= self._suggest_video_settings(given) if self._family.reads_video else _IMAGE_SETTINGS
        return (
            settings | self._suggest_framing(given) | {"hf_config": format_config(self.folder.vision_config)}
        )

    def frozen_settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if self._family.reads_video:
            return {}
        # Whoever names a precision wants no shortcuts.
        is_exact = str(given.get("precision", "auto")).lower() != "auto"
        return {"fps": _FROZEN_FPS, "min_change": 0 if is_exact else _MIN_CHANGE}

    def load_tensors(self, settings: RunSettings) -> dict[str, Tensor]:
        return extract_weights(
            self.folder.load_network(self._family.network_class, self.folder.vision_config)
        )

    def find_text_source(self) -> TextSource | None:
        return TextSource.from_folder(self.folder) if self.folder.has_text else None

    def get_normalization(self, settings: RunSettings) -> Normalization:
        processor = self._processor
        # The library first multiplies bytes by this factor, where vcl divides them by 255.
        scale = 255 * processor.rescale_factor if processor.do_rescale else 255
        mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
        return Normalization(_scale_channels(mean, 1 / scale), _scale_channels(std, 1 / scale))

    @cached_property
    def _processor(self) -> Any:
        """The model's own processor, or else its family's at the size of the network."""
        processor = self.folder.load_processor()
        if processor is not None:
            return processor
        config = self.folder.vision_config
        size = getattr(config, "crop_size", None) or config.image_size
        options: dict[str, Any] = {"size": {"shortest_edge": size}}
        if config.model_type.startswith("siglip"):
            options = {"size": {"height": size, "width": size}}
        elif config.model_type.startswith("dinov2"):
            size = min(size, _DINOV2_MAX_SIZE)
            options = _DINOV2_PREPROCESSING | {"size": {"shortest_edge": size * 8 // 7}}
        return self.folder.get_processor_class()(crop_size={"height": size, "width": size}, **options)

    def _suggest_framing(self, given: Mapping[str, Any]) -> dict[str, Any]:
        processor = self._processor
        resized = processor.size
        if resized.get("shortest_edge"):
            read_size = resized["shortest_edge"]
            size = processor.crop_size["height"] if processor.do_center_crop else read_size
            mode = "centre"
        else:
            read_size = size = resized.get("height")
            is_cropped = processor.do_center_crop and processor.crop_size["height"] != size
            require(
                bool(size) and size == resized.get("width") and not is_cropped,
                f"{self.name}: its preprocessing neither resizes to a square, nor crops one after it has "
                "resized the short side. Name another model.",
            )
            mode = "whole"
        return {
            "size": size,
            "read_size": round(read_size * _get_number(given, "size", size) / size),
            "test_crop": mode,
            "interpolation": "bicubic" if processor.resample == _BICUBIC else "bilinear",
        }

    def _suggest_video_settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        config = self.folder.vision_config
        own_frames = getattr(config, "frames_per_clip", None) or config.num_frames
        frames = _get_number(given, "frames", own_frames)
        return {
            "backbone": "hf_video",
            "frames": own_frames,
            "fps": round(frames / _CLIP_SECONDS, 2),
            "test_clips": min(_MAX_TEST_CLIPS, max(1, _MAX_TEST_FRAMES // frames)),
            "batch_size": 8,
        }


def _get_number(given: Mapping[str, Any], key: str, default: int) -> int:
    """Returns a positive number that the user has set. A wrong value is refused with the recipe."""
    text = str(given.get(key, default))
    return int(text) if text.isdecimal() and int(text) > 0 else default


def _scale_channels(values: Any, factor: float) -> tuple[float, ...]:
    channels = [values] * 3 if isinstance(values, int | float) else values
    return tuple(factor * value for value in channels)
