"""Estimates the Kalman filter's noise from the detections themselves, without ground truth.

Let r, w and q be the variances of the noise in the measurement, the state and the velocity. The second
difference of a track's measurements over a lag of k frames then has the variance 6 r + 2 k w + (2/3) k^3 q.
So short lags determine r, and long lags determine q.
"""

import numpy as np

from vclcli.tracking.boxes import SPACE_2D, BoxSpace, FloatArray
from vclcli.tracking.kalman import KalmanNoise
from vclcli.tracking.settings import TrackerConfig

_LAGS = np.array([1, 3, 6])
HISTORY_LENGTH = 2 * int(_LAGS[-1]) + 1  # A second difference at the longest lag spans this many frames.

_PRIOR_COUNT = 20.0  # The prior weighs as much as this many observations.
_MAX_COUNT = 5000.0  # Beyond this many observations, the mean becomes a moving average.
_SETTLED_COUNT = 400.0  # From this many observations on, only one frame in `_SETTLED_STRIDE` is looked at.
_SETTLED_STRIDE = 5
_MAX_RESTLESSNESS = 4.0
_MAX_OUTLIER = 4.0  # An observation is clipped to this multiple of the estimate.
_MIN_PRIOR_FRACTION = 0.15  # The estimate never falls below this fraction of the prior.
_MIN_LOGIT, _MAX_LOGIT = -2.0, 6.0  # Beyond these, a score says no more about the precision of its box.
_FIRST_MEAN_LOGIT = 4.0

# The prior mean absolute second difference, for each lag and each component of the state. The units are box
# heights in 2D, and metres and radians in 3D.
_PRIOR_2D = np.array(
    [
        [0.03, 0.025, 0.05, 0.05],
        [0.05, 0.04, 0.08, 0.07],
        [0.08, 0.05, 0.1, 0.08],
    ]
)
_PRIOR_3D = np.array(
    [
        [0.08, 0.06, 0.25, 0.2, 0.1, 0.2, 0.08],
        [0.1, 0.07, 0.3, 0.35, 0.15, 0.35, 0.1],
        [0.1, 0.08, 0.35, 0.7, 0.25, 0.7, 0.12],
    ]
)

# The variance of a new track's velocity, in units of `first_speed` squared. Objects move mostly sideways.
_INITIAL_VELOCITY_2D = np.array([1, 0.1, 0, 0])
_INITIAL_VELOCITY_3D = np.array([0, 0, 0, 1, 0.01, 1, 0])
_INITIAL_GROWTH_VARIANCE = 1e-3  # This is that of a 2D box's size, in units of `size_agility`.


def make_fixed_noise(space: BoxSpace) -> KalmanNoise:
    """Returns the noise of the published trackers: ByteTrack's for an upright 2D box, or AB3DMOT's in 3D."""
    ones = np.ones(space.num_components)
    moving = space.is_position.astype(float)
    if space is SPACE_2D:
        position = ones / 20**2
        velocity = moving / 160**2
        return KalmanNoise(
            measurement=position,
            process_state=position,
            process_velocity=velocity,
            initial_state=4 * position,
            initial_velocity=100 * velocity,
        )
    return KalmanNoise(
        measurement=ones,
        process_state=ones,
        process_velocity=0.01 * moving,
        initial_state=10 * ones,
        initial_velocity=10_000 * moving,
    )


