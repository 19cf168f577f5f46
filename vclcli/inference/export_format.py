"""Reads and writes an export: a model's tensors as safetensors, beside a JSON description.

docs/guides/models.md describes the format to users. The keys that are written here must not change.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from vclcli.core.views import RgbView
from vclcli.data.store.entry_format import StoreSettings
from vclcli.inference.description import ModelDescription, SavedModel
from vclcli.methods import METHODS
from vclcli.methods.base import Method
from vclcli.methods.networks import InferenceNetworks
from vclcli.support.errors import VclError, check_format_version
from vclcli.support.files import atomic_write
from vclcli.support.version import __version__
from vclcli.support.workspace import CHECKPOINT_FILE
from vclcli.training.checkpoint import UNKNOWN_TRAINING_DATA
from vclcli.training.pretrained.text_source import TextSource
from vclcli.training.recipes.schema import MACHINE_KEYS, resolve_recipe_for_inference

EXPORT_FORMAT = 1
DEFAULT_STEM = "model"
_EXPORT_SUFFIXES = (".safetensors", ".json", ".onnx")
_NORMALIZATION_DECIMALS = 6


def find_export(path: Path) -> Path | None:
    """Returns the safetensors file of the export that `path` names by its folder or by any of its files."""
    if path.is_dir():
        tensors_path = path / f"{DEFAULT_STEM}.safetensors"
        is_run = (path / CHECKPOINT_FILE).exists()
        return tensors_path if tensors_path.exists() and not is_run else None
    if path.is_file() and path.suffix.lower() in _EXPORT_SUFFIXES:
        return path.with_suffix(".safetensors")
    return None


def read_export(path: Path) -> SavedModel:
    """Reads an export from its safetensors file and the JSON file beside it."""
    json_path = path.with_suffix(".json")
    if not (path.is_file() and json_path.is_file()):
        raise VclError(
            f"{path}: vcl opens an export from both {path.name} and {json_path.name}. Keep them together. "
            "Give other weights as --weights."
        )
    try:
        stored = dict(json.loads(json_path.read_bytes()))
        check_format_version(json_path, stored.get("format"), EXPORT_FORMAT)
        return SavedModel(_parse_description(stored, path, json_path), load_file(path))
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise VclError(f"{path}: it or {json_path.name} is damaged. Copy both again.") from error


def build_export_description(
    description: ModelDescription, networks: InferenceNetworks, trained_on: Sequence[str]
) -> dict[str, Any]:
    """Returns the contents of an export's JSON file, given the content hashes of its training videos."""
    settings = description.recipe.run
    preprocessing: dict[str, Any] = {
        "frames": settings.frames + max(view.extra_frames for view in networks.views()),
        "fps": settings.fps,
        "store_size": description.store_settings.size,
        "read_size": settings.short_side,
        "size": settings.size,
        "view": settings.view,
    }
    if not settings.framing.is_plain:
        preprocessing |= {"test_crop": settings.test_crop, "interpolation": settings.interpolation}
    view = networks.encoder.view
    if isinstance(view, RgbView):
        preprocessing["mean"] = _to_rounded_list(view.mean)
        preprocessing["std"] = _to_rounded_list(view.deviation)
    preprocessing["clips"] = settings.test_clips
    recipe_values = description.recipe.to_dict()
    return {
        "format": EXPORT_FORMAT,
        "vcl": __version__,
        "recipe": description.recipe.name,
        "backbone": settings.backbone,
        "dimensions": networks.encoder.width * settings.num_time_terms,
        "classes": list(description.classes),
        "preprocessing": preprocessing,
        "settings": {key: value for key, value in recipe_values.items() if key not in MACHINE_KEYS},
        "trained_on": list(trained_on),
    }


def write_safetensors(
    path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> None:
    """Writes the tensors atomically. They are copied first, because safetensors refuses shared memory."""
    copies = {key: tensor.cpu().contiguous().clone() for key, tensor in tensors.items()}
    with atomic_write(path) as file:
        file.write(save(copies, metadata))


def _parse_description(stored: dict[str, Any], path: Path, json_path: Path) -> ModelDescription:
    name, settings = stored["recipe"], stored["settings"]
    method = settings["method"]
    # Only a classifier holds more than the encoder, so only a classifier needs its method's package.
    is_classifier = bool(stored["classes"]) and method in METHODS
    method_class = METHODS[method] if is_classifier else Method
    recipe = resolve_recipe_for_inference(name, settings, json_path, is_classifier=is_classifier)
    return ModelDescription(
        path=path,
        recipe=recipe,
        index_folder=path.parent / "indexes",
        networks_class=method_class.Networks,
        abilities=method_class.abilities,
        classes=tuple(str(label) for label in stored["classes"]) if is_classifier else (),
        store_settings=StoreSettings(int(stored["preprocessing"]["store_size"])),
        # The exports of vcl 0.1 have no such key.
        recorded_videos=tuple(" ".join(stored.get("trained_on", [UNKNOWN_TRAINING_DATA])).split()),
        text_source=TextSource.from_settings(recipe.run),
    )


def _to_rounded_list(tensor: Tensor) -> list[float]:
    return [round(value, _NORMALIZATION_DECIMALS) for value in tensor.flatten().tolist()]
