"""Counts the identity matches of IDF1 (Ristani et al. 2016).

Paper: <https://arxiv.org/abs/1609.01775>
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array, eye_array, hstack
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from vclcli.tracking.metrics.eval_frame import IOU_THRESHOLD, EvalFrame, IdPairs


def count_identity_matches(frames: Sequence[EvalFrame], id_pairs: IdPairs) -> int:
    """Returns how many boxes match when each object is assigned one track for the whole sequence."""
    is_close = np.concatenate([frame.ious for frame in frames]) >= IOU_THRESHOLD
    close_pairs, common_frames = np.unique(id_pairs.indices[is_close], return_counts=True)
    if not len(close_pairs):
        return 0
    rows, columns, shape = id_pairs.ids.select(close_pairs)

    # The solver must match every object, so each gets a column of its own that stands for no track. It
    # takes a gain of 0 for a missing edge, so every gain is raised by 1, which is taken off at the end.
    gains = coo_array((common_frames + 1.0, (rows, columns)), shape)
    num_objects = shape[0]
    gains = hstack([gains, eye_array(num_objects)], format="csr")
    return int(gains[min_weight_full_bipartite_matching(gains, maximize=True)].sum()) - num_objects