class NoiseEstimator:
    """Keeps a running estimate of the noise, which starts from a prior and uses no later frame.

    Attributes:
        noise: The current estimate, or the fixed noise if `estimate_noise` is off.
    """

    def __init__(self, space: BoxSpace, config: TrackerConfig) -> None:
        self._space = space
        self._config = config
        self._prior = _PRIOR_2D if space is SPACE_2D else _PRIOR_3D
        self._initial_velocity = config.first_speed**2 * (
            _INITIAL_VELOCITY_2D if space is SPACE_2D else _INITIAL_VELOCITY_3D
        )
        size_agility = config.size_agility if space is SPACE_2D else 0
        self._initial_velocity += np.where(space.is_position, 0, size_agility * _INITIAL_GROWTH_VARIANCE)
        self._wander = config.wander * np.where(space.is_position, 1, config.size_wander)
        self._agility = config.agility * np.where(space.is_position, 1, size_agility)
        self._mean_logit = _FIRST_MEAN_LOGIT
        self._num_logits = 0.0
        self._mean_differences = self._prior.copy()
        self._counts = np.full((len(_LAGS), 1), _PRIOR_COUNT)
        self.noise = self._solve() if config.estimate_noise else make_fixed_noise(space)

    def compute_score_factors(self, logits: FloatArray) -> FloatArray:
        """Returns the factors (N,) on the measurement noise of detections with these logits."""
        return np.asarray(np.exp(self._config.score_noise * (self._mean_logit - _limit_logits(logits))))

    def is_due(self, frame: int) -> bool:
        """Returns whether a frame is worth an update. Once the estimate has settled, few are."""
        return frame % _SETTLED_STRIDE == 0 or self._counts[-1, 0] < _SETTLED_COUNT

    def update(self, history: FloatArray, logits: FloatArray, frame: int) -> None:
        """Updates the estimate with the tracks that were matched in this frame.

        Args:
            history: A ring buffer (N, HISTORY_LENGTH, D) that holds each track's measurement of frame f at
                `f % HISTORY_LENGTH`, or NaN where it had none.
            logits: The logits of their detections (N,).
            frame: The number of the current frame.
        """
        if self._config.score_noise:
            self._num_logits = min(self._num_logits + len(logits), _MAX_COUNT)
            self._mean_logit += float((_limit_logits(logits) - self._mean_logit).sum()) / self._num_logits
        if not self._config.estimate_noise:
            return
        space = self._space
        last = history[:, frame % HISTORY_LENGTH, None]
        middle = history[:, (frame - _LAGS) % HISTORY_LENGTH]
        first = history[:, (frame - 2 * _LAGS) % HISTORY_LENGTH]
        differences = np.abs(space.residual(last, middle) - space.residual(middle, first))
        differences = differences / space.noise_scale(last[:, 0])[:, None]
        differences = np.minimum(differences, _MAX_OUTLIER * self._mean_differences)

        is_observed = ~np.isnan(differences[..., :1])
        counts = self._counts + is_observed.sum(axis=0)
        totals = self._mean_differences * self._counts + np.where(is_observed, differences, 0).sum(axis=0)
        self._mean_differences = np.maximum(totals / counts, _MIN_PRIOR_FRACTION * self._prior)
        self._counts = np.minimum(counts, _MAX_COUNT)
        self.noise = self._solve()

    def _solve(self) -> KalmanNoise:
        """Returns the noise that explains the mean second differences."""
        config = self._config
        # A normal variable's variance is pi / 2 times the square of its mean absolute value.
        short, middle, long = np.pi / 2 * self._mean_differences**2
        if self._space is not SPACE_2D:
            # The directions of x and z are arbitrary, so both get the same noise.
            for variances in (short, middle, long):
                variances[self._space.plane] = variances[self._space.plane].mean()
        floor = 0.1 * short
        measurement = config.jitter * short / 6
        process_state = self._wander * np.maximum(middle - short, floor) / (2 * _LAGS[1])
        process_velocity = self._agility * np.maximum(long - short, floor) / (2 / 3 * _LAGS[2] ** 3)
        if self._space is SPACE_2D:
            # Only the calmer tracks last long enough to be measured. The further their paths bend beyond
            # the prior, as they do when the camera rides in a car, the more the estimate falls short.
            restlessness = self._mean_differences[-1, 0] / self._prior[-1, 0]
            process_velocity *= min(max(restlessness, 1), _MAX_RESTLESSNESS) ** 2
        return KalmanNoise(
            measurement=measurement,
            process_state=process_state,
            process_velocity=process_velocity,
            initial_state=measurement,
            initial_velocity=self._initial_velocity,
        )


def _limit_logits(logits: FloatArray) -> FloatArray:
    return np.minimum(np.maximum(logits, _MIN_LOGIT), _MAX_LOGIT)
