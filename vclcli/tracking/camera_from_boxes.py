"""Estimates the camera's pan, zoom and roll from detections alone, as the motion that all tracks share.

The camera is expected to repeat most of its last step. Each pair of a track and a detection of about its size
then proposes a further shift, and the shift that explains the most tracks wins. A regression on the pairs
that agree with it gives all four components. Its prior variances are learned from the steps so far, so a
camera that stands still is soon hardly corrected at all.

Lengths are in diagonals of the picture. The four components are the shifts along x and y, the logarithm of
the zoom, and the roll in radians.
"""

import cmath
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from vclcli.tracking.boxes import FloatArray, IntArray
from vclcli.tracking.similarity import Similarity

_MOMENTUM = 0.85  # This fraction of a step is expected again.
_FIRST_DEVIATION = 0.004
_MIN_DEVIATION = 1e-4
_LEARNING_RATE = 0.1
_PRIOR_DEGREES_OF_FREEDOM = 1.5  # The prior has heavy tails, so that a jolt is believed.
_MAX_SHIFT = 0.08
_MAX_SIZE_DISTANCE = 4.0  # This is a Mahalanobis distance.
_MISS_LIKELIHOOD = 0.003  # This is that of a track without a detection, where a perfect fit has 1.
_DRIFT_FACTOR = 2.5  # The estimate is less certain than the regression says, since tracks move together too.

# More tracks or pairs than these add time, and little precision.
_MAX_TRACKS = 24
_MAX_PAIRS = 100

_IDENTITY = np.eye(4)
# How the four components move a place along x and along y: a constant part, and one for each coordinate.
_PAN_EFFECTS = np.array([1.0, 0, 0, 0, 0, 1, 0, 0])
_PLACE_EFFECTS = np.array([[0.0, 0, 1, 0, 0, 0, 0, 1], [0, 0, 0, -1, 0, 0, 1, 0]])


class Landmarks(NamedTuple):
    """The N tracks that were detected in the last frame.

    Attributes:
        states: Their predicted states (N, 4).
        variances: The variances of their detections about those states (N, 4).
        classes: A number for each one's class (N,).
    """

    states: FloatArray
    variances: FloatArray
    classes: IntArray


class _Proposals(NamedTuple):
    """K pairs of a track and a detection, ordered by track.

    Attributes:
        tracks: The number of each pair's track (K,).
        shifts: The track's centre minus the detection's (K, 2).
        precisions: The reciprocals of their variances (K, 2).
        size_errors: The squared Mahalanobis distances between the sizes (K,).
        places: The detection's centre, from the middle of the picture (K, 2).
    """

    tracks: IntArray
    shifts: FloatArray
    precisions: FloatArray
    size_errors: FloatArray
    places: FloatArray


