"""Tracks from motion alone, with how far each link can be trusted."""

from typing import NamedTuple

import numpy as np

from vclcli.tasks.tracking.association.herd import Herd
from vclcli.tasks.tracking.association.settings import TrackSettings
from vclcli.tasks.tracking.association.spaces import Integers, Reals
from vclcli.tasks.tracking.footage import Footage, replay, serials_in

_LONGEST_GAP = 5  # frames. Over longer ones, motion guesses


class PseudoTracks(NamedTuple):
    """For each detection."""

    tracks: Integers  # or -1
    confidences: Reals  # of the link that led to it; 1 for a track's first


def cautious(settings: TrackSettings) -> TrackSettings:
    return settings.model_copy(
        update={"max_age": min(settings.max_age, _LONGEST_GAP), "appearance_weight": 0}
    )


def pseudo_tracks(footage: Footage, settings: dict[str, TrackSettings]) -> PseudoTracks:
    """Only those that the tracker confirms."""
    count, first = len(footage.detections), 0
    found = PseudoTracks(np.full(count, -1), np.ones(count))
    for label, own in settings.items():
        places, part = footage.of_class(label)
        herd, confirmed = Herd(part.detections.space, cautious(own)), set[int]()
        for rows in replay(herd, part.detections, part.seen(own)):
            found.tracks[places[rows]] = serials_in(herd, len(places[rows]))
            linked, confidences = herd.confidences()
            found.confidences[places[rows][linked]] = confidences
            confirmed.update(herd.records.serials[herd.confirmed()].tolist())
        serials = found.tracks[places]
        found.tracks[places] = np.where(np.isin(serials, list(confirmed)), serials + first, -1)
        first += herd.born
    return found
