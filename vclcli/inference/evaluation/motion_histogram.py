"""Histograms of motion: features that learn nothing, and that a trained model should beat."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, one_hot

from vclcli.core.backbones.motion import compute_normal_flow
from vclcli.data.store.samples import Sample
from vclcli.inference.search.knn import Vectors, l2_normalize
from vclcli.support.machine import available_cpu_count
from vclcli.support.reporting import progress_bar
from vclcli.support.threads import map_in_threads

_FPS = 25
_MAX_FRAMES = 150
_SHORT_SIDE = 48
_NUM_DIRECTIONS = 8
_CELLS_PER_SIDE = 2
_GAIN = 4  # The flow's estimator expects the contrast of normalised pixels.


def embed_by_motion_histogram(samples: Sequence[Sample]) -> Vectors:
    """Returns a unit vector for each sample (N, D): its histograms' mean, deviation and rate of change."""
    rows = []
    with progress_bar("Measuring motion") as show:
        for clip in map_in_threads(read_small_clip, samples, available_cpu_count()):
            histograms = compute_motion_histograms(clip)
            deviation, mean = torch.std_mean(histograms, dim=0, correction=0)
            change = histograms.diff(dim=0).abs().sum(dim=0) / len(histograms)
            rows.append(torch.cat([mean, deviation, change]))
            show(len(rows) / len(samples), f"{len(rows):,} of {len(samples):,} samples")
    return l2_normalize(torch.stack(rows).numpy())


def read_small_clip(sample: Sample) -> Tensor:
    """Returns at least two frames (3, T, H, W) in [0, 1] that span the sample."""
    count = min(max(2, round((sample.end - sample.start) * _FPS)), _MAX_FRAMES)
    with sample.open() as video:
        frames = video.read_frames(np.linspace(sample.start, sample.end, count, endpoint=False), _SHORT_SIDE)
    return torch.from_numpy(frames).transpose(0, 1) / 255


def compute_motion_histograms(clip: Tensor) -> Tensor:
    """Returns the amount of motion (T - 1, D) in each direction, in each quarter of the picture."""
    flow_x, flow_y, _ = compute_normal_flow(_GAIN * clip[None])[0].unbind(dim=1)
    directions = (torch.atan2(flow_y, flow_x) / (2 * math.pi) * _NUM_DIRECTIONS).round().long()
    amounts = one_hot(directions % _NUM_DIRECTIONS, _NUM_DIRECTIONS) * torch.hypot(flow_x, flow_y)[..., None]
    return adaptive_avg_pool2d(amounts.movedim(-1, 1), _CELLS_PER_SIDE).flatten(1).sqrt()
