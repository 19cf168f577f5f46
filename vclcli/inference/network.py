"""Torch modules that take whole frames, and crop and resize them as `VideoModel.embed` does."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.time_order import expand_sample_in_time
from vclcli.data.augment.framing import Framing, crop_and_resize
from vclcli.support.errors import require


def register_crop_hook(encoder: ClipEncoder, framing: Framing) -> None:
    """Makes the encoder take clips of any size in eval mode, by cropping them to the size it trained at."""
    encoder.register_forward_pre_hook(partial(_crop_input, framing))


def _crop_input(framing: Framing, encoder: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    if encoder.training or not inputs or inputs[0].shape[-2:] == (framing.size, framing.size):
        return inputs
    return (crop_and_resize(inputs[0], framing),)


class VideoNetwork(nn.Module):
    """Maps the clips of one video (N, T, H, W, 3), as uint8 or floats in [0, 1], to its unit vector (D,)."""

    def __init__(self, encoder: ClipEncoder, frames: int, framing: Framing, time_order: float) -> None:
        super().__init__()
        self.encoder = encoder
        self.frames = frames
        self.framing = framing
        self.time_order = time_order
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
        features = self.encoder(crop_and_resize(channels_first, self.framing))
        return normalize(expand_sample_in_time(normalize(features), self.time_order).sum(dim=0), dim=0)
