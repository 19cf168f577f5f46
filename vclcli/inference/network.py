"""Torch modules that take whole frames, and crop and resize them as `VideoModel.embed` does."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.data.augment.geometry import OUT_OF_REACH, compute_resize_weights
from vclcli.support.errors import require
from vclcli.training.eval_clips import CENTRE_CROP, Crop


def crop_and_resize(pixels: Tensor, size: int, crop: Crop = CENTRE_CROP) -> Tensor:
    """Cuts the largest square out of clips (N, 3, T, H, W), and resizes it to (N, 3, T, size, size)."""
    height, width = pixels.shape[3:]
    # The lengths are computed as tensors, so that an exported graph does not fix them to the example's.
    height_tensor = pixels.new_ones(1, 1, height).sum(dim=2, keepdim=True)
    width_tensor = pixels.new_ones(1, 1, width).sum(dim=2, keepdim=True)
    side = torch.minimum(height_tensor, width_tensor)
    top = ((height_tensor - side) * crop.position).floor()
    left = ((width_tensor - side) * crop.position).floor()
    row_weights = _build_crop_weights(top, side, height, size)[0]
    column_weights = _build_crop_weights(left, side, width, size)[0]
    if crop.flip:
        column_weights = column_weights.flip(0)
    return row_weights @ pixels @ column_weights.T


def _build_crop_weights(first: Tensor, side: Tensor, length: int, size: int) -> Tensor:
    """Returns the weights (1, size, length) that resize `side` pixels of an axis, from `first` on."""
    scale = side / size
    reach = scale.clamp(min=1)
    centres = torch.arange(length, device=first.device) + 0.5 - first
    input_positions = torch.where((centres > 0) & (centres < side), centres / reach, OUT_OF_REACH)
    output_positions = (torch.arange(size, device=first.device)[:, None] + 0.5) * (scale / reach)
    return compute_resize_weights(input_positions, output_positions)


def register_crop_hook(encoder: ClipEncoder, size: int) -> None:
    """Makes the encoder take clips of any size in eval mode, by cropping them to the size it trained at."""
    encoder.register_forward_pre_hook(partial(_crop_input, size))


def _crop_input(size: int, encoder: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    if encoder.training or not inputs or inputs[0].shape[-2:] == (size, size):
        return inputs
    return (crop_and_resize(inputs[0], size),)


class VideoNetwork(nn.Module):
    """Maps the clips of one video (N, T, H, W, 3), as uint8 or floats in [0, 1], to its unit vector (D,)."""

    def __init__(self, encoder: ClipEncoder, frames: int, size: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.frames = frames
        self.size = size
        self.training = encoder.training

    def forward(self, clips: Tensor) -> Tensor:
        pixels = torch.as_tensor(clips, device=next(self.parameters()).device)
        require(
            pixels.ndim == 5 and pixels.shape[-1] == 3 and pixels.shape[1] >= self.frames,
            f"The clips' shape is {tuple(pixels.shape)}. Give (clips, {self.frames}, height, width, 3), as "
            "model.clips does.",
        )
        scaled = pixels.float() if pixels.is_floating_point() else pixels / 255
        channels_first = scaled[:, : self.frames].permute(0, 4, 1, 2, 3)
        features = self.encoder(crop_and_resize(channels_first, self.size))
        return normalize(normalize(features).sum(dim=0), dim=0)
