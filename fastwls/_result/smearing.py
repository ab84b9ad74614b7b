"""Duan's smearing estimate, mean_i inverse(centre + spread * u_i), without a term for each pair of rows.

Over a range of residuals on which the inverse transform is smooth, it equals its interpolating
polynomial to rounding. The residuals in that range can then be replaced by a few Chebyshev points
with weights. Ranges are halved until that holds for a new row, which takes few halvings except next
to the edge of the transform's range. The work is of order (old + new rows) times the halvings.
"""

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from numpy.typing import NDArray

from fastwls._result.transform import Transform
from fastwls._types import Floats

# With this many points, a range is interpolated to about 1e-12 if, across it, log y changes by
# at most LOG_CHANGE and y^power by at most the factor POWERED_RATIO.
POINTS = 16
LOG_CHANGE = 3.0
POWERED_RATIO = 1.5
# This many terms take less time than condensing them.
FEW_PAIRS = 1 << 14
# Values held at a time, so that they stay in cache.
BLOCK = 1 << 15


def smear(transform: Transform, centres: Floats, spreads: Floats, residuals: Floats, shares: Floats) -> Floats:
    """The mean of y for each new row. `shares` are the residuals' probabilities. No term may lie past a pole."""
    if transform.power == 0 and (spreads == spreads[0]).all():
        scaled = spreads[0] * residuals
        top = scaled.max()
        return transform.invert(centres + (top + np.log((shares * np.exp(scaled - top)).sum())))
    # The inverse of a square root is a parabola, which three points give exactly.
    count = 3 if transform.power == 0.5 else POINTS
    means = np.zeros(len(centres))
    pending = [(np.arange(len(centres)), residuals, shares)]
    while pending:
        rows, values, masses = pending.pop()
        low, high = values.min(), values.max()
        middle = low + (high - low) / 2
        if not low < middle < high:
            values, masses = values[:1], masses.sum(keepdims=True)
        if min(len(rows), len(values)) <= count or len(rows) * len(values) <= FEW_PAIRS:
            means[rows] += summed(transform, centres[rows], spreads[rows], values, masses)
            continue
        smooth, rough = classify(transform, *(centres[rows] + spreads[rows] * end for end in (low, high)))
        if len(served := rows[smooth]):
            means[served] += summed(transform, centres[served], spreads[served], *condense(values, masses, count))
        if rough.any():
            pending += [(rows[rough], values[half], masses[half]) for half in (values < middle, values >= middle)]
    return means


def classify(transform: Transform, low: Floats, high: Floats) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """For which rows the inverse is smooth from low to high, and for which rough. For the rest it is 0."""
    if transform.power == 0:
        smooth = high - low <= LOG_CHANGE
        return smooth, ~smooth
    ends = transform.powered(low), transform.powered(high)
    near, far = np.minimum(*ends), np.maximum(*ends)
    ratio = np.exp(min(np.log(POWERED_RATIO), LOG_CHANGE * abs(transform.power)))
    smooth = near > 0 if transform.power == 0.5 else (near > 0) & (far <= ratio * near)
    return smooth, ~smooth & (far > 0)


def condense(values: Floats, masses: Floats, count: int) -> tuple[Floats, Floats]:
    """Points and weights with the same sums of all polynomials of degree below `count`."""
    radius = np.ptp(values) / 2
    middle, points, moments = values.min() + radius, chebpts1(count), np.zeros(count)
    for start in range(0, len(values), BLOCK):
        part = slice(start, start + BLOCK)
        moments += np.einsum("ij,i->j", chebvander((values[part] - middle) / radius, count - 1), masses[part])
    moments[1:] *= 2
    return middle + radius * points, (chebvander(points, count - 1) * moments).sum(1) / count


def summed(transform: Transform, centres: Floats, spreads: Floats, values: Floats, masses: Floats) -> Floats:
    result, step = np.empty(len(centres)), max(1, BLOCK // len(values))
    for start in range(0, len(centres), step):
        part = slice(start, start + step)
        terms = transform.invert(centres[part] + spreads[part] * values[:, None])
        result[part] = np.einsum("ij,i->j", terms, masses)
    # Weights of both signs turn terms that overflow into NaN.
    return np.where(np.isnan(result), np.inf, result)
