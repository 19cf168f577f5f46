"""The families of vision models that vcl takes from `transformers`, and how each is built and called.

`transformers` is imported where it is used, because importing it takes seconds.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from torch import Tensor

_MAX_LAYERS = 128
_MAX_WIDTH = 8192
# These keys would change what a call of the network returns.
_CALL_KEYS = {"return_dict", "output_attentions", "output_hidden_states"}
# These keys of a configuration describe a file or a task, and not the network.
_IGNORED_KEYS = {"architectures", "dtype", "id2label", "label2id", "problem_type", "transformers_version"}


class Encoded(NamedTuple):
    """What a network makes of M images or clips.

    Attributes:
        tokens: A token (M, P, width) for each patch, in the order of time, rows and columns.
        pooled: The vectors (M, width) that the library gives.
    """

    tokens: Tensor
    pooled: Tensor


class Family(NamedTuple):
    """One kind of network in `transformers`.

    Attributes:
        title: The family's name in messages.
        network_class: The name of the class of its vision network.
        processor_class: The name of the class of its usual processor.
        encode: Runs the network on images (M, 3, H, W), or on clips (M, T, 3, H, W).
        reads_video: Whether the network takes clips.
        width_key: The key of the configuration that gives the length of the vectors.
    """

    title: str
    network_class: str
    processor_class: str
    encode: Callable[[Any, Tensor], Encoded]
    reads_video: bool = False
    width_key: str = "hidden_size"


def _encode_siglip(net: Any, images: Tensor) -> Encoded:
    output = net(pixel_values=images, interpolate_pos_encoding=True)
    return Encoded(output.last_hidden_state, output.pooler_output)


def _encode_clip(net: Any, images: Tensor) -> Encoded:
    output = net(pixel_values=images, interpolate_pos_encoding=True)
    # The patches go the way of the class token, so that they have its width.
    patches = net.visual_projection(net.vision_model.post_layernorm(output.last_hidden_state[:, 1:]))
    return Encoded(patches, output.image_embeds)


def _encode_dinov2(net: Any, images: Tensor) -> Encoded:
    output = net(pixel_values=images)
    first_patch = 1 + getattr(net.config, "num_register_tokens", 0)
    return Encoded(output.last_hidden_state[:, first_patch:], output.pooler_output)


def _encode_videomae(net: Any, clips: Tensor) -> Encoded:
    tokens = net(pixel_values=clips).last_hidden_state
    return Encoded(tokens, tokens.mean(dim=1))


def _encode_vjepa2(net: Any, clips: Tensor) -> Encoded:
    tokens = net(pixel_values_videos=clips, skip_predictor=True).last_hidden_state
    return Encoded(tokens, tokens.mean(dim=1))


# The keys are the values of `model_type` in the configuration of a vision network.
FAMILIES = {
    "siglip_vision_model": Family("SigLIP", "SiglipVisionModel", "SiglipImageProcessor", _encode_siglip),
    "clip_vision_model": Family(
        "CLIP",
        "CLIPVisionModelWithProjection",
        "CLIPImageProcessor",
        _encode_clip,
        width_key="projection_dim",
    ),
    "dinov2": Family("DINOv2", "Dinov2Model", "BitImageProcessor", _encode_dinov2),
    "dinov2_with_registers": Family(
        "DINOv2", "Dinov2WithRegistersModel", "BitImageProcessor", _encode_dinov2
    ),
    "vjepa2": Family("V-JEPA 2", "VJEPA2Model", "VJEPA2VideoProcessor", _encode_vjepa2, reads_video=True),
    "videomae": Family(
        "VideoMAE", "VideoMAEModel", "VideoMAEVideoProcessor", _encode_videomae, reads_video=True
    ),
}


def import_transformers() -> Any:
    """Imports `transformers`, and keeps it from printing reports and bars while it loads weights."""
    import transformers

    library: Any = transformers
    library.utils.logging.set_verbosity_error()
    library.utils.logging.disable_progress_bar()
    return library


def build_config(values: Mapping[str, Any]) -> Any:
    """Builds a configuration from its type's own sizes and switches. Other keys can name code to fetch."""
    for_model = import_transformers().AutoConfig.for_model
    defaults = for_model(values["model_type"]).to_dict()
    allowed = {key for key in defaults if not key.startswith("_") and key not in _CALL_KEYS}
    safe = {key: value for key, value in values.items() if key in allowed}
    return for_model(**safe)


def format_config(config: Any) -> str:
    """Returns the configuration of a vision network as the value of the recipe key `hf_config`."""
    values = {key: value for key, value in config.to_dict().items() if key not in _IGNORED_KEYS}
    return json.dumps({key: value for key, value in sorted(values.items()) if not key.startswith("_")})


def parse_config(text: str) -> dict[str, Any]:
    """Reads a value of the recipe key `hf_config`, and raises `ValueError` if vcl cannot build it."""
    try:
        values = dict(json.loads(text))
        is_known = values["model_type"] in FAMILIES
        is_modest = values["num_hidden_layers"] <= _MAX_LAYERS and values["hidden_size"] <= _MAX_WIDTH
    except (ValueError, TypeError, KeyError, RecursionError):
        raise ValueError("it is no configuration. Leave it out, and give --weights hf:NAME") from None
    if not is_known:
        raise ValueError(f"its model_type must be one of {', '.join(FAMILIES)}")
    if not is_modest:
        raise ValueError(f"it has over {_MAX_LAYERS} layers, or is over {_MAX_WIDTH:,} wide")
    return values


def get_network_class(config: Any) -> Any:
    """Returns the class of the vision network that a configuration describes."""
    return getattr(import_transformers(), FAMILIES[config.model_type].network_class)
