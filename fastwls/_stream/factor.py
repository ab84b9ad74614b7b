"""Rows reduced to O(p^2) numbers that keep their digits: a shift, and R of sqrt(w) [1, X - shift, y - shift].

The first row of R holds the root of the total weight, and that times the mean's distance from the shift. The other
rows are a factor of the scatter about the mean. Factors combine as variances do: the scatter of the whole is
that of each part plus that of the parts' means. Householder QR adds these up without squaring anything.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastwls._engine.blas import absorb_rows
from fastwls._engine.limits import LARGEST_SQUARE
from fastwls._engine.rows import Refusal, Rows
from fastwls._engine.solution import Solution
from fastwls._input.arrays import as_floats
from fastwls._input.read import columns_of, live_rows
from fastwls._types import Floats

# Rows copied at a time where the engine cannot serve.
PLAIN_ROWS = 4096
# Rows, and numbers, in one Householder step. More would wake OpenBLAS's threads, which then spin beside the next sweep.
STEP_ROWS = 512
STEP_NUMBERS = 1 << 14


class Factor(NamedTuple):
    """Immutable: neither array is ever written to. Both have a column for each of X, then one for y."""

    root_weight: float
    shift: Floats
    # R without the constant's column.
    rows: Floats
    nobs: float
    log_weight: float
    # How many roundings have added up in `rows`, counted in merges.
    merges: int


@lru_cache(maxsize=64)
def slots_of_columns(width: int, constant: int) -> NDArray[np.intp]:
    """Where a solution keeps each column of X, and y. A constant column has the last place, where its level is."""
    slots = np.arange(1, width + 2)
    if constant >= 0:
        slots[constant:] -= 1
        slots[constant] = -1
    return slots


def from_solution(solution: Solution) -> Factor:
    """The factor of the rows that were solved with a constant, whether added or their own."""
    triangle, constant = solution.triangle(), solution.constant
    slots = slots_of_columns(solution.columns, constant)
    rows = triangle[:, slots]
    if constant >= 0:
        rows[:, constant] = 0
    shift = solution.arrays()["shift"][slots]
    return Factor(float(triangle[0, 0]), shift, rows, solution.nobs, solution.log_weight, 1)


def centre(points: Floats, offsets: Floats, roots: Floats, scatter: Sequence[Floats]) -> tuple[float, Floats, Floats]:
    """A factor's root weight, shift and rows, from weighted means (points + offsets) and the scatter about them."""
    heaviest = roots.argmax()
    shares = (roots / roots[heaviest]) ** 2
    total = shares.sum()
    root_weight = float(roots[heaviest] * np.sqrt(total))
    # Differences from the heaviest are exact for a constant column, and nearly so for one with a large offset.
    means = (points - points[heaviest]) + (offsets - offsets[heaviest])
    mean = np.einsum("i,ij->j", shares / total, means)
    size = len(mean)
    triangle = np.zeros((size, size), order="F")
    stack = np.concatenate([(means - mean) * roots[:, None], *scatter])
    step = min(STEP_ROWS, max(size, STEP_NUMBERS // size))
    for start in range(0, len(stack), step):
        absorb_rows(triangle, np.asfortranarray(stack[start : start + step]))
    mean += offsets[heaviest]
    shift = points[heaviest] + mean
    return root_weight, shift, np.vstack([root_weight * (mean - (shift - points[heaviest])), triangle])


def combine(factors: Sequence[Factor]) -> Factor:
    """The factor of all their rows, with a square triangle."""
    root_weights, shifts, rows, nobs, log_weights, merges = zip(*factors, strict=True)
    roots = np.array(root_weights)
    offsets = np.array([part[0] for part in rows]) / roots[:, None]
    combined = centre(np.array(shifts), offsets, roots, [part[1:] for part in rows])
    return Factor(*combined, sum(nobs), sum(log_weights), max(merges) + 1)


def from_plain_rows(rows: Rows) -> Factor:
    """The factor by Householder QR alone. It serves rows whose squares underflow, which the engine refuses.

    Such a chunk may be a harmless part of the whole: the far tail of decaying weights, or of a kernel feature.
    """
    factors: list[Factor] = []
    for start in range(0, rows.count, PLAIN_ROWS):
        part = slice(start, start + PLAIN_ROWS)
        alive = live_rows(rows, part)
        if alive.any():
            points = np.column_stack([as_floats(column[part])[alive] for column in (*columns_of(rows), rows.y)])
            weights = np.ones(len(points)) if rows.weights is None else as_floats(rows.weights[part])[alive]
            nobs = float(weights.sum()) if rows.weight_type == "frequency" else len(points)
            centred = centre(points, np.zeros_like(points), np.sqrt(weights), [])
            factors = [combine([*factors, Factor(*centred, nobs, float(np.log(weights).sum()), 1)])]
    return factors[0]


def check_range(factor: Factor) -> Factor:
    """Refuse a factor so large that no total with it could ever be solved."""
    largest = max(float(np.abs(factor.rows).max()), factor.root_weight * max(1.0, float(np.abs(factor.shift).max())))
    if not largest <= LARGEST_SQUARE**0.5:
        raise Refusal("out of range")
    return factor
