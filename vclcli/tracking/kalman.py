"""Constant-velocity Kalman filters for many tracks at once.

The noise is diagonal, so the components of a state never mix. Each component is therefore a filter of two
numbers, a value and its velocity, and no matrix needs to be inverted.

The filters of N tracks with D components are one array (5, N, D), whose rows are named below.
"""

from typing import NamedTuple

import numpy as np

from vclcli.tracking.boxes import BoolArray, FloatArray, IntArray

# The last three rows are the entries of each component's 2x2 covariance matrix.
NUM_ROWS = 5
STATE, VELOCITY, STATE_VARIANCE, COVARIANCE, VELOCITY_VARIANCE = range(NUM_ROWS)

_MAX_GROWTH = 0.1  # A box is predicted to grow or shrink by at most this fraction in a frame.
_GROWTH_MOMENTUM = 0.92  # A box that is not detected keeps this fraction of its growth in each frame.


class KalmanNoise(NamedTuple):
    """The variances (D,) of a filter, in units of `BoxSpace.noise_scale` squared.

    Attributes:
        measurement: The variance of a detection.
        process_state: The variance that each frame adds to the state.
        process_velocity: The variance that each frame adds to the velocity.
        initial_state: The variance of a new track's state.
        initial_velocity: The variance of a new track's velocity.
    """

    measurement: FloatArray
    process_state: FloatArray
    process_velocity: FloatArray
    initial_state: FloatArray
    initial_velocity: FloatArray


def initiate(states: FloatArray, noise: KalmanNoise, scale: FloatArray) -> FloatArray:
    """Returns new filters (5, N, D) at rest at `states` (N, D). `scale` (N, 1) is the unit of the noise."""
    filters = np.zeros((NUM_ROWS, *states.shape))
    filters[STATE] = states
    filters[STATE_VARIANCE] = noise.initial_state * scale**2
    filters[VELOCITY_VARIANCE] = noise.initial_velocity * scale**2
    return filters


def predict(filters: FloatArray, noise: KalmanNoise, scale: FloatArray) -> None:
    """Advances all filters by one frame, in place. `scale` (N, 1) is the unit of the noise."""
    state, velocity, state_variance, covariance, velocity_variance = filters
    squared_scale = scale**2
    state += velocity
    state_variance += 2 * covariance + velocity_variance + noise.process_state * squared_scale
    covariance += velocity_variance
    velocity_variance += noise.process_velocity * squared_scale


def apply_perspective(filters: FloatArray, is_lost: BoolArray) -> None:
    """Adjusts the velocities of 2D boxes for the next frame, in place.

    An object that moves straight has a height in proportion to 1 / distance, and velocities in the image in
    proportion to its square. The growth of the boxes that `is_lost` (N,) marks fades, since it is often only
    the effect of an occlusion.
    """
    sizes, growth = filters[STATE, :, 2:], filters[VELOCITY, :, 2:]
    np.multiply(growth, _GROWTH_MOMENTUM, out=growth, where=is_lost[:, None])
    limits = _MAX_GROWTH * sizes
    np.minimum(np.maximum(growth, -limits), limits, out=growth)
    filters[VELOCITY] *= (1 + 2 * growth[:, 1] / sizes[:, 1])[:, None]


def update(filters: FloatArray, rows: IntArray, residuals: FloatArray, variances: FloatArray) -> None:
    """Corrects some filters with their measurements, in place.

    Args:
        filters: All filters (5, N, D).
        rows: The tracks that have a measurement (K,).
        residuals: Each measurement minus its track's state (K, D).
        variances: The variance of each measurement (K, D).
    """
    selected = filters.take(rows, axis=1)
    state, velocity, state_variance, covariance, velocity_variance = selected
    innovation_variance = state_variance + variances
    state_gain = state_variance / innovation_variance
    velocity_gain = covariance / innovation_variance
    state += state_gain * residuals
    velocity += velocity_gain * residuals
    velocity_variance -= velocity_gain * covariance
    selected[STATE_VARIANCE : COVARIANCE + 1] *= 1 - state_gain
    filters[:, rows] = selected
