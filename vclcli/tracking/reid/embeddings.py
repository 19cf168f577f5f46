"""Gives detections their ReID embeddings, which join a network's vectors with their colours."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.inference.model import VideoModel
from vclcli.inference.search.knn import l2_normalize
from vclcli.methods.appearance import AppearanceOptions, ReidNetworks
from vclcli.support.reporting import progress_bar
from vclcli.tracking.box_table import BoxTable
from vclcli.tracking.boxes import FloatArray
from vclcli.tracking.io.inputs import SequenceInputs
from vclcli.tracking.reid.colours import compute_colour_histograms
from vclcli.tracking.reid.cost_weights import CostWeights
from vclcli.tracking.reid.crops import CropStore, FeatureStore, ImageCropStore
from vclcli.training.device import tune_for_throughput
from vclcli.training.recipes.schema import Recipe

_BATCH_SIZE = 64
_PRETRAINED_COLOUR_SHARE = 0.5
# This much of the mean is removed. The rest keeps objects that all look alike from being told apart by noise.
_CENTRING = 0.75


@torch.inference_mode()
def extract_features(
    encoder: ClipEncoder, recipe: Recipe, device: torch.device, store: CropStore
) -> FeatureStore:
    """Returns the pooled features that an encoder, in eval mode on the device, gives to a store's crops."""
    tune_for_throughput(device)

    def encode(crops: np.ndarray) -> FloatArray:
        return store.to_input(crops, recipe, device).encode(encoder).cpu().numpy()

    return FeatureStore(_map_crops("Encoding", encode, store))


def add_pretrained_embeddings(inputs: SequenceInputs, crops: CropStore, features: FeatureStore) -> None:
    """Gives a sequence's detections embeddings without any training, in place."""
    _add_embeddings(
        inputs, crops, [_centre_online(features.values, inputs.detections)], _PRETRAINED_COLOUR_SHARE
    )


@torch.inference_mode()
def add_learned_embeddings(
    inputs: SequenceInputs, crops: CropStore, features: FeatureStore, model: VideoModel
) -> None:
    """Gives a sequence's detections the embeddings of a run, in place. `features` are its encoder's."""
    networks = _get_networks(model)

    def embed(rows: np.ndarray) -> FloatArray:
        embeddings, _ = networks.embed_objects(features.to_input(rows, model.recipe, model.device))
        return embeddings.cpu().numpy()

    parts = [_map_crops("Embedding", embed, features)]
    if model.settings.weights:
        parts.append(_centre_online(features.values, inputs.detections))
    assert isinstance(model.recipe.options, AppearanceOptions)
    _add_embeddings(inputs, crops, parts, model.recipe.options.colour_share)


def get_cost_weights(model: VideoModel) -> CostWeights | None:
    """Returns the model's cost weights, or None if its run ended before they were fitted."""
    stored = _get_networks(model).combination
    return CostWeights(*stored.tolist()) if stored.any() else None


def _add_embeddings(
    inputs: SequenceInputs, crops: CropStore, network_parts: list[FloatArray], colour_share: float
) -> None:
    """Joins unit vectors (N, E) and the colours, so that a cosine is the weighted mean of theirs."""
    colour_share = colour_share if isinstance(crops, ImageCropStore) else 0
    parts = [part * ((1 - colour_share) / len(network_parts)) ** 0.5 for part in network_parts]
    if colour_share:
        histograms = _map_crops("Counting colours", compute_colour_histograms, crops)
        parts.append(_centre_online(histograms, inputs.detections) * colour_share**0.5)
    inputs.sequence = replace(inputs.sequence, embeddings=np.hstack(parts))


def _map_crops(title: str, function: Callable[[np.ndarray], FloatArray], store: CropStore) -> FloatArray:
    """Returns a function's rows (N, E) for all crops, with zeros for the detections that have none."""
    count = len(store.values)
    parts = []
    with progress_bar(title) as show:
        for start in range(0, count, _BATCH_SIZE):
            show(start / count, f"{start:,} of {count:,} detections")
            parts.append(function(np.array(store.values[start : start + _BATCH_SIZE])))
    return np.asarray(np.concatenate(parts) * store.has_crop[:, None])


def _centre_online(vectors: FloatArray, detections: BoxTable) -> FloatArray:
    """Returns unit vectors (N, E) of how each differs from those up to its frame. Rows of zeros stay so.

    That gives the cosines about the same scale, whatever the network and the scene.
    """
    centred: FloatArray = np.zeros_like(vectors)
    total, count = np.zeros(vectors.shape[1]), 0
    for _, rows in detections.iter_frames():
        known = rows.start + np.flatnonzero(vectors[rows].any(axis=1))
        units = l2_normalize(vectors[known].astype(np.float32))
        total += units.sum(axis=0)
        count += len(known)
        centred[known] = l2_normalize(units - (_CENTRING * total / (count + 1)).astype(np.float32))
    return centred


def _get_networks(model: VideoModel) -> ReidNetworks:
    model.require("reid")
    assert isinstance(model.networks, ReidNetworks)
    return model.networks
