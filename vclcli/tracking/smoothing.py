"""Smooths a track and fills its gaps with Whittaker's smoother, for offline tracking."""

import numpy as np
from scipy.linalg import solveh_banded

from vclcli.tracking.boxes import SPACE_2D, BoxSpace, FloatArray, IntArray
from vclcli.tracking.noise import NoiseEstimator
from vclcli.tracking.settings import TrackerConfig
from vclcli.tracking.track_records import FrameDetections

_FIRST_DIFFERENCE = np.array([1.0, -1])
_SECOND_DIFFERENCE = np.array([1.0, -2, 1])
_MAX_STIFFNESS = 1e8
_MIN_PROCESS_NOISE = 1e-3  # This fraction of the measurement noise keeps the stiffness finite.


def smooth_track(
    frames: IntArray,
    measurements: FrameDetections,
    space: BoxSpace,
    noise_estimator: NoiseEstimator,
    config: TrackerConfig,
) -> FloatArray:
    """Returns the most likely state of a track in every frame from its first to its last (T, D).

    A position is penalised for accelerating, and any other component for changing.

    Args:
        frames: The frames in which the track was detected, in ascending order (N,).
        measurements: The detections in those frames.
        space: The geometry of the states.
        noise_estimator: The ratio of its measurement noise to its process noise sets the stiffness.
        config: The tracker's settings, whose `smoothing` scales the stiffness.
    """
    states, noise = measurements.states, noise_estimator.noise
    length = frames[-1] - frames[0] + 1
    # Summing the residuals unwraps the yaw.
    steps = space.residual(states[1:], states[:-1])
    states = np.cumsum(np.concatenate([states[:1], steps]), axis=0)
    if length < len(_SECOND_DIFFERENCE):
        return states

    weights = np.zeros(length)
    weights[frames - frames[0]] = 1 / noise_estimator.compute_score_factors(measurements.logits)
    path = np.zeros((length, states.shape[1]))
    path[frames - frames[0]] = states
    path *= weights[:, None]
    for component, is_position in enumerate(space.is_position):
        measurement_noise = noise.measurement[component]
        if is_position:
            stencil = _SECOND_DIFFERENCE
            process_noise = noise.process_velocity[component]
        else:
            stencil = _FIRST_DIFFERENCE
            process_noise = noise.process_state[component] + _MIN_PROCESS_NOISE * measurement_noise
        stiffness = min(config.smoothing * measurement_noise / process_noise, _MAX_STIFFNESS)
        bands = stiffness * _build_penalty_bands(stencil, length)
        bands[0] += weights
        path[:, component] = solveh_banded(bands, path[:, component], lower=True)
    if space is SPACE_2D:  # No box becomes smaller than the smallest detection.
        path[:, 2:] = path[:, 2:].clip(states[:, 2:].min(axis=0))
    return path


def extend_path(path: FloatArray, space: BoxSpace, num_frames: int) -> FloatArray:
    """Continues a path (T, D) at both ends, at the velocities and sizes that it has there."""
    steps = np.arange(1, num_frames + 1)[:, None] * space.is_position
    before = path[0] + steps[::-1] * (path[0] - path[1])
    after = path[-1] + steps * (path[-1] - path[-2])
    return np.concatenate([before, path, after])


def _build_penalty_bands(stencil: FloatArray, length: int) -> FloatArray:
    """Returns the lower bands of `D.T @ D`, where D applies a difference stencil to `length` values."""
    width = len(stencil)
    bands = np.zeros((width, length))
    for lag in range(width):
        products = stencil[: width - lag] * stencil[lag:]
        bands[lag, : length - lag] = np.convolve(np.ones(length - width + 1), products)
    return bands