class CameraFromBoxes:
    """Follows the camera through a sequence.

    Attributes:
        pose: The map from the current frame's coordinates to those of the tracks.
    """

    def __init__(self) -> None:
        self.pose = Similarity()
        self._step = np.zeros(4)
        self._variances = np.full(4, _FIRST_DEVIATION**2)

    def advance(
        self, landmarks: Landmarks, states: FloatArray, classes: IntArray, centre: complex, diagonal: float
    ) -> FloatArray:
        """Moves `pose` on to the next frame.

        Args:
            landmarks: The tracks to go by.
            states: That frame's high-score detections, in its own coordinates (M, 4).
            classes: The numbers of their classes (M,).
            centre: The middle of the picture, in the same coordinates.
            diagonal: The length of the picture's diagonal.

        Returns:
            The variances (2,) that the uncertain pose adds to the x and y of every track.
        """
        self._step *= _MOMENTUM
        self.pose = self.pose.relax(centre)
        self._move(self._step, centre, diagonal)
        unit = abs(self.pose.factor) * diagonal
        proposals = _propose_shifts(
            landmarks, self.pose.move_states(states), classes, self.pose.move_point(centre), unit
        )
        # The motion of a lone object cannot be told from the camera's, so it counts as the object's.
        if not len(proposals.tracks) or proposals.tracks[0] == proposals.tracks[-1]:
            return np.asarray(_DRIFT_FACTOR * unit**2 * self._variances[:2])

        correction, variances = self._regress(proposals, *self._vote(proposals))
        self._move(correction, centre, diagonal)
        self._step += correction
        self._variances += _LEARNING_RATE * (correction**2 + variances - self._variances)
        np.maximum(self._variances, _MIN_DEVIATION**2, out=self._variances)
        return np.asarray(_DRIFT_FACTOR * unit**2 * variances[:2])

    def _move(self, step: FloatArray, centre: complex, diagonal: float) -> None:
        shift_x, shift_y, zoom, roll = step.tolist()
        target = self.pose.move_point(centre) + abs(self.pose.factor) * diagonal * complex(shift_x, shift_y)
        factor = self.pose.factor * cmath.exp(complex(zoom, roll))
        self.pose = Similarity(factor, target - factor * centre)

    def _vote(self, proposals: _Proposals) -> tuple[FloatArray, FloatArray]:
        """Returns the likeliest shift (2,), and each pair's probability (K,) of being a match under it."""
        shifts = np.concatenate([[[0.0, 0.0]], proposals.shifts])
        errors = (proposals.shifts.T[:, None] - shifts.T[:, :, None]) ** 2 * proposals.precisions.T[:, None]
        likelihoods = (4 / (errors[0] + errors[1] + (proposals.size_errors + 4))) ** 4  # This is Student's t.
        totals = likelihoods @ (proposals.tracks[:, None] == np.arange(proposals.tracks[-1] + 1))
        totals += _MISS_LIKELIHOOD
        degrees = _PRIOR_DEGREES_OF_FREEDOM
        log_priors = -(degrees + 2) / 2 * np.log1p(shifts**2 @ (1 / (degrees * self._variances[:2])))
        best = (np.log(totals).sum(axis=1) + log_priors).argmax()
        return shifts[best], likelihoods[best] / totals[best, proposals.tracks]

    def _regress(
        self, proposals: _Proposals, shift: FloatArray, probabilities: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Returns the posterior mean (4,) and variances (4,) of the correction."""
        degrees = _PRIOR_DEGREES_OF_FREEDOM
        prior = self._variances.copy()
        prior[:2] = np.maximum(prior[:2], (degrees * prior[:2] + shift**2) / (degrees + 1))
        design = (proposals.places @ _PLACE_EFFECTS + _PAN_EFFECTS).reshape(-1, 4)
        weighted = design.T * (probabilities[:, None] * proposals.precisions).ravel()
        # For so small a matrix, `np.linalg.inv` spends most of its time on checks.
        _, covariance, _ = dposv(weighted @ design + _IDENTITY / prior, _IDENTITY)
        return covariance @ (weighted @ proposals.shifts.ravel()), covariance.diagonal()


def _propose_shifts(
    landmarks: Landmarks, states: FloatArray, classes: IntArray, centre: complex, unit: float
) -> _Proposals:
    # The tracks are in the order of their age, and are taken evenly so that every class has its share.
    chosen = slice(None, None, 1 + len(landmarks.states) // (_MAX_TRACKS + 1))
    precisions = 1 / landmarks.variances[chosen]
    differences = landmarks.states[chosen, None] - states
    squares = differences**2
    errors = squares * precisions[:, None]
    size_errors = errors[..., 2] + errors[..., 3]
    distances = np.maximum(squares[..., 0], squares[..., 1])
    is_possible = (size_errors < _MAX_SIZE_DISTANCE**2) & (distances < (_MAX_SHIFT * unit) ** 2)
    rows, columns = (is_possible & (landmarks.classes[chosen, None] == classes)).nonzero()
    if len(rows) > _MAX_PAIRS:
        nearest = np.sort(distances[rows, columns].argsort(kind="stable")[:_MAX_PAIRS])
        rows, columns = rows[nearest], columns[nearest]
    return _Proposals(
        tracks=rows,
        shifts=differences[rows, columns, :2] / unit,
        precisions=precisions[:, :2].take(rows, axis=0) * unit**2,
        size_errors=size_errors[rows, columns],
        places=(states[:, :2].take(columns, axis=0) - (centre.real, centre.imag)) / unit,
    )
