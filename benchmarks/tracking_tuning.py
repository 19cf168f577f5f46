"""Tunes every tracker in the same way, and scores it on sequences that had no part in the choice."""

from collections.abc import Sequence

import numpy as np
from tracking_peers import Contestant, Settings
from tracking_sequences import LabelledSequence

from vclcli.tracking.metrics.scores import evaluate_tracks


def measure_hota(
    contestant: Contestant, settings: Sequence[Settings], sequences: Sequence[LabelledSequence]
) -> float:
    """Returns the HOTA on some sequences together, each of which is tracked with settings of its own."""
    pairs = {
        sequence.name: (contestant.track(own_settings, sequence), sequence.truth)
        for own_settings, sequence in zip(settings, sequences, strict=True)
    }
    (scores,) = evaluate_tracks(pairs, {sequences[0].label}).by_class.values()
    return scores.hota


def tune_leaving_one_out(
    contestant: Contestant, candidates: Sequence[Settings], sequences: Sequence[LabelledSequence]
) -> list[Settings]:
    """Returns for each sequence the candidate that has the best mean HOTA on all the others."""
    hotas = np.array(
        [[measure_hota(contestant, [settings], [each]) for each in sequences] for settings in candidates]
    )
    totals_of_the_others = hotas.sum(axis=1, keepdims=True) - hotas
    return [candidates[best] for best in totals_of_the_others.argmax(axis=0)]


def tune(
    contestant: Contestant, candidates: Sequence[Settings], sequences: Sequence[LabelledSequence]
) -> Settings:
    """Returns the candidate that has the best HOTA on some sequences together."""
    return max(candidates, key=lambda each: measure_hota(contestant, [each] * len(sequences), sequences))
