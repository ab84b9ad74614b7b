"""The powers of predictors that straighten a regression."""

import math
from dataclasses import dataclass
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from fastwls._covariance.choice import CovType, choose
from fastwls._covariance.wald import WaldTest, trailing_test
from fastwls._engine.rows import Rows
from fastwls._engine.solution import Solution
from fastwls._errors import check_whole, listing, warn
from fastwls._fit import conclude, solve_rows
from fastwls._input.arrays import as_floats, required
from fastwls._input.domain import live_part, positive_logs
from fastwls._input.read import columns_of, find_column, names_of, read_rows, with_columns
from fastwls._result.transform import apply_transform, box_cox
from fastwls._types import Data, Floats, Missing, Numbers, WeightType, frozen
from fastwls._workflow.feasible import MAX_ITER

# The powers have settled when a step changes none by more than this.
SETTLED = 1e-7
# The linearisation behind a step is poor beyond this change in a power.
LONGEST_STEP = 1.0
# Past this value of power * log(x / its geometric mean), x^power is a spike at the extreme rows.
LARGEST_EXPONENT = 100
# Below this power the derivative of the transform cancels, and two terms of its series are better.
SERIES_BELOW = 1e-6


@dataclass(frozen=True, eq=False)
class BoxTidwell:
    """For each of the columns `names`, its estimated power, and a score test that the power is 1.

    `joint` tests that all are 1. A power near 0 stands for the log.
    """

    names: tuple[str, ...]
    powers: Floats
    tvalues: Floats
    pvalues: Floats
    joint: WaldTest
    iterations: int
    converged: bool


class Trial(NamedTuple):
    """The fit at some powers, with each powered column's derivative by its power after X."""

    rows: Rows
    solution: Solution
    # Of the fit without the derivatives.
    ssr: float
    # Gauss-Newton's change in the powers; NaN for a column that was dropped or has no slope.
    step: list[float]


@dataclass(frozen=True)
class PoweredDesign:
    """X with some columns as Box-Cox powers, which span what x^power does and pass smoothly through the log."""

    rows: Rows
    intercept: bool | None
    columns: tuple[Numbers, ...]
    # Of these columns and of the derivatives.
    names: tuple[str, ...]
    positions: list[int]
    # Of each such column over its geometric mean; NaN in deleted rows.
    logs: list[Floats]

    def fit(self, powers: list[float]) -> Trial:
        columns, count = list(self.columns), len(powers)
        for position, logs, power in zip(self.positions, self.logs, powers, strict=True):
            columns[position] = z = box_cox(logs, power)
            small = abs(power) < SERIES_BELOW
            columns.append(logs**2 * (1 / 2 + power * logs / 3) if small else logs * z + (logs - z) / power)
        rows = with_columns(self.rows, tuple(columns), self.rows.y, self.rows.weights)
        rows.names = self.names
        solution = solve_rows(rows, self.intercept)
        # The derivatives come last, so the fit without them is this one less their coordinates.
        effects, params = solution.in_coordinates("effects")[-count:], solution.params.tolist()
        moves = np.einsum("ij,j->i", solution.coefficient_map()[:, -count:], effects).tolist()
        slopes = [params[j + solution.intercept] - moves[j + solution.intercept] for j in self.positions]
        step = [bend / slope if slope else np.nan for bend, slope in zip(params[-count:], slopes, strict=True)]
        return Trial(rows, solution, solution.ssr + math.hypot(*effects.tolist()) ** 2, step)


