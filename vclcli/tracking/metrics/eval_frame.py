"""One frame as the metrics see it: the ids of its true boxes and tracked boxes, and their IoUs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vclcli.tracking.boxes import BoolArray, FloatArray, IntArray
from vclcli.tracking.matching import match_hungarian
from vclcli.tracking.pairs import Pairs

IOU_THRESHOLD = 0.5
IOU_EPSILON = float(np.finfo(float).eps)  # An IoU that is exactly at a threshold must pass it.


class EvalFrame(NamedTuple):
    """The N true boxes and M tracked boxes of one frame.

    Attributes:
        gt_ids: The ids of the true boxes (N,).
        track_ids: The ids of the tracked boxes (M,).
        pairs: The K pairs of a true box and a tracked box that overlap.
        ious: Their IoUs (K,).
    """

    gt_ids: IntArray
    track_ids: IntArray
    pairs: Pairs
    ious: FloatArray

    def select(self, gt_mask: BoolArray, track_mask: BoolArray) -> "EvalFrame":
        """Returns the frame with only the boxes that the masks mark."""
        gt_ids, track_ids = self.gt_ids[gt_mask], self.track_ids[track_mask]
        is_kept = gt_mask[self.pairs.rows] & track_mask[self.pairs.columns]
        rows = (gt_mask.cumsum() - 1)[self.pairs.rows[is_kept]]
        columns = (track_mask.cumsum() - 1)[self.pairs.columns[is_kept]]
        pairs = Pairs(rows, columns, (len(gt_ids), len(track_ids)))
        return EvalFrame(gt_ids, track_ids, pairs, self.ious[is_kept])

    def match(self, bonus: FloatArray | float = 0.0) -> Pairs:
        """Returns the best matching among the pairs that reach the IoU threshold.

        `bonus` (K,) is added to the IoUs, to prefer some pairs.
        """
        is_close = self.ious >= IOU_THRESHOLD - IOU_EPSILON
        return self.pairs.select(match_hungarian(self.pairs, np.where(is_close, self.ious + bonus, 0.0)))


class IdPairs(NamedTuple):
    """The P pairs of a true id and a track id whose boxes ever overlap in a sequence.

    Attributes:
        ids: The pairs, as the places of their ids among the sequence's sorted true ids and track ids.
        total_lengths: The number of boxes that the two ids of each pair have together (P,).
        indices: Which pair each overlap belongs to, for the overlaps of all frames in their order.
    """

    ids: Pairs
    total_lengths: IntArray
    indices: IntArray

    @classmethod
    def collect(cls, frames: Sequence[EvalFrame]) -> "IdPairs":
        """Numbers the pairs of a sequence that has at least one frame."""
        gt_ids, gt_lengths = np.unique(np.concatenate([frame.gt_ids for frame in frames]), return_counts=True)
        track_ids, track_lengths = np.unique(
            np.concatenate([frame.track_ids for frame in frames]), return_counts=True
        )
        keys = [
            gt_ids.searchsorted(frame.gt_ids)[frame.pairs.rows] * len(track_ids)
            + track_ids.searchsorted(frame.track_ids)[frame.pairs.columns]
            for frame in frames
        ]
        distinct_keys, indices = np.unique(np.concatenate(keys), return_inverse=True)
        rows, columns = np.divmod(distinct_keys, len(track_ids))
        ids = Pairs(rows, columns, (len(gt_ids), len(track_ids)))
        return cls(ids, gt_lengths[rows] + track_lengths[columns], indices)
