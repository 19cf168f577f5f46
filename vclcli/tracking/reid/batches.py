"""Draws batches of anchors and positives from pseudo-tracks, for the training loop."""

import itertools
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.sharding import BatchShard
from vclcli.core.transfer import to_device
from vclcli.data.augment.params import to_tensor
from vclcli.methods.appearance import AppearanceOptions, TrackPairBatch
from vclcli.tracking.box_table import group_indices
from vclcli.tracking.boxes import BoolArray, FloatArray, IntArray
from vclcli.tracking.reid.crops import CropStore
from vclcli.tracking.reid.pseudo_tracks import PseudoTracks
from vclcli.training.health import compute_effective_rank
from vclcli.training.recipes.schema import Recipe

_MIN_LINK_CONFIDENCE = 1e-6


class PairSampler:
    """Finds the anchors of one sequence, and draws positives for them.

    An anchor is a detection with a crop, whose track has another such detection.

    Args:
        frames: The frame of each detection (N,).
        tracks: The pseudo-tracks of the detections.
        has_crop: Which detections have a crop (N,).

    Attributes:
        frame_groups: The anchors of each frame that has at least two, which are each other's negatives.
    """

    def __init__(self, frames: IntArray, tracks: PseudoTracks, has_crop: BoolArray) -> None:
        self._frames = frames
        self._cumulative_log_confidences = np.zeros(len(frames))
        self._track_of_anchor: dict[int, IntArray] = {}
        for rows in group_indices(tracks.track_ids):
            log_confidences = np.log(tracks.confidences[rows].clip(_MIN_LINK_CONFIDENCE))
            self._cumulative_log_confidences[rows] = log_confidences.cumsum()
            cropped_rows = rows[has_crop[rows]]
            if tracks.track_ids[rows[0]] >= 0 and len(cropped_rows) > 1:
                self._track_of_anchor.update(dict.fromkeys(cropped_rows.tolist(), cropped_rows))
        anchors = np.array(sorted(self._track_of_anchor), np.int64)
        self.frame_groups = [anchors[group] for group in group_indices(frames[anchors]) if len(group) > 1]

    def sample_positive(self, anchor: int, max_distance: int, rng: np.random.Generator) -> tuple[int, float]:
        """Draws another detection of the anchor's track, at most `max_distance` frames away.

        Returns:
            The detection, and the product of the confidences of the links between the two. If there is no
            such detection, it returns the anchor and 0.
        """
        track = self._track_of_anchor[anchor]
        position = int(track.searchsorted(anchor))
        nearby = track[max(0, position - max_distance) : position + max_distance + 1]
        distances = np.abs(self._frames[nearby] - self._frames[anchor])
        candidates = nearby[(nearby != anchor) & (distances <= max_distance)]
        if not len(candidates):
            return anchor, 0.0
        positive = int(candidates[rng.integers(len(candidates))])
        difference = self._cumulative_log_confidences[positive] - self._cumulative_log_confidences[anchor]
        return positive, float(np.exp(-abs(difference)))


class _Pairs(NamedTuple):
    """B pairs, as in `TrackPairBatch`, with their crops (2 B, ...) still as they are stored."""

    crops: np.ndarray
    frame_ids: IntArray
    confidences: FloatArray


class ReidBatchSource:
    """The training loop's source of batches, and its monitor. A batch depends only on the seed and the step.

    Args:
        recipe: The run's recipe.
        samplers: The sampler of each sequence. At least one must have a frame group.
        stores: The crops of each sequence, all of one kind.
        device: The device that the run is on.
    """

    shard = BatchShard()

    def __init__(
        self,
        recipe: Recipe,
        samplers: Sequence[PairSampler],
        stores: Sequence[CropStore],
        device: torch.device,
    ) -> None:
        assert isinstance(recipe.options, AppearanceOptions)
        self._recipe = recipe
        self._max_distance = recipe.options.longest_link
        self._device = device
        self._to_input = stores[0].to_input
        self._frame_groups = []
        for sampler, store in zip(samplers, stores, strict=True):
            self._frame_groups += [(sampler, store, anchors) for anchors in sampler.frame_groups]

    def iter_from(self, first: int, device: torch.device, dtype: torch.dtype) -> Generator[TrackPairBatch]:
        """Yields the batch of each step from `first` on, without end."""
        batch_size = self._recipe.run.batch_size
        for step in itertools.count(first):
            rng = np.random.default_rng([self._recipe.run.seed, step])
            pairs = self._sample_pairs(rng)
            yield TrackPairBatch(
                clips=torch.empty(batch_size, 2, 0, device=device),
                samples=torch.arange(batch_size, device=device),
                seconds=torch.zeros(batch_size, 2, device=device),
                objects=self._to_input(pairs.crops, self._recipe, device, rng),
                frame_ids=to_device(to_tensor(pairs.frame_ids), device),
                confidences=to_device(to_tensor(pairs.confidences), device),
            )

    @torch.no_grad()
    def measure(self, encoder: ClipEncoder) -> dict[str, float]:
        """Returns the effective rank of the features of one fixed, unaugmented batch."""
        pairs = self._sample_pairs(np.random.default_rng(0))
        features = self._to_input(pairs.crops, self._recipe, self._device).encode(encoder.eval())
        encoder.train()
        return {"effective_rank": round(compute_effective_rank(features), 1)}

    def _sample_pairs(self, rng: np.random.Generator) -> _Pairs:
        """Fills a batch with the anchors of one random frame after another."""
        batch_size = self._recipe.run.batch_size
        crops = []
        confidences = []
        frame_ids: list[int] = []
        frame_id = 0
        while len(frame_ids) < batch_size:
            sampler, store, anchors = self._frame_groups[rng.integers(len(self._frame_groups))]
            num_missing = batch_size - len(frame_ids)
            for anchor in rng.permutation(anchors)[:num_missing].tolist():
                positive, confidence = sampler.sample_positive(anchor, self._max_distance, rng)
                crops.append(store.values[[anchor, positive]])
                confidences.append(confidence)
                frame_ids.append(frame_id)
            frame_id += 1
        return _Pairs(np.concatenate(crops), np.array(frame_ids), np.array(confidences))
