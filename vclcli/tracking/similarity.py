"""The motion of a camera as it shows in the picture: a shift, a zoom and a roll."""

import cmath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# A camera that drives ahead zooms in for ever, which no number could hold. So in each frame this fraction of
# the zoom and the roll so far is forgotten, and is left to the velocities of the tracks.
_FORGOTTEN_FRACTION = 0.01


class Similarity(NamedTuple):
    """The map `factor * point + shift`, where the point (x, y) is the complex number `x + iy`."""

    factor: complex = 1
    shift: complex = 0

    @classmethod
    def from_matrix(cls, matrix: NDArray[np.float64]) -> "Similarity":
        """Converts an affine matrix (2, 3). Of any shear, the nearest similarity is kept."""
        (xx, xy, shift_x), (yx, yy, shift_y) = matrix.tolist()
        return cls(complex(xx + yy, yx - xy) / 2, complex(shift_x, shift_y))

    def to_matrix(self) -> NDArray[np.float64]:
        """Returns the affine matrix (2, 3)."""
        factor, shift = self
        return np.array(
            [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]], float
        )

    def invert(self) -> "Similarity":
        """Returns the map that undoes this one."""
        return Similarity(1 / self.factor, -self.shift / self.factor)

    def after(self, first: "Similarity") -> "Similarity":
        """Returns the map that applies `first`, and then this one."""
        return Similarity(self.factor * first.factor, self.move_point(first.shift))

    def relax(self, centre: complex) -> "Similarity":
        """Returns the map with a little less zoom and roll, which takes `centre` to the same place."""
        factor = cmath.exp((1 - _FORGOTTEN_FRACTION) * cmath.log(self.factor))
        return Similarity(factor, self.move_point(centre) - factor * centre)

    def move_point(self, point: complex) -> complex:
        """Returns where a point goes."""
        return self.factor * point + self.shift

    def move_states(self, states: NDArray[np.float64]) -> NDArray[np.float64]:
        """Returns where the centres and sizes (N, 4) of boxes go. The boxes stay upright."""
        moved = np.ascontiguousarray(states).view(complex) * (self.factor, abs(self.factor)) + (self.shift, 0)
        return np.asarray(moved.view(float))
