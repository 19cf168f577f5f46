"""Computes the digest of a model's vectors, by which a search index tells that it is out of date."""

import hashlib
import json
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vclcli.core.backbones.base import StreamSpec
from vclcli.methods.parts import INSTALLED_BACKBONES
from vclcli.training.recipes.run_settings import RunSettings

_DIGEST_LENGTH = 24


def compute_digest(settings: RunSettings, layers: Sequence[nn.Module]) -> str:
    """Returns a digest of all that shapes a video's vector, and of nothing else.

    Args:
        settings: The model's recipe keys.
        layers: The encoder, and then any layers that project its output.
    """
    # Users' indexes are filed under this digest, so adding a key here makes every one of them stale. A new
    # key that shapes vectors belongs here only when its value differs from its default.
    uses_image_model = INSTALLED_BACKBONES[settings.backbone].uses_image_model
    vector_settings: dict[str, object] = {
        "backbone": settings.backbone,
        "image_model": settings.image_model if uses_image_model else None,
        "pooling": settings.pooling,
        "group_norm": settings.norm == "group",
        "view": settings.view,
        "frames": settings.frames,
        "fps": float(settings.fps),
        "size": settings.size,
        "read_size": settings.short_side,
        "test_clips": settings.test_clips,
        "second_look": settings.second_look,
        "bf16": settings.precision == "bf16",
    }
    if settings.hf_config:
        vector_settings |= {"hf_config": settings.hf_config, "precision": settings.precision}
    if settings.min_change:
        vector_settings["min_change"] = settings.min_change
    # With `hf_config`, this also sets apart the indexes in which such a model never ran in int8.
    if settings.backbone == "image_motion" and (settings.streams != StreamSpec() or settings.hf_config):
        vector_settings["streams"] = settings.streams._asdict()
    if settings.block_frames:
        vector_settings["block_frames"] = settings.block_frames
    if settings.time_order:
        vector_settings["time_order"] = settings.time_order
    if not settings.framing.is_plain:
        vector_settings |= {"test_crop": settings.test_crop, "interpolation": settings.interpolation}
    digest = hashlib.sha256(json.dumps(vector_settings, sort_keys=True).encode())
    for layer in layers:
        for key, tensor in sorted(layer.state_dict().items()):
            digest.update(f"{key}{tuple(tensor.shape)}".encode())
            digest.update(_view_as_bytes(tensor))
    return digest.hexdigest()[:_DIGEST_LENGTH]


def _view_as_bytes(tensor: Tensor) -> memoryview:
    return tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data
