"""The part that ReID embeddings play in matching: what a track remembers, and what a match costs."""

import numpy as np

from vclcli.tracking.boxes import FloatArray
from vclcli.tracking.pairs import Pairs
from vclcli.tracking.settings import TrackerConfig

MAX_COST_LOGIT = 6.0  # A detection's logit is clipped to this size in the cost of a match.
_EMBEDDING_DECAY = 0.9

# These keys apply when ReID embeddings of image crops are used. Embeddings of point clouds change no key.
# An object that looks the same may come back at a place that its predicted box does not touch.
IMAGE_REID_OVERRIDES: dict[str, object] = {"least_overlap": -1}


def remember_embeddings(remembered: FloatArray, seen: FloatArray) -> FloatArray:
    """Returns the decaying sums (K, E) of some tracks' embeddings, after each has matched a detection."""
    return _EMBEDDING_DECAY * remembered + seen


def compute_similarities(remembered: FloatArray, seen: FloatArray, pairs: Pairs) -> FloatArray:
    """Returns the cosines (K,) between tracks (N, E) and detections (M, E), or 0 where either is unknown."""
    directions = remembered / (np.linalg.norm(remembered, axis=1, keepdims=True) + 1e-12)
    return np.asarray((directions @ seen.T)[pairs.rows, pairs.columns])


def compute_appearance_costs(
    similarities: FloatArray, logits: FloatArray, config: TrackerConfig
) -> FloatArray:
    """Returns what appearance adds to the cost of K pairs, from their cosines and their logits."""
    score_costs = config.score_weight * (config.usual_logit - logits.clip(-MAX_COST_LOGIT, MAX_COST_LOGIT))
    costs = config.appearance_weight * (config.appearance_neutral - similarities) + score_costs
    return np.where(similarities == 0, 0.0, costs)
