"""From the detections of one sequence to its tracks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from vclcli.support.report import log
from vclcli.tasks.tracking.association.settings import (
    CERTAIN_SCORE,
    FOR_MODEST_SCORES,
    TrackSettings,
    settings_for,
)
from vclcli.tasks.tracking.association.spaces import PICTURE, Reals, corners
from vclcli.tasks.tracking.footage import Footage
from vclcli.tasks.tracking.offline import track_offline
from vclcli.tasks.tracking.online import track_online
from vclcli.tasks.tracking.table import Boxes, in_order

_NEAREST = 0.1  # metres before the camera
_LEAST_IN_VIEW = 0.5


def class_settings(found: Boxes, preset: str, changes: Mapping[str, object]) -> dict[str, TrackSettings]:
    flat = found.space is PICTURE
    return {
        label: settings_for(preset, None if flat else label, changes) for label in sorted(set(found.labels))
    }


def for_scores(sequences: Sequence[Boxes], preset: str) -> dict[str, object]:
    """What our settings in space need, to suit the detector's scale of scores."""
    best = [found.scores.max() for found in sequences if len(found) and found.space is not PICTURE]
    if preset.lower() != "vcl" or not best or max(best) >= CERTAIN_SCORE:
        return {}
    log.info("No score reaches %g, so tracks are believed from lower scores.", CERTAIN_SCORE)
    return dict(FOR_MODEST_SCORES)


def tracks_of(footage: Footage, preset: str, changes: Mapping[str, object], offline: bool) -> Boxes:
    settings = class_settings(footage.detections, preset, changes)
    if not settings:
        return footage.detections
    if offline:
        parts, first_id = [], 1
        for label, own in settings.items():
            tracks, hit = track_offline(footage.of_class(label)[1], own)
            parts.append(_in_picture(replace(tracks, ids=tracks.ids + first_id), hit, footage, own))
            first_id += int(tracks.ids.max(initial=-1)) + 1
        return in_order(parts)
    tracks, hit = track_online(footage, preset, changes)
    chosen = ((tracks.labels == label, own) for label, own in settings.items())
    return in_order(
        [tracks[:0], *(_in_picture(tracks[rows], hit[rows], footage, own) for rows, own in chosen)]
    )


def projected(solid: Reals, projection: Reals) -> Reals:
    """The boxes in the picture (N, 4) that hold boxes in space (N, 7)."""
    points = corners(solid) @ projection[:, :3].T + projection[:, 3]
    pixels = points[..., :2] / points[..., 2:].clip(_NEAREST)
    return np.concatenate([pixels.min(axis=1), pixels.max(axis=1)], axis=1)


def _in_picture(tracks: Boxes, hit: np.ndarray, footage: Footage, settings: TrackSettings) -> Boxes:
    """Gives tracks in space their boxes in the picture. A prediction that has left the picture is dropped."""
    if tracks.space is PICTURE or footage.projection is None or not settings.project:
        return tracks
    whole = projected(tracks.solid, footage.projection)
    size = np.tile(_picture_sizes(footage, footage.projection, tracks.frames), 2)
    flat = whole.clip(0, size)
    inside = (flat[:, 2:] - flat[:, :2]).prod(axis=1) / (whole[:, 2:] - whole[:, :2]).prod(axis=1)
    # A person does not fill the corners of a cuboid.
    flat = (whole + settings.narrow / 2 * (whole[:, 2:3] - whole[:, :1]) * [1, 0, -1, 0]).clip(0, size)
    return replace(tracks, flat=flat)[hit | ((inside >= _LEAST_IN_VIEW) & (tracks.solid[:, 5] > 0))]


def _picture_sizes(footage: Footage, projection: Reals, frames: np.ndarray) -> Reals:
    """No file gives it. It is twice the camera's centre, or as far as detections have reached by then."""
    reached = np.maximum.accumulate(footage.detections.flat[:, 2:])
    return np.maximum(
        2 * projection[:2, 2], reached[footage.detections.frames.searchsorted(frames, "right") - 1]
    )
