"""How much detections jitter and objects swerve, estimated from the detections themselves.

A track's second difference over a lag of k frames has the variance 6 r + 2 k w + (2/3) k^3 q, for noise r in
the measurement, w in the state and q in the velocity. So short lags tell r, and long ones q.
"""

import numpy as np

from vclcli.tasks.tracking.association.kalman import Noise
from vclcli.tasks.tracking.association.settings import TrackSettings
from vclcli.tasks.tracking.association.spaces import PICTURE, Reals, Space

_LAGS = np.array([1, 3, 6])
HISTORY = 2 * int(_LAGS[-1]) + 1
_PRIOR_COUNT, _MEMORY = 20.0, 5000.0
_OUTLIER, _LEAST = 4.0, 0.15  # in multiples of the estimate, and of the prior
# Mean sizes of those differences before any is seen: in heights of a box, or in metres and radians.
_PRIORS = {
    4: np.array([[0.03, 0.025, 0.05, 0.05], [0.05, 0.04, 0.08, 0.07], [0.08, 0.05, 0.1, 0.08]]),
    7: np.array(
        [
            [0.08, 0.06, 0.25, 0.2, 0.1, 0.2, 0.08],
            [0.1, 0.07, 0.3, 0.35, 0.15, 0.35, 0.1],
            [0.1, 0.08, 0.35, 0.7, 0.25, 0.7, 0.12],
        ]
    ),
}


def fixed_noise(space: Space) -> Noise:
    """Of the published trackers."""
    moving, ones = space.moving * 1.0, np.ones(len(space.moving))
    if space is PICTURE:  # ByteTrack's, for an upright box
        place, speed = ones / 20**2, moving / 160**2
        return Noise(place, place, speed, 4 * place, 100 * speed)
    return Noise(ones, ones, 0.01 * moving, 10 * ones, 10_000 * moving)


class NoiseEstimate:
    """Starts from a prior, and follows what it has seen so far. It never looks ahead."""

    def __init__(self, space: Space, settings: TrackSettings) -> None:
        self._space, self._settings = space, settings
        self._prior = _PRIORS[len(space.moving)]
        self._sizes, self._counts = self._prior.copy(), np.full((len(_LAGS), 1), _PRIOR_COUNT)
        self.noise = self._solve() if settings.estimate_noise else fixed_noise(space)

    def observe(self, history: Reals, frame: int) -> None:
        """`history` (N, HISTORY, D) has each track's measurement of frame f at f % HISTORY, or NaN."""
        if not self._settings.estimate_noise:
            return
        space, now = self._space, history[:, frame % HISTORY, None]
        middle, first = history[:, (frame - _LAGS) % HISTORY], history[:, (frame - 2 * _LAGS) % HISTORY]
        sizes = np.abs(space.difference(now, middle) - space.difference(middle, first))
        sizes = np.minimum(sizes / space.scale(now[:, 0])[:, None], _OUTLIER * self._sizes)
        seen = ~np.isnan(sizes[..., :1])
        counts = self._counts + seen.sum(axis=0)
        total = self._sizes * self._counts + np.where(seen, sizes, 0).sum(axis=0)
        self._sizes = np.maximum(total / counts, _LEAST * self._prior)
        self._counts = np.minimum(counts, _MEMORY)
        self.noise = self._solve()

    def _solve(self) -> Noise:
        settings, moving = self._settings, self._space.moving
        short, middle, long = np.pi / 2 * self._sizes**2
        if self._space is not PICTURE:  # which way is x, and which z, is chance
            for variances in (short, middle, long):
                variances[[3, 5]] = variances[[3, 5]].mean()
        measurement = settings.jitter * short / 6
        walk = settings.wander * np.maximum(middle - short, 0.1 * short) / (2 * _LAGS[1])
        acceleration = settings.agility * np.maximum(long - short, 0.1 * short) / (2 / 3 * _LAGS[2] ** 3)
        speeds = (
            settings.first_speed**2
            * moving
            * ([1, 0.1, 0, 0] if self._space is PICTURE else [0, 0, 0, 1, 0.01, 1, 0])
        )
        return Noise(measurement, walk, acceleration * moving, measurement, speeds)
