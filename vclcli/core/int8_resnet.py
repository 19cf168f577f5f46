"""Runs a ResNet of timm in 8-bit integers on an x86 CPU, for inference.

Activations stay integers from block to block, and each batch norm, sum and ReLU is part of the
convolution before it. That needs the range of each activation beforehand. It is measured on a generated
picture, so that no frame's result depends on other frames, or suffers from a dark first one.
"""

from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

_MAX_LEVEL = 255
_MAX_WEIGHT_LEVEL = 127
# These are oneDNN's scale and zero point. The channels' own scales are folded into the weights.
_UNSIGNED = (1.0, 0)
_SIGNED = (1.5, 128)
_BATCH_NORM_EPSILON = 1e-5
_MIN_MAGNITUDE = 1e-12  # It keeps a channel of zeros from being divided by zero.

_PICTURE_SIDE = 256
_NUM_LEAVES = 1000
_MIN_LEAF_RADIUS = 4


class _Margins(NamedTuple):
    """How far the range of a channel goes beyond what the generated picture needs.

    Attributes:
        floor: The least range, as a fraction of that of the layer's strongest channel.
        headroom: The factor by which every range is widened.
    """

    floor: float
    headroom: float


# Real objects drive the deep stages harder than the generated picture does, and in other channels.
_STEM_MARGINS = _Margins(0.1, 1.25)
_STAGE_MARGINS = {
    "layer1": _Margins(0.25, 1.5),
    "layer2": _Margins(0.4, 1.5),
    "layer3": _Margins(0.8, 2.0),
    "layer4": _Margins(1.0, 2.5),
}


def is_plain_resnet(network: nn.Module) -> bool:
    """Returns whether a network is a feature extractor of timm that `Int8ResNet` can stand in for."""
    layers = dict(network.named_children())
    return (
        list(layers) == ["conv1", "bn1", "act1", "maxpool", *_STAGE_MARGINS]
        and isinstance(layers["conv1"], nn.Conv2d)
        and isinstance(layers["maxpool"], nn.MaxPool2d)
        and all(_is_plain_bottleneck(block) for name in _STAGE_MARGINS for block in layers[name].children())
    )


def _is_plain_bottleneck(block: nn.Module) -> bool:
    layers = {name: layer for name, layer in block.named_children() if not isinstance(layer, nn.Identity)}
    shortcut = list(layers.pop("downsample").children()) if "downsample" in layers else []
    return bool(
        list(layers) == [f"{kind}{number}" for number in (1, 2, 3) for kind in ("conv", "bn", "act")]
        and isinstance(layers["act1"], nn.ReLU)
        and layers["conv2"].groups == 1
        and hasattr(layers["bn1"], "running_var")
        and (not shortcut or isinstance(shortcut[0], nn.Conv2d))
    )


