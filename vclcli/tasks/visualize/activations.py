"""Draws activation maps, which show where in a video a network's features are strong."""

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import torch
from matplotlib import colormaps
from torch import Tensor
from torch.nn.functional import interpolate

from vclcli.data.augment.apply import apply_augmentation
from vclcli.data.augment.params import make_square_crop_params
from vclcli.data.build.loose import DecodedVideo
from vclcli.data.store.samples import Sample
from vclcli.inference.feature_maps import upsample_feature_map
from vclcli.inference.model import VideoModel
from vclcli.media.packets import UInt8Array
from vclcli.support.errors import UsageError
from vclcli.tasks.plots.animation import Animation

SHORT_SIDE = 240  # A panel's short side is about this many pixels.

_FPS = 12
_PREFERRED_MAP_WIDTH = 4  # A feature map with fewer cells across is too coarse to show much.
_HEATMAP_OPACITY = 0.55


class ActivationMap:
    """The mean square over the channels of a backbone's feature map, computed one clip at a time.

    This is the attention map of Zagoruyko and Komodakis 2017, https://arxiv.org/abs/1612.03928.
    """

    def __init__(self, model: VideoModel, sample: Sample) -> None:
        self._model = model
        (self._reader,) = model.embedder.eval_clips.build_readers([sample]).values()
        # Successive frames mostly lie in the same clip.
        self._get_clip_maps = lru_cache(maxsize=1)(self._compute_clip_maps)

    def at(self, time: float, height: int, width: int) -> np.ndarray:
        """Returns the map (height, width) at a time in seconds, scaled to run from 0 to 1 within its clip."""
        clip_length = self._model.settings.frames
        frame_index = int(time * self._reader.fps)
        last_start = int(self._reader.num_starts[0]) - 1
        clip_start = min(frame_index - frame_index % clip_length, last_start)
        cells = self._get_clip_maps(clip_start)[min(frame_index - clip_start, clip_length - 1)]
        size = self._model.settings.size
        are_patches = self._model.encoder.backbone.has_patch_cells
        return upsample_feature_map(cells.numpy(), (size, size), (height, width), are_patches=are_patches)

    @torch.no_grad()
    def _compute_clip_maps(self, clip_start: int) -> Tensor:
        """Returns a map for each frame (T, h, w) of the clip that starts at this frame index."""
        model = self._model
        raw = self._reader.read(np.array([0]), np.array([clip_start]))
        # The whole frame is squeezed into the network's square, so that no part of it is left without a map.
        whole_frame = make_square_crop_params(raw.shapes)._replace(corner=raw.shapes * 0, extent=raw.shapes)
        clips = apply_augmentation(raw.pixels.to(model.device), whole_frame, model.settings.size)
        stages = model.encoder.backbone.forward_finest_stages(model.encoder.view(clips))

        features = _choose_stage(stages)
        if features.shape[-1] < 2:
            raise UsageError(
                f"{model.path}: its network gives one vector for a whole frame, so there is no map to draw. "
                "Choose a convolutional one, with a larger size."
            )
        energy = features.square().mean(dim=1, keepdim=True).cpu()
        shape = (model.settings.frames, *energy.shape[3:])
        energy = interpolate(energy, shape, mode="trilinear", align_corners=True)[0, 0]
        return (energy - energy.min()) / (energy.max() - energy.min() + 1e-12)


def build_activation_animation(models: Mapping[str, VideoModel], video: DecodedVideo) -> Animation:
    """Builds an animation of a video beside each model's activations. The mapping's keys are the captions."""
    whole_video = Sample(0, video.entry, 0.0, video.header.source.seconds)
    activation_maps = [ActivationMap(model, whole_video) for model in models.values()]

    def render_panels(index: int) -> list[UInt8Array]:
        time = video.header.gaps.to_source_time(index / _FPS)
        frame = _read_frame(video, time)
        height, width, _ = frame.shape
        overlays = [_blend(frame, activations.at(time, height, width)) for activations in activation_maps]
        return [frame, *overlays]

    return Animation(
        title="Activations",
        note="Brighter colours mark where the features are strong. They are scaled within each clip.",
        captions=[video.path.name, *models],
        num_frames=max(1, math.floor(video.header.picture_seconds * _FPS)),
        fps=_FPS,
        columns=2 if len(models) == 3 else 3,  # Four panels make a square.
        render_panels=render_panels,
    )


def _choose_stage(stages: list[Tensor]) -> Tensor:
    """Returns the deepest feature map that is wide enough, or else the deepest of the widest."""
    width = min(_PREFERRED_MAP_WIDTH, max(stage.shape[-1] for stage in stages))
    return [stage for stage in stages if stage.shape[-1] >= width][-1]


def _read_frame(video: DecodedVideo, time: float) -> UInt8Array:
    """Returns a frame (H, W, 3). A small one is enlarged by a whole factor."""
    with video.open() as stored:
        frame = stored.read_frames(np.array([time]), SHORT_SIDE)[0].transpose(1, 2, 0)
    scale = max(1, round(SHORT_SIDE / min(frame.shape[:2])))
    enlarged: UInt8Array = frame.repeat(scale, axis=0).repeat(scale, axis=1)
    return enlarged


def _blend(frame: UInt8Array, heatmap: np.ndarray) -> UInt8Array:
    """Returns the frame in grey, with the heatmap over it in colour."""
    grey = frame.mean(axis=2, keepdims=True)
    colours = colormaps["inferno"](heatmap, bytes=True)[..., :3]
    blended: UInt8Array = ((1 - _HEATMAP_OPACITY) * grey + _HEATMAP_OPACITY * colours).astype(np.uint8)
    return blended
