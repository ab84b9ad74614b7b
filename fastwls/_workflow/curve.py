"""The polynomial through a function's values at the Chebyshev points of a window.

It is evaluated here because calls to NumPy's Chebyshev class cost too much for a small Box-Cox search.
"""

from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.polynomial.chebyshev import chebder, chebpts2, chebvander

from fastwls._types import Floats


@cache
def matrices(count: int) -> tuple[Floats, Floats, Floats]:
    """The points from 0 to 1, the map from values to coefficients, and that from these to the derivative's."""
    points = chebpts2(count)
    # The discrete cosine transform, whose first and last terms count half.
    halves = np.r_[0.5, np.ones(count - 2), 0.5]
    transform = chebvander(points, count - 1).T * np.outer(halves, halves) * 2 / (count - 1)
    return (points + 1) / 2, transform, np.vstack([chebder(np.eye(count)), np.zeros(count)])


def nodes(low: float, high: float, count: int) -> Floats:
    points = low + (high - low) * matrices(count)[0]
    points[-1] = high
    return points


class Curve(NamedTuple):
    coefficients: list[float]
    domain: tuple[float, float]

    @classmethod
    def through(cls, values: Floats, low: float, high: float) -> Self:
        """From the values at `nodes`. If one is not finite, no coefficient is."""
        return cls(np.einsum("ij,j->i", matrices(len(values))[1], values).tolist(), (low, high))

    def __call__(self, at: Any) -> Any:
        """Clenshaw's recurrence, for a float or an array."""
        low, high = self.domain
        twice, near, far = 2 * (2 * at - low - high) / (high - low), 0.0, 0.0
        for coefficient in self.coefficients[:0:-1]:
            near, far = coefficient + twice * near - far, near
        return self.coefficients[0] + twice / 2 * near - far

    def slope(self) -> "Curve":
        derivative = np.einsum("ij,j->i", matrices(len(self.coefficients))[2], self.coefficients)
        return Curve((derivative * (2 / (self.domain[1] - self.domain[0]))).tolist(), self.domain)

    def lowest_point(self, low: float, high: float) -> float:
        """Within a range that has no other minimum."""
        from scipy.optimize import brentq

        slope = self.slope()
        if slope(low) < 0 < slope(high):
            return float(brentq(slope, low, high))
        return low if self(low) <= self(high) else high
