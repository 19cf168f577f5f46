"""Counts the matches and identity switches of MOTA, the CLEAR MOT metric (Bernardin and Stiefelhagen 2008).

Paper: <https://doi.org/10.1155/2008/246309>
"""

from collections.abc import Sequence

import numpy as np

from vclcli.tracking.metrics.eval_frame import EvalFrame

_CONTINUITY_BONUS = 1000.0  # This exceeds any IoU, so a match that can continue always does.


def count_matches_and_switches(frames: Sequence[EvalFrame]) -> tuple[int, int]:
    """Returns the number of matches, and how many are with another track than the object's last match."""
    num_matches = 0
    num_switches = 0
    matches: dict[int, int] = {}  # This maps a ground-truth id to its track id in the previous frame.
    last_track_ids: dict[int, int] = {}  # This also remembers the matches of earlier frames.
    for frame in frames:
        if not all(frame.pairs.shape):  # As in TrackEval, such a frame does not interrupt a match.
            continue
        previous_track_ids = np.array([matches.get(gt_id, -1) for gt_id in frame.gt_ids.tolist()])
        continues = previous_track_ids[frame.pairs.rows] == frame.track_ids[frame.pairs.columns]
        rows, columns, _ = frame.match(bonus=np.where(continues, _CONTINUITY_BONUS, 0.0))
        matches = dict(zip(frame.gt_ids[rows].tolist(), frame.track_ids[columns].tolist(), strict=True))
        num_matches += len(matches)
        for gt_id, track_id in matches.items():
            if last_track_ids.get(gt_id, track_id) != track_id:
                num_switches += 1
        last_track_ids.update(matches)
    return num_matches, num_switches