def box_tidwell(
    X: Data,
    y: Data,
    weights: Data = None,
    *,
    columns: Any,
    intercept: bool | None = None,
    cov_type: CovType = None,
    weight_type: WeightType = "precision",
    missing: Missing = "raise",
    transform: Any = None,
    max_iter: int = MAX_ITER,
    threads: int | None = None,
) -> BoxTidwell:
    """Estimate, by least squares, the powers of some columns of X in which y is linear.

    Parameters
    ----------
    X, y, weights, intercept, cov_type, weight_type, missing, transform, threads
        As for `fit`. The model must have a constant. `cov_type` is that of the tests.
    columns : int or str, or a list of them
        The columns of X to transform. Their values must be positive.
    max_iter : int
        The most Gauss-Newton steps.

    Returns
    -------
    BoxTidwell
        With `powers`, the `tvalues` and `pvalues` of tests that each is 1, `joint` and `converged`.

    Warns
    -----
    FitWarning
        If the powers do not settle, as when a column has little effect on y.

    References
    ----------
    Box and Tidwell (1962), Technometrics 4, 531-550.

    Examples
    --------
    >>> import fastwls
    >>> x, y = [1, 4, 9, 16, 25, 36], [3.02, 4.97, 7.01, 9.03, 10.98, 13.0]
    >>> fastwls.box_tidwell(x, y, columns=0, intercept=True).powers.round(1)
    array([0.5])
    """
    rows, choice = read_rows(X, required(y), weights, missing, weight_type, threads), choose(cov_type, weight_type)
    check_whole(max_iter, "max_iter", 1)
    if transform is not None:
        rows = apply_transform(transform, rows)[0]
    design = read_design(rows, columns, intercept)
    names, count = tuple(design.names[j] for j in design.positions), len(design.positions)
    first = design.fit([1.0] * count)
    solution = first.solution
    if not solution.centred:
        raise ValueError("box_tidwell needs a constant in the model")
    if solution.rank < solution.size:
        check_curves(design, solution, names)
    scores = conclude(first.rows, solution, choice, None)
    powers, iterations, converged = gauss_newton(design, first, max_iter)
    if not converged:
        warn(
            f"The powers had not settled after {iterations} steps. A column with little effect on y has no clear power."
        )
    joint = trailing_test(solution, scores._covariance, first.rows, count)
    return BoxTidwell(
        names, frozen(np.array(powers)), scores.tvalues[-count:], scores.pvalues[-count:], joint, iterations, converged
    )


def read_design(rows: Rows, columns: Any, intercept: bool | None) -> PoweredDesign:
    names, live, values = names_of(rows), live_part(rows), columns_of(rows)
    positions = [find_column(column, names, "columns") for column in ([columns] if np.ndim(columns) == 0 else columns)]
    if not positions or len(set(positions)) < len(positions):
        raise ValueError(f"columns must name at least one column of X, and none twice, not {columns!r}")
    centred = []
    for j in positions:
        logs = positive_logs(as_floats(values[j]), live, rows.labels, f"column {names[j]!r}", "box_tidwell")
        logs -= logs[live].sum() / max(len(logs[live]), 1)
        if not isinstance(live, slice):
            logs[~live] = np.nan
        centred.append(logs)
    names += tuple(f"{names[j]} log {names[j]}" for j in positions)
    return PoweredDesign(rows, intercept, values, names, positions, centred)


def check_curves(design: PoweredDesign, solution: Solution, names: tuple[str, ...]) -> None:
    params = solution.params
    if (lost := np.isnan(params[np.add(design.positions, solution.intercept)] + params[-len(names) :])).any():
        raise ValueError(
            f"no power can be estimated for {listing(np.array(names)[lost].tolist(), lost.sum())}: such a column "
            "needs three or more distinct values, and a curve in it that the other columns do not already give"
        )


def gauss_newton(design: PoweredDesign, fit: Trial, max_iter: int) -> tuple[list[float], int, bool]:
    """Start from the fit at powers of 1."""
    powers = [1.0] * len(design.positions)
    reach = [float(np.fmax.reduce(np.abs(logs))) for logs in design.logs]
    for iteration in range(1, max_iter + 1):
        if not math.isfinite(sum(fit.step)) or max(map(abs, map(mul, powers, reach))) > LARGEST_EXPONENT:
            break
        size = max(map(abs, fit.step))
        share = LONGEST_STEP / max(size, LONGEST_STEP)
        while True:
            moved = [power + share * step for power, step in zip(powers, fit.step, strict=True)]
            if share * size <= SETTLED:
                return moved, iteration, True
            if (trial := design.fit(moved)).ssr < fit.ssr:
                break
            share /= 2
        powers, fit = moved, trial
    return powers, iteration, False
