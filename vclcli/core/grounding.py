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
# A patch alone is often ambiguous, so some of its frame's vector is added: more to say what, than how far.
_FRAME_WEIGHT_FOR_IDENTITY = 1.5
_FRAME_WEIGHT_FOR_EXTENT = 0.3
_AFFINITY_TEMPERATURE = 0.15
# Those who film put the source in the foreground and the centre, which helps where a sound is misheard.
_FOREGROUND_WEIGHT = 0.8
_CENTRE_WEIGHT = 0.25
_BOX_SCALE = 50  # This turns a box's evidence, for each patch of the frame, into a logit.
_PEAK_POWER = 12
_PEAK_HEIGHT = 0.7
_PEAK_BLUR = 1 / 14  # This is a standard deviation, as a fraction of the frame's side.
_EPSILON = 1e-6


def compute_name_shares(vectors: Tensor, names: Tensor) -> Tensor:
    """Returns the share (N, K) of each frame that each name fits best, given the names' vectors (K, D)."""
    return _classify_patches(vectors, names, _FRAME_WEIGHT_FOR_IDENTITY).mean(dim=1)


def compute_presence(shares: Tensor, queries: Tensor) -> Tensor:
    """Returns a score (N,) from 0 to 1. At 0.5, a query fits its frame as well as a random name would."""
    odds = shares.shape[1] * (shares * queries).sum(dim=1)
    return odds / (1 + odds)


def compute_heatmaps(
    vectors: Tensor, names: Tensor, queries: Tensor, broad_queries: Tensor, regions: Tensor | None
) -> Tensor:
    """Returns heatmaps (N, side, side), in which a narrow peak stands on a broad hill.

    The peak is where the query fits best. The hill gives the extent of the source: it is the probability
    that a patch lies in the box round the source.

    Args:
        vectors: The frames' vectors (N, 1 + P, D), in the space of the names.
        names: The names' unit vectors (K, D).
        queries: What to look for (N, K).
        broad_queries: The same, with more weight on the names that are nearly right.
        regions: DINOv2's vectors of the same patches (N, 1 + P, E), which tell one object from the next.
            Without them, `vectors` serve.
    """
    affinities = _compute_affinities(vectors if regions is None else regions)

    def match(wanted: Tensor, frame_weight: float) -> Tensor:
        probabilities = _classify_patches(vectors, names, frame_weight) @ wanted[:, :, None]
        return _standardize(affinities @ probabilities.log())[:, :, 0]

    peak = _blur(_to_grid(match(queries, _FRAME_WEIGHT_FOR_IDENTITY).exp()))
    peak = peak / peak.amax(dim=(1, 2), keepdim=True)

    offsets = torch.linspace(-1, 1, peak.shape[1], device=peak.device)
    centrality = -(offsets[:, None].square() + offsets.square()).view(1, -1)
    evidence = match(broad_queries, _FRAME_WEIGHT_FOR_EXTENT) + _CENTRE_WEIGHT * _standardize(centrality)
    if regions is not None:
        foreground = (regions[:, 1:] * regions[:, :1]).sum(dim=2)
        evidence = evidence + _FOREGROUND_WEIGHT * _standardize(foreground)
    hill = compute_box_coverage(_to_grid(_standardize(evidence)), peak**_PEAK_POWER)
    return hill * (1 + _PEAK_HEIGHT * peak)


def compute_box_coverage(evidence: Tensor, anchors: Tensor) -> Tensor:
    """Returns the probability (N, side, side) that each patch lies in the source's box.

    Every box on the grid is weighed by the evidence that it holds, and by how much of the anchors.

    Args:
        evidence: How much each patch (N, side, side) speaks for a box that holds it, or if negative against.
        anchors: Weights (N, side, side) of the places of which the box should hold at least one.
    """
    side = evidence.shape[1]
    cells = torch.arange(side, device=evidence.device)
    firsts, lasts = torch.triu_indices(side, side, device=evidence.device)
    # A box is a span of rows and a span of columns, so its sums are two products with these (S, side) masks.
    spans = ((firsts[:, None] <= cells) & (cells <= lasts[:, None])).to(evidence.dtype)
    logits = _BOX_SCALE / side**2 * (spans @ evidence @ spans.T) + (spans @ anchors @ spans.T).log()
    coverage: Tensor = spans.T @ logits.flatten(1).softmax(dim=1).view_as(logits) @ spans
    return coverage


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


def _blur(grids: Tensor) -> Tensor:
    """Blurs maps (N, side, side) with a Gaussian."""
    positions = torch.arange(grids.shape[1], device=grids.device) / grids.shape[1]
    weights = (-((positions[:, None] - positions) / _PEAK_BLUR).square() / 2).softmax(dim=1)
    return weights @ grids @ weights.T


def _to_grid(maps: Tensor) -> Tensor:
    side = math.isqrt(maps.shape[1])
    return maps.reshape(-1, side, side)
