"""The residual sum of squares as a function of the Box-Cox power, and the search for its minimum.

With y over its geometric mean the Jacobian is constant, so the profile likelihood is -(n/2) log ssr
plus a constant. ssr is an entire function of the power: one sweep gives it at the Chebyshev points
of a window, and a polynomial then stands in for it there.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastwls._engine.many import fit_responses
from fastwls._engine.rows import Refusal, Rows
from fastwls._engine.solution import Solution, solve
from fastwls._input.domain import live_mean, live_part
from fastwls._input.read import with_columns
from fastwls._result.transform import NEGLIGIBLE_POWER, box_cox
from fastwls._types import Floats
from fastwls._workflow.curve import Curve, nodes

# Points for a search over the bounds, and for a window around an estimate. Sweeps work in fives.
SEARCH_POINTS, WINDOW_POINTS = 20, 10
# A polynomial stands in for ssr once its last two coefficients are this share of the least ssr.
RESOLVED = 1e-10
# Near an exact fit rounding noise never lets that happen, and windows stop shrinking at this width.
NARROWEST = 1e-10
# y'y - |Q'y|^2 keeps 11 digits while it is this share of y'y. Below that, each power gets a full fit.
LEAST_SHARE = 1e-5
# Beyond this value of power * log y, the squares overflow.
LARGEST_EXPONENT = 300
# Rows that locate the minimum, at least and for each column; they are used if they are under a quarter of all.
SAMPLE_ROWS, SAMPLE_ROWS_PER_COLUMN = 4096, 16
# Half the width of the window, in standard errors of the sample's estimate.
WINDOW_ERRORS = 6


@dataclass(frozen=True)
class PowerSums:
    # Their y is the log of y over its geometric mean, and `design` is their solution.
    rows: Rows
    design: Solution
    # The least and the greatest of those logs.
    extent: tuple[float, float]

    @classmethod
    def of(cls, rows: Rows, design: Solution) -> Self:
        return cls(rows, design, (float(np.fmin.reduce(rows.y)), float(np.fmax.reduce(rows.y))))

    def full_fit(self, power: float) -> Solution:
        rows = with_columns(self.rows, self.rows.X, box_cox(self.rows.y, power), self.rows.weights)
        return solve(rows, self.design.intercept)

    def at(self, powers: Floats) -> Floats:
        """ssr for each power; infinite where it overflows."""
        least, most = self.extent
        listed = powers.tolist()
        if max(max(listed, default=0) * most, min(listed, default=0) * least) >= LARGEST_EXPONENT or not listed:
            ssr, held = np.full(len(powers), np.inf), np.maximum(powers * least, powers * most) < LARGEST_EXPONENT
            if held.any():
                ssr[held] = self.at(powers[held])
            return ssr
        chosen = np.array([power if abs(power) >= NEGLIGIBLE_POWER else 0.0 for power in listed])
        effects = fit_responses(self.design, self.rows, self.rows.y, np.zeros(len(listed)), powers=chosen)[0]
        explained, squares = np.einsum("kj,kj->k", effects[:, :-1], effects[:, :-1]), effects[:, -1]
        return np.array(list(map(self.remainder, listed, squares.tolist(), explained.tolist())))

    def remainder(self, power: float, square: float, explained: float) -> float:
        if not math.isfinite(square + explained):
            return np.inf
        return square - explained if square - explained > LEAST_SHARE * square else self.full_fit(power).ssr

    def sample(self) -> Self | None:
        """Evenly spaced rows, if they are far fewer and can be fitted."""
        rows = self.rows
        step = rows.count // max(SAMPLE_ROWS, SAMPLE_ROWS_PER_COLUMN * rows.width)
        if step < 4:
            return None
        part = slice(None, None, step | 1)
        X = tuple(column[part].copy() for column in rows.X) if isinstance(rows.X, tuple) else rows.X[part].copy()
        few = with_columns(rows, X, rows.y[part].copy(), None if rows.weights is None else rows.weights[part].copy())
        few.y[:] -= live_mean(few.y, live_part(few), few)[0]
        try:
            design = solve(few, self.design.intercept)
        except Refusal:
            return None
        return None if design.exact or not design.centred else self.of(few, design)


@dataclass(frozen=True)
class Minimum:
    power: float
    ssr: float
    # Stands in for ssr on its domain; None next to an exact fit.
    curve: Curve | None


def scan(sums: PowerSums, low: float, high: float, count: int) -> tuple[Minimum, tuple[float, float]]:
    """The minimum in a window as one sweep shows it, and a narrower window that holds it."""
    powers = nodes(low, high, count)
    ssr = sums.at(powers)
    best = int(ssr.argmin())
    narrower = float(powers[max(best - 1, 0)]), float(powers[min(best + 1, count - 1)])
    curve = Curve.through(ssr, low, high)
    if all(abs(last) < RESOLVED * ssr[best] for last in curve.coefficients[-2:]):
        power = curve.lowest_point(*narrower)
        return Minimum(power, curve(power), curve), narrower
    return Minimum(float(powers[best]), float(ssr[best]), None), narrower


def minimise(sums: PowerSums, bounds: tuple[float, float]) -> Minimum:
    if window := likely_window(sums, bounds):
        found, narrower = scan(sums, *window, WINDOW_POINTS)
        if found.power not in window or found.power in bounds:
            return found if found.curve is not None else zoom(sums, narrower, WINDOW_POINTS)
    return zoom(sums, bounds, SEARCH_POINTS)


def zoom(sums: PowerSums, window: tuple[float, float], count: int) -> Minimum:
    while True:
        found, window = scan(sums, *window, count)
        if found.curve is not None or window[1] - window[0] < NARROWEST * max(1, abs(found.power)):
            return found


def likely_window(sums: PowerSums, bounds: tuple[float, float]) -> tuple[float, float] | None:
    """Where a sample puts the minimum. It only saves sweeps: the answer comes from all rows."""
    if (sample := sums.sample()) is None:
        return None
    guess = minimise(sample, bounds)
    if guess.curve is None or not (curvature := guess.curve.slope().slope()(guess.power)) > 0:
        return None
    reach = WINDOW_ERRORS * np.sqrt(2 * guess.ssr / curvature / min(sample.design.nobs, sample.rows.count))
    return max(bounds[0], guess.power - reach), min(bounds[1], guess.power + reach)
