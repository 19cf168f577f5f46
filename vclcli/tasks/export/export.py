"""Writes a run's encoder or classifier as ONNX and as safetensors."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from vclcli.inference.export_format import (
    DEFAULT_STEM,
    build_export_description,
    write_safetensors,
)
from vclcli.inference.loading import check_model_choice, read_model_with_warnings
from vclcli.inference.model import VideoModel
from vclcli.inference.run_lookup import find_run
from vclcli.inference.sources import read_named_weights
from vclcli.methods.parts import INSTALLED_BACKBONES
from vclcli.support import workspace
from vclcli.support.errors import require, translate_os_errors
from vclcli.support.files import StrPath, absolute_path, atomic_write, write_text
from vclcli.support.outputs import check_output_files
from vclcli.support.reporting import log
from vclcli.tasks.export.onnx_graph import export_onnx
from vclcli.training.pretrained.files import BACKBONE_SUFFIX, build_trained_on_metadata
from vclcli.training.pretrained.hf_folder import remove_hf_prefix


@dataclass(frozen=True)
class ExportResult:
    """The files that `export` wrote.

    Attributes:
        onnx: The ONNX model, which includes its preprocessing, or None if it was not asked for.
        safetensors: The weights of the encoder or the classifier, or None if they were not asked for.
        backbone: The backbone's weights under the key names of torchvision, timm or transformers. It is None
            if the backbone is not one of theirs, or if no safetensors were asked for.
        description: The JSON file that describes the model and its preprocessing.
        dimensions: The length of the model's vectors.
        classes: A classifier's class names, in the order of its outputs. The list is empty for other models.
    """

    onnx: Path | None
    safetensors: Path | None
    backbone: Path | None
    description: Path
    dimensions: int
    classes: list[str]


@translate_os_errors
def export(
    checkpoint: StrPath | None = None,
    out: StrPath | None = None,
    *,
    weights: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    overwrite: bool = False,
) -> ExportResult:
    """Writes a run's encoder or classifier as ONNX and as safetensors, with a JSON description.

    Args:
        checkpoint: The run or the export to write. By default it is the workspace's newest run.
        out: A folder for both formats, or a `.onnx` or `.safetensors` file for that format alone. By default
            it is a new folder under the workspace's `exports`.
        weights: Pretrained weights to write in place of `checkpoint`, as `load` takes them.
        settings: Recipe keys for `weights`, such as `{"size": 224}`.
        overwrite: Whether files that exist may be replaced.

    Returns:
        The paths of the files, with the model's dimensions and classes.
    """
    check_model_choice(checkpoint, weights, settings)
    if weights:
        saved = read_named_weights(weights, settings)
        if saved.description.text_source:
            log.info("An export holds no text encoder, so it cannot search by words.")
    else:
        saved = read_model_with_warnings(find_run(checkpoint))
    if saved.description.classes:
        model = VideoModel(saved, torch.device("cpu"), "classes")
    else:
        model = VideoModel(saved.to_encoder_only(), torch.device("cpu"))
    named_path = absolute_path(out) if out else None
    name = model.path.name.replace(":", "-") if weights else model.path.parent.name
    with workspace.reserve_output_path(named_path, f"exports/{name}") as out_path:
        result = _plan_files(model, out_path)
        _write_files(model, result, overwrite)
    return result


def _plan_files(model: VideoModel, out: Path) -> ExportResult:
    """Returns the files that an export to `out` consists of."""
    onnx_path: Path | None = None
    tensors_path: Path | None = None
    if out.suffix.lower() == ".onnx":
        onnx_path, json_path = out, out.with_suffix(".json")
    elif out.suffix.lower() == ".safetensors":
        tensors_path, json_path = out, out.with_suffix(".json")
    else:
        require(not out.is_file(), f"{out}: it is a file. Name a folder, .onnx or .safetensors.")
        onnx_path = out / f"{DEFAULT_STEM}.onnx"
        tensors_path = out / f"{DEFAULT_STEM}.safetensors"
        json_path = out / f"{DEFAULT_STEM}.json"

    backbone_path = None
    fits_its_library = INSTALLED_BACKBONES[model.settings.backbone].exports_upstream_keys
    if tensors_path and fits_its_library and model.encoder.backbone.upstream_keys:
        backbone_path = tensors_path.with_suffix(BACKBONE_SUFFIX)
    return ExportResult(
        onnx=onnx_path,
        safetensors=tensors_path,
        backbone=backbone_path,
        description=json_path,
        dimensions=model.dimensions,
        classes=model.classes,
    )


def _write_files(model: VideoModel, files: ExportResult, overwrite: bool) -> None:
    description = build_export_description(model.description, model.networks, model.trained_on)
    json_text = json.dumps(description, indent=2) + "\n"
    outputs = [files.onnx, files.safetensors, files.backbone]
    # The two formats may be written one after the other, and then share an identical description.
    if not (files.description.is_file() and files.description.read_bytes() == json_text.encode()):
        outputs.append(files.description)
    check_output_files(outputs, [remove_hf_prefix(model.path)], overwrite=overwrite)

    if files.onnx:
        log.info("Tracing the network, and checking its ONNX form.")
        onnx_bytes = export_onnx(model)
        with atomic_write(files.onnx) as file:
            file.write(onnx_bytes)
    if files.safetensors:
        write_safetensors(files.safetensors, model.networks.state_dict())
    if files.backbone:
        backbone = model.encoder.backbone
        tensors = backbone.state_dict()
        renamed = {upstream_key: tensors[key] for key, upstream_key in backbone.upstream_keys.items()}
        write_safetensors(files.backbone, renamed, build_trained_on_metadata(model.trained_on))
    write_text(files.description, json_text)