class _Int8Conv:
    """A convolution with its batch norm and a ReLU, from uint8 levels (B, C, H, W) to uint8 levels.

    Args:
        conv: The convolution.
        norm: The batch norm after it.
        input_scales: The value (C,) of one level in each channel of the inputs.
        output_scales: The same for the outputs.
        is_signed: Leaves out the ReLU, so that the outputs have `_SIGNED` as their scale and zero point.
    """

    def __init__(
        self, conv: Any, norm: Any, input_scales: Tensor, output_scales: Tensor, *, is_signed: bool = False
    ) -> None:
        weight, bias = _fold_batch_norm(conv, norm)
        weight = weight * input_scales[:, None, None] / output_scales[:, None, None, None]
        # CPUs without VNNI add two products in 16 bits, and clip the sum. That takes two neighbouring levels
        # near the top of their range, which the headroom makes too rare to matter.
        scales = weight.abs().amax(dim=(1, 2, 3)).clamp(min=_MIN_MAGNITUDE) / _MAX_WEIGHT_LEVEL
        self._weight_levels = (weight / scales[:, None, None, None]).round().to(torch.int8)
        self._weight_scales = scales
        self._geometry = list(conv.stride), list(conv.padding), list(conv.dilation), conv.groups
        self._packed: dict[torch.Size, tuple[Tensor, Tensor, Tensor]] = {}
        self._settings = bias / output_scales, *self._geometry, *(_SIGNED if is_signed else _UNSIGNED), None
        self._activation = "none" if is_signed else "relu"

    def __call__(self, levels: Tensor) -> Tensor:
        outputs: Tensor = torch.ops.onednn.qconv2d_pointwise(
            levels, *_UNSIGNED, *self._pack(levels.shape), *self._settings, self._activation, [], ""
        )
        return outputs

    def add_to(self, shortcut: Tensor, coding: tuple[float, int], levels: Tensor) -> Tensor:
        """Adds the outputs, before their ReLU, to a shortcut with this scale and zero point, in place."""
        weight = self._pack(levels.shape)
        outputs: Tensor = torch.ops.onednn.qconv2d_pointwise.binary(
            levels, *_UNSIGNED, *weight, shortcut, *self._settings, *coding, "sum", 1.0, "relu", [], ""
        )
        return outputs

    def _pack(self, shape: torch.Size) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the weights, their scales and their zero points, laid out for inputs of this shape.

        oneDNN would convert any other layout in every call, which can take longer than the convolution.
        """
        if shape not in self._packed:
            levels, scales = self._weight_levels, self._weight_scales
            packed = torch.ops.onednn.qconv_prepack(levels, scales, *_UNSIGNED, *self._geometry, list(shape))
            self._packed = {shape: (packed, scales, torch.zeros(len(scales), dtype=torch.int64))}
        return self._packed[shape]


class _Int8Bottleneck:
    """A residual block. `inputs` (1, C, H, W) are its inputs for the generated picture."""

    def __init__(
        self, block: Any, inputs: Tensor, input_scales: Tensor, output_scales: Tensor, margins: _Margins
    ) -> None:
        narrow = block.bn1(block.conv1(inputs)).relu()
        narrow_scales = _compute_scales(narrow, margins)
        mixed_scales = _compute_scales(block.bn2(block.conv2(narrow)).relu(), margins)
        self._narrow = _Int8Conv(block.conv1, block.bn1, input_scales, narrow_scales)
        self._mix = _Int8Conv(block.conv2, block.bn2, narrow_scales, mixed_scales)
        self._widen = _Int8Conv(block.conv3, block.bn3, mixed_scales, output_scales)
        self._project = None
        if block.downsample is not None:
            conv, norm = block.downsample
            self._project = _Int8Conv(conv, norm, input_scales, output_scales, is_signed=True)

    def __call__(self, levels: Tensor) -> Tensor:
        mixed = self._mix(self._narrow(levels))
        if self._project:
            return self._widen.add_to(self._project(levels), _SIGNED, mixed)
        return self._widen.add_to(levels, _UNSIGNED, mixed)


class Int8ResNet(nn.Module):
    """Maps images (B, 3, H, W), normalized as for ImageNet, to nearly a plain ResNet's last feature map.

    Like timm's feature extractors, it returns a list, which holds only that map (B, C, h, w).
    """

    @torch.no_grad()
    def __init__(self, network: Any) -> None:
        super().__init__()
        features = network.maxpool(network.bn1(network.conv1(_draw_dead_leaves())).relu())
        scales = _compute_scales(features, _STEM_MARGINS)
        # The first convolution stays in float32, since rounding it would double the features' error.
        weight, bias = _fold_batch_norm(network.conv1, network.bn1)
        self._stem_weight = (weight / scales[:, None, None, None]).to(memory_format=torch.channels_last)
        self._stem_bias = bias / scales + 0.5  # The half makes the later truncation round.
        self._stem_geometry = network.conv1.stride, network.conv1.padding
        self._blocks = []
        for name, margins in _STAGE_MARGINS.items():
            stage = list(getattr(network, name))
            maps = list(accumulate(stage, lambda inputs, block: block(inputs), initial=features))
            # The blocks of a stage add to one tensor, so they share its scales.
            stage_scales = _compute_scales(torch.cat(maps[1:]), margins)
            for block, inputs in zip(stage, maps[:-1], strict=True):
                self._blocks.append(_Int8Bottleneck(block, inputs, scales, stage_scales, margins))
                scales = stage_scales
            features = maps[-1]
        self._output_scales = scales[:, None, None]

    def forward(self, images: Tensor) -> list[Tensor]:
        images = images.contiguous(memory_format=torch.channels_last)
        features = conv2d(images, self._stem_weight, self._stem_bias, *self._stem_geometry)
        levels = _max_pool(features.clamp_(0, _MAX_LEVEL).to(torch.uint8))
        for block in self._blocks:
            levels = block(levels)
        return [levels * self._output_scales]


def _fold_batch_norm(conv: Any, norm: Any) -> tuple[Tensor, Tensor]:
    """Returns the weight and the bias of one convolution that does the work of both layers."""
    gains = norm.weight * (norm.running_var + _BATCH_NORM_EPSILON).rsqrt()
    return conv.weight * gains[:, None, None, None], norm.bias - norm.running_mean * gains


def _compute_scales(maps: Tensor, margins: _Margins) -> Tensor:
    """Returns the value (C,) of one level, for activations (B, C, H, W) that are not negative."""
    largest = maps.amax(dim=(0, 2, 3))
    floor = max(margins.floor * float(largest.max()), _MIN_MAGNITUDE)
    return largest.clamp(min=floor) * margins.headroom / _MAX_LEVEL


def _max_pool(levels: Tensor) -> Tensor:
    """Pools (B, C, H, W) over 3x3 with a stride of 2. torch's own kernel refuses large maps of uint8."""
    padded = pad(levels, (1, 1, 1, 1))
    rows = padded[:, :, :-2:2].maximum(padded[:, :, 1:-1:2]).maximum(padded[:, :, 2::2])
    return rows[..., :-2:2].maximum(rows[..., 1:-1:2]).maximum(rows[..., 2::2])


def _draw_dead_leaves() -> Tensor:
    """Returns a normalized picture (1, 3, H, W) of overlapping discs, which has the statistics of a photo."""
    generator = torch.Generator().manual_seed(0)
    radii = _MIN_LEAF_RADIUS * torch.linspace(1 / _NUM_LEAVES, 1, _NUM_LEAVES).rsqrt()
    centres = _PICTURE_SIDE * torch.rand(_NUM_LEAVES, 2, generator=generator)
    greys = 2 * torch.rand(_NUM_LEAVES, 1, generator=generator) - 1
    colours = 2 * (greys + 0.4 * torch.randn(_NUM_LEAVES, 3, generator=generator)).clamp(-1, 1)
    places = torch.arange(_PICTURE_SIDE)
    picture = torch.zeros(_PICTURE_SIDE, _PICTURE_SIDE, 3)
    for radius, (row, column), colour in zip(radii, centres, colours, strict=True):
        picture[(places[:, None] - row) ** 2 + (places - column) ** 2 < radius**2] = colour
    return picture.permute(2, 0, 1)[None]
