import numpy as np
import pytest

from vclcli.tracking.boxes import SPACE_2D
from vclcli.tracking.presets import resolve_tracker_config
from vclcli.tracking.track_records import FrameDetections
from vclcli.tracking.track_set import TrackSet


@pytest.mark.parametrize("deviation", [0.5, 3])
def test_noise_is_estimated_without_truth(deviation):
    track_set, rng = (
        TrackSet(SPACE_2D, resolve_tracker_config("vcl", None, {"jitter": 1})),
        np.random.default_rng(0),
    )
    for frame in range(300):
        states = np.array([[300 * number + frame, 100, 50, 100] for number in range(5)])
        track_set.predict()
        track_set.update(
            FrameDetections(rng.normal(states, deviation), np.ones(5), np.full(5, 5.0), np.zeros((5, 0)))
        )
    assert 100 * track_set.noise_estimator.noise.measurement**0.5 == pytest.approx(deviation, rel=0.15)
