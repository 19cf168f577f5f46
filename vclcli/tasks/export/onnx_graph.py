"""Converts a model to an ONNX graph from frames to vectors, and checks that graph against torch."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from importlib.util import find_spec
from io import StringIO
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from vclcli.core.time_order import expand_sample_in_time
from vclcli.data.augment.framing import crop_and_resize
from vclcli.inference.classifier import build_test_crops
from vclcli.inference.model import VideoModel
from vclcli.methods.classify import ClassifierNetworks
from vclcli.support.errors import VclError, first_line

_FIX = "Give an --out that ends in .safetensors."
_MAX_ERROR = 0.01  # This distance between unit vectors is a cosine above 0.9999.
_DYNAMIC_AXES = {0: "clips", 2: "height", 3: "width"}


class _FramesToOutputs(nn.Module):
    """Maps uint8 RGB (N, T, H, W, 3) to vectors (N, D), and any class probabilities (N, classes)."""

    def __init__(self, model: VideoModel) -> None:
        super().__init__()
        networks = model.networks
        self.classifier = networks if isinstance(networks, ClassifierNetworks) else None
        self.encoder = model.encoder
        self.crops = build_test_crops(model.recipe) if self.classifier else []
        self.framing = model.settings.framing
        self.time_order = model.settings.time_order
        self.stream_lengths = [model.settings.frames + view.extra_frames for view in networks.views()]

    def forward(self, frames: Tensor) -> tuple[Tensor, ...]:
        pixels = frames.permute(0, 4, 1, 2, 3).float() / 255
        centre = crop_and_resize(pixels, self.framing)
        vectors = normalize(self.encoder(centre[:, :, : self.stream_lengths[0]]))
        vectors = expand_sample_in_time(vectors, self.time_order)
        if self.classifier is None:
            return (vectors,)
        crops = [crop_and_resize(pixels, self.framing, crop) for crop in self.crops]
        clips = torch.stack(crops, dim=1).flatten(0, 1)
        logits, _ = self.classifier.classify([clips[:, :, :length] for length in self.stream_lengths])
        probabilities = torch.unflatten(logits.softmax(dim=1), 0, (-1, len(self.crops)))
        return vectors, probabilities.mean(dim=1)

    def make_example(self, num_clips: int, extra_height: int, extra_width: int) -> Tensor:
        """Returns random frames that are larger than the encoder's input by this many pixels."""
        size = self.framing.size
        shape = (num_clips, max(self.stream_lengths), size + extra_height, size + extra_width, 3)
        return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def export_onnx(model: VideoModel) -> bytes:
    """Returns the serialised ONNX graph of a model on the CPU, after checking that it agrees with torch."""
    if any(view.reads_flow for view in model.networks.views()):
        raise VclError(f"{model.path}: it reads optical flow, which ONNX cannot compute. {_FIX}")
    module = _FramesToOutputs(model).eval()
    try:
        program = _trace(module)
    except torch.onnx.OnnxExporterError as error:
        cause = first_line(error.__cause__ or error)
        raise VclError(f"{model.path}: torch cannot write this network as ONNX ({cause}). {_FIX}") from error
    try:
        serialized: bytes = program.model_proto.SerializeToString()
        # This input differs from the traced one on every dynamic axis.
        agrees = _agrees_with_torch(
            serialized, module, module.make_example(2 if module.time_order else 1, 12, 2)
        )
    except Exception as error:  # Neither protobuf nor ONNX Runtime has a base class for its errors.
        raise VclError(
            f"{model.path}: ONNX cannot hold or run this network ({first_line(error)}). {_FIX}"
        ) from error
    if not agrees:
        raise VclError(f"{model.path}: ONNX gives other results than torch for this network. {_FIX}")
    return serialized


def _trace(module: _FramesToOutputs) -> torch.onnx.ONNXProgram:
    output_names = ["vectors", "probabilities"] if module.classifier else ["vectors"]
    with torch.no_grad(), _silence_exporter():
        program = torch.onnx.export(
            module,
            (module.make_example(3, 5, 9),),
            input_names=["frames"],
            output_names=output_names,
            dynamic_shapes=(dict.fromkeys(_DYNAMIC_AXES, torch.export.Dim.DYNAMIC),),
            verbose=False,
        )
    assert program
    for axis, name in _DYNAMIC_AXES.items():
        program.rename_axes({program.model.graph.inputs[0].shape[axis]: name})  # type: ignore[index,dict-item]
    # The nodes' metadata holds stack traces, which would give away the user's paths.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    return program


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Hides the exporter's long reports, which come as logs, as warnings and straight to stderr."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(previous_level)


@torch.no_grad()
def _agrees_with_torch(serialized: bytes, module: nn.Module, frames: Tensor) -> bool:
    onnx_outputs = _open_session(serialized).run(None, {"frames": frames.numpy()})
    pairs = zip(onnx_outputs, module(frames), strict=True)
    return all((torch.from_numpy(by_onnx) - by_torch).norm() < _MAX_ERROR for by_onnx, by_torch in pairs)


def _open_session(serialized: bytes) -> Any:
    if find_spec("onnxruntime"):
        import onnxruntime

        return onnxruntime.InferenceSession(serialized, providers=["CPUExecutionProvider"])
    # ONNX Runtime supports a new Python months after torch does. ONNX's own evaluator is only slower.
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(serialized)
