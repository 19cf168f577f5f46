"""Computes sound source heatmaps: how well each location of a frame matches the audio around it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import interpolate

from vclcli.data.loading.loudness import is_audible
from vclcli.data.store.reader import StoredVideo, compute_scaled_shape
from vclcli.inference.feature_maps import upsample_feature_map
from vclcli.methods.localizers import LocalizerNetworks
from vclcli.support.errors import VclError
from vclcli.training.recipes.run_settings import RunSettings

# A frame counts as silent if nothing is audible within this many seconds of it.
_SILENCE_RADIUS_SECONDS = 0.25


class Heatmap(NamedTuple):
    """How well each location of one frame matches its audio, or a phrase.

    Attributes:
        values: The match at each cell of the feature map, with shape (h, w).
        input_size: The height and width, in pixels, at which the network saw the whole frame.
        are_patches: Whether the cells are a ViT's patches.
        score: How well the frame matches as a whole, from -1 to 1.
        default_min_score: The score below which the source counts as off screen, unless the user sets one.
    """

    values: NDArray[np.float32]
    input_size: tuple[int, int]
    are_patches: bool
    score: float
    default_min_score: float = -1.0

    def upsample(self, height: int, width: int) -> np.ndarray:
        """Returns the match at each pixel of a frame of this size."""
        return upsample_feature_map(
            self.values, self.input_size, (height, width), are_patches=self.are_patches
        )


class HeatmapEstimator:
    """Runs a localiser's networks on the uncropped frames of stored videos."""

    def __init__(
        self, networks: LocalizerNetworks, settings: RunSettings, device: torch.device, model_path: Path
    ) -> None:
        self._networks = networks
        self._settings = settings
        self._device = device
        self._model_path = model_path
        self._num_frames = settings.frames + networks.encoder.view.extra_frames
        with torch.inference_mode():
            blank = torch.zeros(1, 3, self._num_frames, settings.size, settings.size, device=device)
            map_width = networks.encoder.forward_stages(blank)[-1].shape[-1]
        self._stride = math.ceil(settings.size / map_width)

    @torch.inference_mode()
    def compute(self, video: StoredVideo, times: Sequence[float]) -> list[Heatmap]:
        """Returns the cosine similarities with the audio at each time in seconds. They form one batch."""
        networks = self._networks
        # The audio encoder pools over time, and gives better maps from twice the audio that it trained on.
        trained_seconds = networks.audio_seconds
        seconds = min(2 * trained_seconds, max(trained_seconds, video.header.picture_seconds))
        waveforms = torch.from_numpy(np.stack([video.read_audio(time, seconds) for time in times]))
        audio = networks.project(networks.sound(waveforms.to(self._device)), "audio", "video")

        is_still_image = video.header.frames == 1
        clip_times = times[:1] if is_still_image else times
        clips = torch.stack([self._read_clip(video, time) for time in clip_times])
        cells = networks.project_feature_map(networks.encoder.forward_stages(clips)[-1])

        cosines = (cells * audio[:, None, None]).sum(dim=-1).cpu().numpy()
        if not np.isfinite(cosines).all():
            raise VclError(f"{self._model_path}: its maps are NaN. Train with a lower learning_rate.")
        input_size = (clips.shape[3], clips.shape[4])
        are_patches = networks.encoder.backbone.has_patch_cells
        return [Heatmap(one_map, input_size, are_patches, float(one_map.max())) for one_map in cosines]

    def _read_clip(self, video: StoredVideo, time: float) -> Tensor:
        """Returns the uncropped clip (3, T, H, W) centred on `time`, resized to a whole number of cells."""
        size = self._settings.size
        offsets = (np.arange(self._num_frames) - (self._num_frames - 1) / 2) / self._settings.fps
        frames = video.read_frames((time + offsets).clip(0), size)
        pixels = torch.from_numpy(frames).to(self._device) / 255
        # The frame's sides are multiplied so that a frame smaller than `size` is enlarged to it.
        shape = compute_scaled_shape(video.header.width * size, video.header.height * size, size)
        rounded_shape = [max(2, round(length / self._stride)) * self._stride for length in shape]
        return interpolate(pixels, rounded_shape, mode="bilinear").transpose(0, 1)


def is_audible_at(video: StoredVideo, time: float) -> bool:
    """Checks that something is heard at a time in seconds."""
    start = max(0, time - _SILENCE_RADIUS_SECONDS)
    end = time + _SILENCE_RADIUS_SECONDS
    return bool(is_audible(video.read_audio(time, end - start, start, end)))
