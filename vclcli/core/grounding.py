"""Finds named things among the patches of frames, and turns what it finds into heatmaps.

The shapes are those of N frames, each with a square grid of P patches, and of K names. The vectors of a
frame, (N, 1 + P, D), are those that `PatchEncoder` gives. A query (N, K) is a probability for each name.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

# docs/benchmarks.md says on which data these values were chosen.
_NAME_SCALE = 50
# A patch alone is often ambiguous, so some of its frame's vector is added: more to say whether, than where.
_FRAME_WEIGHT_FOR_PLACE = 0.6
_FRAME_WEIGHT_FOR_PRESENCE = 1.5
_AFFINITY_TEMPERATURE = 0.2
_FOREGROUND_WEIGHT = 0.2
_CENTRE_WEIGHT = 5
_PEAK_WEIGHT = 0.8
# These are standard deviations, as fractions of the frame's side.
_PEAK_BLUR = 1 / 14
_EXTENT_BLUR = 3 / 14
_EPSILON = 1e-6


def compute_name_shares(vectors: Tensor, names: Tensor) -> Tensor:
    """Returns the share (N, K) of each frame that each name fits best, given the names' vectors (K, D)."""
    return _classify_patches(vectors, names, _FRAME_WEIGHT_FOR_PRESENCE).mean(dim=1)


def compute_presence(shares: Tensor, queries: Tensor) -> Tensor:
    """Returns a score (N,) from 0 to 1. At 0.5, a query fits its frame as well as a random name would."""
    odds = shares.shape[1] * (shares * queries).sum(dim=1)
    return odds / (1 + odds)


def compute_heatmaps(
    vectors: Tensor, names: Tensor, queries: Tensor, broad_queries: Tensor, regions: Tensor | None
) -> Tensor:
    """Returns heatmaps (N, side, side), in which a narrow peak stands on a broad hill.

    The peak is where the query fits best. The hill gives the extent of the source, and leans towards the
    foreground and the centre, where those who film tend to put it.

    Args:
        vectors: The frames' vectors (N, 1 + P, D), in the space of the names.
        names: The names' unit vectors (K, D).
        queries: What to look for (N, K).
        broad_queries: The same, with more weight on the names that are nearly right.
        regions: DINOv2's vectors of the same patches (N, 1 + P, E), which tell one object from the next.
            Without them, `vectors` serve.
    """
    probabilities = _classify_patches(vectors, names, _FRAME_WEIGHT_FOR_PLACE)
    matches = (probabilities @ torch.stack([queries, broad_queries], dim=2)).log()
    affinities = _compute_affinities(vectors if regions is None else regions)
    peak, extent = _standardize(affinities @ matches).unbind(dim=2)
    if regions is not None:
        foreground = (regions[:, 1:] * regions[:, :1]).sum(dim=2)
        extent = _standardize(extent + _FOREGROUND_WEIGHT * _standardize(foreground))

    side = math.isqrt(peak.shape[1])
    offsets = (torch.arange(side, device=peak.device) + 0.5) / side - 0.5
    extent = extent - _CENTRE_WEIGHT * (offsets[:, None].square() + offsets.square()).flatten()
    hill = _standardize(_blur(extent, offsets, _EXTENT_BLUR))
    heatmaps = hill + _PEAK_WEIGHT * _standardize(_blur(peak.exp(), offsets, _PEAK_BLUR))
    return heatmaps.view(-1, side, side)


def _classify_patches(vectors: Tensor, names: Tensor, frame_weight: float) -> Tensor:
    """Returns the probability (N, P, K) of each name at each patch."""
    patches = vectors[:, 1:] + frame_weight * vectors[:, :1]
    return (_NAME_SCALE * patches @ names.T).softmax(dim=2).clamp(min=torch.finfo(torch.float32).tiny)


def _compute_affinities(vectors: Tensor) -> Tensor:
    """Returns weights (N, P, P) that average each patch with those that look like it."""
    patches = normalize(vectors[:, 1:] - vectors[:, 1:].mean(dim=1, keepdim=True), dim=2)
    return (patches @ patches.mT / _AFFINITY_TEMPERATURE).softmax(dim=2)


def _standardize(maps: Tensor) -> Tensor:
    """Gives maps (N, P, ...) a mean of 0 and a standard deviation of 1 over their patches."""
    return (maps - maps.mean(dim=1, keepdim=True)) / (maps.std(dim=1, keepdim=True) + _EPSILON)


def _blur(maps: Tensor, positions: Tensor, deviation: float) -> Tensor:
    """Blurs maps (N, P) with a Gaussian, given the positions (side,) of the grid's rows and columns."""
    weights = (-((positions[:, None] - positions) / deviation).square() / 2).softmax(dim=1)
    return (weights @ maps.reshape(-1, *weights.shape) @ weights.T).flatten(1)
