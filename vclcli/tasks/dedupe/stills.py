"""Compares videos that have no motion to go by: by appearance alone, and therefore strictly."""

import numpy as np

from vclcli.inference.search.knn import Vectors, l2_normalize
from vclcli.tasks.dedupe.geometry import (
    INNER,
    SAME_PICTURE,
    Geometry,
    keep_edges,
    refine_geometry,
    search_geometry,
)
from vclcli.tasks.dedupe.timing import Videos

_NUM_FRAMES = 12
_MIN_SIMILARITY = 0.998
_MIN_CROPPED_SIMILARITY = 0.995  # Pictures of different scales never agree quite as well.
_MIN_CROPPED_AREA = 0.2
_BLANK_CONTRAST = 2.0  # A picture with less contrast than this many grey levels counts as blank.


def compare_stills(videos: Videos) -> tuple[Geometry, float]:
    """Returns how the mean pictures of two videos lie, and their similarity, or 0 if they are no copies."""
    first, second = (each.read(np.linspace(0, each.seconds, _NUM_FRAMES)) for each in videos)
    first, second = first.mean(axis=0, keepdims=True), second.mean(axis=0, keepdims=True)
    found, _ = search_geometry(keep_edges(first), keep_edges(second))
    for draw in (keep_edges, _centre):
        found = refine_geometry(found, first, second, draw)
    for geometry in (SAME_PICTURE, found):
        similarity = float(_describe(geometry.crop(first, second)).prod(axis=0).sum())
        is_cropped = abs(abs(geometry.x.scale * geometry.y.scale) - 1) > _MIN_CROPPED_AREA
        if similarity >= (_MIN_CROPPED_SIMILARITY if is_cropped else _MIN_SIMILARITY):
            return geometry, min(1.0, similarity)
    return SAME_PICTURE, 0.0


def _centre(pictures: Vectors) -> Vectors:
    centred: Vectors = pictures - pictures.mean(axis=(1, 2), keepdims=True)
    return centred


def _describe(pictures: tuple[Vectors, Vectors]) -> Vectors:
    """Returns unit vectors (2, D) for two pictures (1, H, W). A constant makes all blank ones alike."""
    pixels = _centre(np.concatenate(pictures)[INNER]).reshape(2, -1)
    blank = _BLANK_CONTRAST * np.sqrt(pixels.shape[1])
    return l2_normalize(np.pad(pixels, ((0, 0), (0, 1)), constant_values=blank))
