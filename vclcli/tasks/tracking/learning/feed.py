"""Batches of objects at two moments of their tracks, for the training loop."""

import itertools
from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vclcli.core.encoders.clip import ClipEncoder
from vclcli.core.sharing import Share
from vclcli.data.augment.apply import augment
from vclcli.data.augment.draw import draw, on_device, square_crop
from vclcli.methods.appearance import AppearanceOptions, Links
from vclcli.tasks.tracking.association.spaces import Integers, Reals
from vclcli.tasks.tracking.learning.pseudo import PseudoTracks
from vclcli.tasks.tracking.learning.shapes import Shapes
from vclcli.tasks.tracking.table import groups
from vclcli.training.health import effective_rank
from vclcli.training.recipe import Recipe

_METRES = 4  # that the network's range of colours stands for
_POINT_NOISE, _BOX_NOISE = 0.01, 0.05


class Lesson:
    """One sequence's tracked detections that have a shape."""

    def __init__(self, frames: Integers, pseudo: PseudoTracks, shapes: Shapes) -> None:
        self.frames, self.shapes = frames, shapes
        self.sums = np.zeros(len(frames))  # of the logs of a track's confidences so far
        self.track_of: dict[int, Integers] = {}
        for rows in groups(pseudo.tracks):
            self.sums[rows] = np.log(pseudo.confidences[rows].clip(1e-6)).cumsum()
            if pseudo.tracks[rows[0]] >= 0 and len(known := rows[shapes.known[rows]]) > 1:
                self.track_of |= dict.fromkeys(known.tolist(), known)
        tracked = np.array(sorted(self.track_of), np.int64)
        self.crowds = [tracked[rows] for rows in groups(frames[tracked]) if len(rows) > 1]

    def link(self, anchor: int, longest: int, rng: np.random.Generator) -> tuple[int, float]:
        """Another detection of the anchor's track, and the product of the confidences between them."""
        track = self.track_of[anchor]
        place = int(track.searchsorted(anchor))
        near = track[max(0, place - longest) : place + longest + 1]
        near = near[(near != anchor) & (np.abs(self.frames[near] - self.frames[anchor]) <= longest)]
        if not len(near):
            return anchor, 0.0
        other = int(near[rng.integers(len(near))])
        return other, float(np.exp(-abs(self.sums[other] - self.sums[anchor])))


class _Drawn(NamedTuple):
    shapes: np.ndarray  # (2 B, ...): anchor and positive in turn
    frames: Integers
    confidences: Reals


class LinkFeed:
    share = Share()

    def __init__(self, recipe: Recipe, lessons: Sequence[Lesson], device: torch.device) -> None:
        assert isinstance(recipe.options, AppearanceOptions)
        self._recipe, self._longest, self._device = recipe, recipe.options.longest_link, device
        self.crowds = [(lesson, crowd) for lesson in lessons for crowd in lesson.crowds]

    def starting_at(self, first: int, device: torch.device, dtype: torch.dtype) -> Generator[Links]:
        for step in itertools.count(first):
            rng = np.random.default_rng([self._recipe.run.seed, step])
            drawn = self._draw(rng)
            clips, count = shown(drawn.shapes, self._recipe, device, rng), len(drawn.frames)
            yield Links(
                clips.unflatten(0, (count, 2)),
                torch.arange(count, device=device),
                torch.zeros(count, 2, device=device),
                frames=on_device(drawn.frames, device),
                confidences=on_device(drawn.confidences, device),
            )

    @torch.no_grad()
    def measure(self, encoder: ClipEncoder) -> dict[str, float]:
        clips = shown(self._draw(np.random.default_rng(0)).shapes, self._recipe, self._device)
        pooled = encoder.eval().encode(clips).pooled
        encoder.train()
        return {"effective_rank": round(effective_rank(pooled), 1)}

    def _draw(self, rng: np.random.Generator) -> _Drawn:
        frames: list[int] = []
        shapes, confidences = [], []
        size = self._recipe.run.batch_size
        for number in itertools.count():
            lesson, crowd = self.crowds[rng.integers(len(self.crowds))]
            for anchor in rng.permutation(crowd)[: size - len(frames)].tolist():
                other, confidence = lesson.link(anchor, self._longest, rng)
                shapes.append(lesson.shapes.values[[anchor, other]])
                frames.append(number)
                confidences.append(confidence)
            if len(frames) == size:
                break
        return _Drawn(np.concatenate(shapes), np.array(frames), np.array(confidences))


def shown(
    shapes: np.ndarray, recipe: Recipe, device: torch.device, rng: np.random.Generator | None = None
) -> Tensor:
    """Crops (N, H, W, 3) or points (N, P, 3) as clips of one frame. With `rng`, they are augmented."""
    if shapes.ndim == 4:
        sizes = np.tile(shapes.shape[1:3], (len(shapes), 1))
        drawn = draw(recipe.augmentation, sizes, rng) if rng else square_crop(sizes)
        pixels = torch.from_numpy(shapes.transpose(0, 1, 3, 2)[:, :, :, None].copy())
        return augment(pixels.to(device), drawn, recipe.run.size)
    if rng:  # detectors confuse front and back, and misplace a box a little
        turned = np.where(rng.random((len(shapes), 1, 1)) < 0.5, [-1, 1, -1], 1)
        shapes = (
            shapes * turned
            + rng.normal(0, _BOX_NOISE, turned.shape)
            + rng.normal(0, _POINT_NOISE, shapes.shape)
        )
    return on_device(shapes / _METRES + 0.5, device).transpose(1, 2)[:, :, None, :, None]
